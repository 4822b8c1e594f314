"""What `evaluate` is asked for, and which of its options go together."""

from pathlib import Path
from typing import Literal, TypeGuard

from pydantic import ValidationError

from fusedepth.errors import UserError, describe_invalid
from fusedepth.model.model import Model
from fusedepth.recordings.source import Source
from fusedepth.settings import Positive, Settings

Protocol = Literal["kitti2015", "eigen", "eigen-improved", "depth", "stereo"]

ANY_PROTOCOL = {"protocol", "source", "data", "list", "max_depth", "median_scaling", "report"}
LOADING = {"post_process", "device", "precision"}
OWN_OPTIONS = {
    "depth": {"depth", "png_scale", "calibration", "focal", "rectified", "resized"},
    "stereo": set(Source.model_fields),
}
KITTI_OPTIONS = {"disparity_scale"}


class Request(Settings):
    source: Source
    protocol: Protocol
    max_depth: Positive | None = None
    median_scaling: bool = False
    depth: Path | None = None
    png_scale: Positive | None = None
    disparity_scale: Positive | None = None
    rectified: bool = False
    post_process: bool | None = None
    device: str | None = None
    precision: str = "auto"
    report: Path | None = None


def is_disparity_file(subject: str | Model) -> TypeGuard[str]:
    return isinstance(subject, str) and subject.lower().endswith(".npy")


def request_from(subjects: list[str | Model], **values: object) -> Request:
    """Refuses every option that the protocol or the subjects would pass over."""
    try:
        request = Request.model_validate(values)
    except ValidationError as error:
        raise UserError(f"options: {describe_invalid(error)}.") from None
    given = {
        name: value
        for settings in (request, request.source)
        for name, value in settings
        if value != type(settings).model_fields[name].default
    }

    def refuse(names: set[str], reason: str) -> None:
        if found := [_option(name, value) for name, value in given.items() if name in names]:
            raise UserError(f"{', '.join(found)} cannot apply {reason}.")

    own = OWN_OPTIONS.get(request.protocol, KITTI_OPTIONS)
    refuse(given.keys() - ANY_PROTOCOL - LOADING - own, f"to the {request.protocol} protocol")
    files = list(filter(is_disparity_file, subjects))
    if files and own is not KITTI_OPTIONS:
        raise UserError(f"{files[0]}: disparities need a rig, so they take only the KITTI protocols.")
    if not files:
        refuse({"disparity_scale"}, "without a .npy file of disparities")
    if len(files) == sum(isinstance(one, str) for one in subjects):
        refuse(LOADING, "to disparity files, or to models that are loaded already")
    return request


def _option(name: str, value: object) -> str:
    return f"--{'no-' * (value is False)}{'pp' if name == 'post_process' else name.replace('_', '-')}"
