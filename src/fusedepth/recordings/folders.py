"""Recordings stored as image files: two folders, a list, or the KITTI, EuRoC, Middlebury or Cityscapes layout."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from natsort import natsorted

from fusedepth.calibration import CalibrationFinder
from fusedepth.errors import UserError
from fusedepth.files import absolute, children
from fusedepth.media.images import images_in, is_image
from fusedepth.recordings.lists import read_list
from fusedepth.recordings.pairing import pair_by_name, side_of
from fusedepth.recordings.recording import Pair, Recording
from fusedepth.recordings.tracks import ImageTrack

# Colour before grey, where KITTI has both.
VIEW_FOLDERS = [
    ("image_02", "image_03"),
    ("image_2", "image_3"),
    ("image_00", "image_01"),
    ("image_0", "image_1"),
]
VIEW_FOLDERS += [("cam0", "cam1"), ("l", "r")]
MAX_DEPTH = 4
_NUMBERED = re.compile(r"cam0")


@dataclass(frozen=True)
class FilePair:
    """A frame with no partner has None on the other side."""

    left: Path | None
    right: Path | None


def sequence_name(left: Path) -> str:
    """The nearest folder that names the footage rather than a camera: for KITTI, the drive."""
    generic = re.compile(r"data|images?|frames|mav0|left.*|right.*|[lr]|cam\d|image_\d+", re.IGNORECASE)
    folders = reversed(absolute(left).parts[:-1])
    return next((name for name in folders if not generic.fullmatch(name)), "footage")


def _frames(folder: Path) -> list[Path]:
    # The same frame may be there in two formats, as after converting KITTI to JPEG.
    return list({path.stem: path for path in images_in(folder)}.values())


def pair_files(lefts: list[Path], rights: list[Path]) -> list[FilePair]:
    partner = dict(pair_by_name(lefts, rights))
    taken = set(partner.values())
    pairs = [FilePair(left, rights[partner[i]] if i in partner else None) for i, left in enumerate(lefts)]
    return pairs + [FilePair(None, right) for i, right in enumerate(rights) if i not in taken]


def pairs_in_folders(left: Path, right: Path, depth: int = MAX_DEPTH) -> list[FilePair]:
    """Subfolders of the same name pair up too, such as KITTI's `data` and Cityscapes' cities."""
    pairs = pair_files(_frames(left), _frames(right))
    if not pairs and depth:
        for folder in filter(Path.is_dir, children(left)):
            pairs += pairs_in_folders(folder, right / folder.name, depth - 1)
    return pairs


def pairs_under(folder: Path, depth: int = MAX_DEPTH) -> Iterator[FilePair]:
    """Every pair in a tree whose folder or file names tell left from right."""
    entries = children(folder)
    folders = {entry.name.lower(): entry for entry in entries if not is_image(entry) and entry.is_dir()}
    named = [(name, name.replace("left", "right")) for name in folders if "left" in name]
    views = [pair for pair in VIEW_FOLDERS if set(pair) <= folders.keys()][:1]
    views = views or [pair for pair in named if pair[1] in folders]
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


def pairs_in_list(path: Path, root: Path) -> list[FilePair]:
    """In frame order and once each: monodepth2's lists are shuffled, and name a pair once for each side."""
    frames = dict(read_list(path, root))
    return [FilePair(left, frames[left]) for left in natsorted(frames, key=str)]


def recordings_of(name: Path, pairs: list[FilePair], finder: CalibrationFinder, numbered: bool) -> list[Recording]:
    """One recording for each calibration. `numbered` lets cam0 and cam1 follow the calibration's sides."""
    groups: dict[tuple[str, ...], Recording] = {}
    skipped = []
    sequences: dict[Path, str] = {}
    for pair in pairs:
        if pair.left is None or pair.right is None:
            skipped.append(f"{pair.left or pair.right}: the other camera has no such frame.")
            continue
        if missing := [path for path in (pair.left, pair.right) if not path.is_file()]:
            skipped.append(f"{missing[0]}: no such file.")
            continue
        documents = finder.for_frame(pair.left, pair.right)
        key = tuple(document.text for document in documents)
        if key not in groups:
            follows = numbered and any(_NUMBERED.match(part) for part in pair.left.parts[-3:])
            groups[key] = Recording(str(name), ImageTrack([]), ImageTrack([]), [], documents, numbered=follows)
        recording = groups[key]
        assert recording.right is not None
        if pair.left.parent not in sequences:
            sequences[pair.left.parent] = sequence_name(pair.left)
        recording.pairs.append(Pair(len(recording.pairs), len(recording.pairs), sequences[pair.left.parent]))
        recording.left.files.append(pair.left)
        recording.right.files.append(pair.right)

    recordings = list(groups.values())
    if not recordings:
        example = f" For example, {skipped[0]}" if skipped else ""
        raise UserError(f"{name}: no left and right frames pair up by name or timestamp.{example}")
    recordings[0].skipped = skipped
    if len(recordings) > 1:
        for recording in recordings:
            recording.name = os.path.commonpath(recording.files)
    return recordings


def joined_images(name: Path, files: list[Path]) -> Recording:
    """Images that each hold both views."""
    sequence = sequence_name(files[0])
    return Recording(str(name), ImageTrack(files), None, [Pair(i, i, sequence) for i in range(len(files))])
