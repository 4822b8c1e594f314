"""Recordings stored as image files: one folder or two, a list, or the KITTI, EuRoC, Middlebury or Cityscapes layout."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from natsort import natsorted

from fusedepth.calibration import CalibrationFinder
from fusedepth.calibration.finder import CAMERA_FOLDER
from fusedepth.calibration.formats import Document
from fusedepth.errors import UserError
from fusedepth.files import absolute, children
from fusedepth.media.images import images_in, is_image
from fusedepth.recordings.lists import read_list
from fusedepth.recordings.pairing import pair_by_name, side_of
from fusedepth.recordings.recording import Pair, Recording, plain_text, single_track
from fusedepth.recordings.tracks import ImageTrack

# Colour before grey, where KITTI has both.
VIEW_FOLDERS = [
    ("image_02", "image_03"),
    ("image_2", "image_3"),
    ("image_00", "image_01"),
    ("image_0", "image_1"),
]
VIEW_FOLDERS += [("cam0", "cam1"), ("l", "r")]
# One camera's frames, in order of preference.
FRAME_FOLDERS = [left for left, _ in VIEW_FOLDERS] + "left images frames rgb color image img imgs data".split()
# Folders of labels, by and large, or of a rig's second camera.
NOT_FRAMES = re.compile(
    r"depth|disparit|mask|label|segmentation|confidence|truth|calib|thumb|^r$|^image_0?[13]$|^(gt|flows?)(?![a-z])"
    r"|^gt(fine|coarse)|(?<![a-z])(disp|seg|conf)(s|maps?)?(?![a-z])|(?<![a-z])(cam|img|images?)?right"
)
MAX_DEPTH = 4
STRAY_PICTURES = 4  # such as masks and previews, beside the folders of frames


@dataclass(frozen=True)
class FilePair:
    """A frame with no partner has None on the other side."""

    left: Path | None
    right: Path | None


def sequence_name(left: Path) -> str:
    """The nearest folder that names the footage rather than a camera: for KITTI, the drive."""
    generic = re.compile(f"{CAMERA_FOLDER.pattern}|left.*|right.*", re.IGNORECASE)
    folders = reversed(absolute(left).parts[:-1])
    return plain_text(next((name for name in folders if not generic.fullmatch(name)), "footage"))


def _frames(folder: Path) -> list[Path]:
    # The same frame may be there in two formats, as after converting KITTI to JPEG.
    return list({path.stem: path for path in images_in(folder)}.values())


def _subfolders(folder: Path) -> list[Path]:
    """Without the links that lead back up."""
    here = folder.resolve()
    found = (entry for entry in children(folder) if not is_image(entry) and entry.is_dir())
    return [entry for entry in found if not here.is_relative_to(entry.resolve())]


def once_each(pairs: list[FilePair]) -> list[FilePair]:
    """Links can lead to one folder by several ways. The way without a link is kept, or else the first."""
    real = cache(Path.resolve)
    kept: dict[object, FilePair] = {}
    for pair in pairs:
        paths = [path for path in (pair.left, pair.right) if path]
        key = tuple((real(path.parent), path.name) for path in paths)
        if key not in kept or real(paths[0].parent) == absolute(paths[0].parent):
            kept[key] = pair
    chosen = set(kept.values())
    return [pair for pair in pairs if pair in chosen]


def pair_files(lefts: list[Path], rights: list[Path]) -> list[FilePair]:
    partner = dict(pair_by_name(lefts, rights))
    taken = set(partner.values())
    pairs = [FilePair(left, rights[partner[i]] if i in partner else None) for i, left in enumerate(lefts)]
    return pairs + [FilePair(None, right) for i, right in enumerate(rights) if i not in taken]


def pairs_in_folders(left: Path, right: Path, depth: int = MAX_DEPTH) -> list[FilePair]:
    """Subfolders of the same name pair up too, such as KITTI's `data` and Cityscapes' cities."""
    pairs = pair_files(_frames(left), _frames(right))
    if not pairs and depth:
        for folder in _subfolders(left):
            pairs += pairs_in_folders(folder, right / folder.name, depth - 1)
    return pairs


def pairs_under(folder: Path, depth: int = MAX_DEPTH) -> Iterator[FilePair]:
    """Every pair in a tree whose folder or file names tell left from right."""
    folders = {entry.name.lower(): entry for entry in _subfolders(folder)}
    named = [(name, name.replace("left", "right")) for name in folders if "left" in name]
    views = [pair for pair in VIEW_FOLDERS if set(pair) <= folders.keys()][:1]
    views = views or [pair for pair in named if pair[1] in folders]
    views = views or [("images", "right")] * ({"images", "right"} <= folders.keys())  # a test set for depth maps too
    if len(views) > 1:
        choices = ", ".join(folders[left].name for left, _ in views)
        raise UserError(f"{folder}: has several left folders ({choices}). Name one, and its partner with --right.")
    if views:
        yield from pairs_in_folders(folders[views[0][0]], folders[views[0][1]])
        return

    frames = _frames(folder)
    if {"im0", "im1"} <= (stems := {frame.stem: frame for frame in frames}).keys():
        yield FilePair(stems["im0"], stems["im1"])  # Middlebury keeps other exposures and masks beside them
        return
    lefts, rights = ([frame for frame in frames if side_of(frame) == side] for side in ("left", "right"))
    if lefts and rights:
        yield from pair_files(lefts, rights)
    elif depth:
        for subfolder in folders.values():
            yield from pairs_under(subfolder, depth - 1)


def frames_under(folder: Path, depth: int = MAX_DEPTH) -> list[Path]:
    """One camera's frames in a tree, folder after folder."""
    own = _frames(folder)
    folders = {entry.name.lower(): entry for entry in _subfolders(folder)} if depth else {}
    named = next(
        filter(None, (frames_under(folders[name], depth - 1) for name in FRAME_FOLDERS if name in folders)), []
    )
    if named or len(own) > STRAY_PICTURES:
        return max(own, named, key=len)
    others = (entry for name, entry in folders.items() if not NOT_FRAMES.search(name))
    return max(own, [frame for entry in others for frame in frames_under(entry, depth - 1)], key=len)


