"""What the user says about a recording, on the command line or in a manifest."""

from os import PathLike
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, ValidationError

from fusedepth.errors import UserError, describe_invalid
from fusedepth.files import read_toml
from fusedepth.media.layout import Layout
from fusedepth.settings import Positive, Settings

Paths = Annotated[tuple[Path, ...], BeforeValidator(lambda one: (one,) if isinstance(one, str | PathLike) else one)]


class Source(Settings):
    """The fields are the manifest's keys, and the options of `check` and `train`."""

    data: Path
    right: Path | None = None
    list: Path | None = None
    calibration: Paths = ()
    focal: Positive | None = None
    baseline: float | None = None
    layout: Layout | None = None
    topics: tuple[str, str] | None = None
    topic: str | None = None
    """A bag's one image topic."""
    mask: Annotated[Paths, Field(max_length=2)] = ()
    time_offset: float | None = None
    """Seconds to add to the clock of the right camera, or of the poses and speeds, to get the left frames'."""
    swap: bool = False
    resized: bool = False
    fisheye: bool | None = None
    """The lens model of a calibration that does not settle it."""
    one_camera: bool = False
    poses: Path | None = None
    """A file, or a topic of the bag."""
    speed: Path | None = None
    height: Positive | None = None
    """The camera's, in metres above flat ground."""
    fov: Annotated[float, Field(gt=0, lt=200)] | None = None
    """Horizontal, in degrees."""
    fps: Positive | None = None

    @property
    def is_manifest(self) -> bool:
        return self.data.suffix.lower() == ".toml"

    def relative_to(self, folder: Path) -> "Source":
        def located(value: Any) -> Any:
            if isinstance(value, tuple):
                return tuple(map(located, value))
            return folder / Path(str(value).replace("\\", "/")).expanduser() if isinstance(value, Path) else value

        return Source(**{key: located(value) for key, value in self})


def source_from(values: dict[str, Any], origin: object) -> Source:
    try:
        return Source.model_validate(values)
    except ValidationError as error:
        raise UserError(f"{origin}: {describe_invalid(error)}.") from None


def expand_manifest(source: Source) -> list[Source]:
    """The recordings that a manifest lists, or `source` itself if it is no manifest."""
    path = source.data
    if not source.is_manifest:
        return [source]
    if source != Source(data=path):
        raise UserError(f"{path}: with a manifest, put the recordings' options in the manifest.")
    document = read_toml(path)
    tables = document.get("recording")
    if not tables or not isinstance(tables, list) or len(document) > 1:
        raise UserError(f"{path}: a manifest holds one [[recording]] table for each recording, and no more.")
    return [
        source_from(table, f"{path}, recording {number}").relative_to(path.parent)
        for number, table in enumerate(tables, 1)
    ]
