"""ROS camera_info: the calibrator's YAML files, or a message as `topic echo` prints it."""

from typing import Any

from fusedepth.calibration.formats import (
    Calibration,
    Document,
    FrameFacts,
    SingleCamera,
    lens_from,
    numbers,
    only,
    rig_from_projections,
    size_from,
    stated_rectification,
)
from fusedepth.geometry.view import Lens

SIGNATURE = r"^\s*(projection_matrix|[Pp])\s*:"
MESSAGE_KEYS = {
    "image_width": "width",
    "image_height": "height",
    "camera_matrix": "k",
    "distortion_coefficients": "d",
    "rectification_matrix": "r",
    "projection_matrix": "p",
}
IS_FISHEYE = {
    "": False,
    "plumb_bob": False,
    "rational_polynomial": False,
    "equidistant": True,
    "fisheye": True,
}


def _message(document: Document) -> dict[str, Any]:
    return {
        MESSAGE_KEYS.get(key, key.lower()): value.get("data") if isinstance(value, dict) else value
        for key, value in document.yaml().items()
    }


def _lens(message: dict[str, Any]) -> Lens:
    model = message.get("distortion_model", "")
    if model not in IS_FISHEYE:
        raise ValueError(f"the distortion model '{model}' is not supported")
    return lens_from(size_from([message["width"], message["height"]]), message["k"], message["d"], IS_FISHEYE[model])


def read_single(document: Document, frames: FrameFacts) -> SingleCamera:
    return _lens(_message(document)), True


def read(documents: list[Document], frames: FrameFacts) -> Calibration:
    # The first camera's projection has no offset, so the files may come in either order.
    messages = sorted(map(_message, only(documents, 2)), key=lambda message: abs(numbers(message["p"])[3]))
    lenses = [_lens(message) for message in messages]
    rig = rig_from_projections(lenses[0].camera.size, *(message["p"] for message in messages))
    return Calibration(stated_rectification(lenses, [message["r"] for message in messages], rig), numbered=True)