def pairs_in_list(path: Path, root: Path) -> list[FilePair]:
    """In frame order and once each: monodepth2's lists are shuffled, and name a pair once for each side."""
    frames = dict(read_list(path, root))
    return [FilePair(left, frames[left]) for left in natsorted(frames, key=str)]


def recordings_of(name: Path, pairs: list[FilePair], finder: CalibrationFinder, numbered: bool) -> list[Recording]:
    """One recording for each calibration. `numbered` lets the sides follow the calibration's order of cameras."""
    groups: dict[tuple[str, ...], tuple[list[Document], list[Path], list[Path]]] = {}
    skipped = []
    for pair in pairs:
        if pair.left is None or pair.right is None:
            skipped.append(f"{pair.left or pair.right}: the other camera has no such frame.")
        elif missing := [path for path in (pair.left, pair.right) if not path.is_file()]:
            skipped.append(f"{missing[0]}: no such file.")
        else:
            documents = finder.for_frame(pair.left, pair.right)
            _, lefts, rights = groups.setdefault(tuple(one.text for one in documents), (documents, [], []))
            lefts.append(pair.left)
            rights.append(pair.right)
    if not groups:
        example = f" For example, {skipped[0]}" if skipped else ""
        raise UserError(f"{name}: no left and right frames pair up by name or timestamp.{example}")
    return [
        Recording(
            str(name) if len(groups) == 1 else os.path.commonpath(lefts + rights),
            ImageTrack(lefts),
            ImageTrack(rights),
            _in_sequences(lefts),
            tuple(documents),
            skipped=() if number else tuple(skipped),
            numbered=numbered and _is_numbered(lefts[0], rights[0]),
        )
        for number, (documents, lefts, rights) in enumerate(groups.values())
    ]


def recordings_of_frames(name: Path, frames: list[Path], finder: CalibrationFinder) -> list[Recording]:
    """Of a single track: one recording for each folder."""
    present = [frame for frame in frames if frame.is_file()]
    if not present:
        raise UserError(f"{name}: none of its frames exists. For example, {frames[0]}: no such file.")
    folders: dict[Path, list[Path]] = {}
    for frame in present:
        folders.setdefault(frame.parent, []).append(frame)
    first, *others = (
        replace(
            single_track(name if len(folders) == 1 else folder, ImageTrack(files), len(files), sequence_name(files[0])),
            calibration=tuple(finder.for_frame(files[0], files[0])),
        )
        for folder, files in folders.items()
    )
    return [replace(first, skipped=tuple(f"{one}: no such file." for one in sorted({*frames} - {*present}))), *others]


def _in_sequences(lefts: list[Path]) -> tuple[Pair, ...]:
    names = {folder: sequence_name(left) for folder, left in {left.parent: left for left in lefts}.items()}
    return tuple(Pair(index, index, names[left.parent]) for index, left in enumerate(lefts))


def _is_numbered(left: Path, right: Path) -> bool:
    """The names tell the cameras apart, but do not say which is on the left."""
    is_unmarked = left.parent == right.parent and side_of(left) != "left"
    return is_unmarked or any(part.startswith("cam0") for part in left.parts[-3:])
