"""Finding the calibration that lies beside footage."""

import os
import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from fusedepth.calibration.documents import (
    is_named_as_calibration,
    load_documents,
    one_camera_in,
    recognised_in,
    refuse_unread,
)
from fusedepth.calibration.formats import Document
from fusedepth.files import absolute, children
from fusedepth.progress import warn

FOREIGN_SUFFIXES = (".mat", ".p", ".pkl", ".pickle")
CAMERA_FOLDER = re.compile(r"data|images?|imgs?|frames|rgb|color|mav0|left|right|[lr]|cam\d|image_\d+", re.IGNORECASE)


class CalibrationFinder:
    """The calibration that the user named, or else the nearest one beside the footage.

    It does not look above the footage's own folder, where another rig's file might lie, except where a
    layout keeps its calibration there.
    """

    def __init__(self, named: Sequence[Path], data: Path, search: bool = True) -> None:
        self.named = load_documents(named)
        self.data = absolute(data)
        self.search = search
        self._in_folder = cache(recognised_in)
        self._alone_in_folder = cache(one_camera_in)
        self._stops_at = cache(_holds_unread)
        self._for_folders = cache(self._nearest)

    def for_frame(self, left: Path, right: Path) -> list[Document]:
        if self.named or not self.search:
            return self.named
        own = [path for path in _own_files(left) if path.is_file()]
        return load_documents(own[:1]) or self._for_folders(left.parent, right.parent)

    def _nearest(self, left: Path, right: Path) -> list[Document]:
        left, right = absolute(left), absolute(right)
        shared = Path(os.path.commonpath([left, right]))
        for sides in ((left, right), (left.parent, right.parent)):
            own = [self._in_folder(side) for side in sides]
            if shared not in sides and sides[0] != sides[1] and own[0]:
                return own[0] + [document for document in own[1] if document.text != own[0][0].text]

        top = self.data if self.data in shared.parents else shared
        drive = homes_of(shared)[-1] if left == right and self.data.is_dir() else shared
        if re.search(r"image_0\d", "/".join(left.parts[-2:])):
            drive = drive.parent  # KITTI keeps one calibration for each day's drives
        top = min(top, drive, key=lambda folder: len(folder.parts))
        for folder in (shared, *shared.parents):
            places = folder, folder / "calib", folder / "calibration"
            if found := next(filter(None, map(self._in_folder, places)), None):
                return found
            if left == right and (found := next(filter(None, map(self._alone_in_folder, places)), None)):
                return found
            if self._stops_at(places) or folder == top:
                break
        return []


def homes_of(folder: Path) -> list[Path]:
    """A folder of frames and those above it, up to the first that names the footage rather than its camera."""
    is_part = CAMERA_FOLDER.fullmatch(folder.name) is not None
    return [folder, *(homes_of(folder.parent) if is_part else [])]


def _holds_unread(places: tuple[Path, ...]) -> bool:
    """Whether a calibration lies there that we cannot read, so that any further up would be another rig's."""
    paths = [path for place in places for path in children(place)]
    refuse_unread(paths)
    foreign = [path for path in paths if path.suffix.lower() in FOREIGN_SUFFIXES and is_named_as_calibration(path)]
    for path in foreign:
        warn(f"{path} is in a format that cannot be read. To use it, type its values into a rig file.")
    return bool(foreign)


def _own_files(left: Path) -> list[Path]:
    """Where layouts with one calibration for each frame keep it."""
    if "_leftImg8bit" in left.stem and len((left := absolute(left)).parents) > 3:
        name = left.stem.replace("_leftImg8bit", "_camera.json")
        return [left.parents[3] / "camera" / left.parents[1].name / left.parent.name / name]
    if left.parent.name == "image_2":
        name = f"{left.stem.split('_')[0]}.txt"
        return [left.parent.parent / folder / name for folder in ("calib_cam_to_cam", "calib")]
    return []
