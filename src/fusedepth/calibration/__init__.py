"""Finding calibration files, and recognising their format by content."""

import configparser
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import cv2
import yaml
from pydantic import ValidationError

from fusedepth.calibration import datasets, kalibr, kitti, opencv, rig_file, ros, zed
from fusedepth.calibration.formats import Calibration, Document, FrameFacts, SingleCamera
from fusedepth.errors import UserError, describe_invalid
from fusedepth.files import absolute, children, read_text

Reader = Callable[[list[Document], FrameFacts], Calibration]

# The first match wins, so formats with loose signatures come last.
READERS: list[tuple[str, Reader]] = [
    (opencv.SIGNATURE, opencv.read),
    (zed.SIGNATURE, zed.read),
    (datasets.MIDDLEBURY_SIGNATURE, datasets.read_middlebury),
    (datasets.CITYSCAPES_SIGNATURE, datasets.read_cityscapes),
    (kalibr.CAMCHAIN_SIGNATURE, kalibr.read_camchain),
    (kalibr.EUROC_SIGNATURE, kalibr.read_euroc),
    (kitti.SIGNATURE, kitti.read),
    (rig_file.SIGNATURE, rig_file.read),
    (ros.SIGNATURE, ros.read),
]
SINGLE_READERS: dict[Reader | None, Callable[[Document, FrameFacts], SingleCamera | None]] = {
    opencv.read: opencv.read_single,
    kalibr.read_camchain: kalibr.read_single,
    kalibr.read_euroc: kalibr.read_single,
    ros.read: ros.read_single,
}
SUFFIXES = {".conf", ".json", ".toml", ".txt", ".xml", ".yaml", ".yml"}


def reader_of(document: Document) -> Reader | None:
    return next((reader for signature, reader in READERS if document.has(signature)), None)


def load_documents(paths: Iterable[Path]) -> list[Document]:
    """Files that the user named. A folder stands for the calibration files in it."""
    documents = []
    for path in paths:
        found = _recognised_in(path) if path.is_dir() else [Document(path, read_text(path))]
        if not found or not reader_of(found[0]):
            raise UserError(
                f"{path}: not a calibration that fusedepth knows (KITTI, OpenCV, ROS, Kalibr, EuRoC, ZED, "
                "Middlebury, Cityscapes). Type its values into a rig file: see docs/calibrations.md."
            )
        documents += found
    return documents


def names_of(documents: list[Document]) -> str:
    return ", ".join(str(document.path) for document in documents)


@contextmanager
def blamed_on(documents: list[Document]) -> Iterator[None]:
    """Turn what a reader trips over into a message that names the files."""
    try:
        yield
    except ValidationError as error:
        raise UserError(f"{names_of(documents)}: {describe_invalid(error)}.") from None
    except KeyError as error:
        raise UserError(f"{names_of(documents)}: the entry {error} is missing.") from None
    except (
        ValueError,
        TypeError,
        AttributeError,
        IndexError,
        cv2.error,
        yaml.YAMLError,
        configparser.Error,
    ) as error:
        raise UserError(f"{names_of(documents)}: cannot be used: {' '.join(str(error).split())[:300]}.") from None


def read_calibration(documents: list[Document], frames: FrameFacts) -> Calibration:
    readers = set(map(reader_of, documents))
    reader = readers.pop()
    if readers or reader is None:
        raise UserError(f"Found several calibrations: {names_of(documents)}. Choose one with --calibration.")
    with blamed_on(documents):
        return reader(documents, frames)


def read_single_camera(documents: list[Document], frames: FrameFacts) -> SingleCamera | None:
    """None unless the files describe just one camera."""
    reader = SINGLE_READERS.get(reader_of(documents[0])) if len(documents) == 1 else None
    with blamed_on(documents):
        return reader(documents[0], frames) if reader else None


def _recognised(paths: Iterable[Path]) -> list[Document]:
    documents = []
    for path in paths:
        if path.suffix.lower() in SUFFIXES:
            with suppress(UserError, OSError):  # whatever else lies beside the footage is not our business
                documents.append(Document(path, read_text(path)))
    return [document for document in documents if reader_of(document)]


def _recognised_in(folder: Path) -> list[Document]:
    # Kalibr writes the same cameras twice, before and after adding the IMU.
    documents = _recognised(children(folder))
    refined = [document for document in documents if "camchain-imucam" in document.path.name]
    return refined if len(refined) == 1 and all("camchain" in d.path.name for d in documents) else documents


class CalibrationFinder:
    """The calibration that the user named, or else the nearest one beside the footage.

    It does not look above the footage's own folder, where another rig's file might lie, except where a
    layout keeps its calibration there.
    """

    def __init__(self, named: Sequence[Path], data: Path, search: bool = True) -> None:
        self.named = load_documents(named)
        self.data = absolute(data)
        self.search = search
        self._in_folder = cache(_recognised_in)
        self._for_folders = cache(self._nearest)

    def for_frame(self, left: Path, right: Path) -> list[Document]:
        if self.named or not self.search:
            return self.named
        own = _recognised(path for path in _own_files(left) if path.is_file())
        return own or self._for_folders(left.parent, right.parent)

    def _nearest(self, left: Path, right: Path) -> list[Document]:
        left, right = absolute(left), absolute(right)
        shared = Path(os.path.commonpath([left, right]))
        for sides in ((left, right), (left.parent, right.parent)):
            own = [self._in_folder(side) for side in sides]
            if shared not in sides and sides[0] != sides[1] and own[0]:
                return own[0] + [document for document in own[1] if document.text != own[0][0].text]

        top = self.data if self.data in shared.parents else shared
        if re.search(r"image_0\d", "/".join(left.parts[-2:])) and top == shared:
            top = shared.parent  # KITTI keeps one calibration for each day's drives
        elif left == right == self.data:
            top = shared.parent if shared.name.lower() in ("images", "frames", "data") else shared
        for folder in (shared, *shared.parents):
            for place in (folder, folder / "calib", folder / "calibration"):
                if found := self._in_folder(place):
                    return found
            if folder == top:
                break
        return []


def _own_files(left: Path) -> list[Path]:
    """Where layouts with one calibration for each frame keep it."""
    if "_leftImg8bit" in left.stem and len((left := absolute(left)).parents) > 3:
        name = left.stem.replace("_leftImg8bit", "_camera.json")
        return [left.parents[3] / "camera" / left.parents[1].name / left.parent.name / name]
    if left.parent.name == "image_2":
        name = f"{left.stem.split('_')[0]}.txt"
        return [left.parent.parent / folder / name for folder in ("calib_cam_to_cam", "calib")]
    return []
