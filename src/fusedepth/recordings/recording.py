"""A recording: stereo pairs from one rig, or one camera's frames, in the order taken."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fusedepth.calibration.formats import Calibration, Document
from fusedepth.errors import UserError
from fusedepth.media.layout import Layout, split_frame
from fusedepth.recordings.tracks import HalfTrack, Loader, Track
from fusedepth.recordings.travel import Travel

Frames = tuple[np.ndarray, ...]
"""The left and the right view, or one camera's frame alone."""


class Pair(NamedTuple):
    left: int
    right: int
    sequence: str


@dataclass(frozen=True)
class Recording:
    name: str
    left: Track
    right: Track | None
    """None where there is one camera, or each of `left`'s frames holds both views in `layout`."""
    pairs: tuple[Pair, ...]
    calibration: tuple[Document, ...] = ()
    skipped: tuple[str, ...] = ()
    """One message for each frame that has no partner."""
    notes: tuple[str, ...] = ()
    layout: Layout | None = None
    swapped: bool = False
    numbered: bool = False
    """The tracks are the calibration's first and second cameras, whichever side those are on."""
    times_s: np.ndarray = field(default_factory=lambda: np.zeros(0), compare=False)
    """For one camera, when each of `pairs` was taken. Frame numbers, unless `is_timed`."""
    is_timed: bool = False
    travels: tuple[Travel, ...] = ()
    """For one camera, what its poses and its speeds say, in that order."""
    rig_views: tuple[str, ...] = ()
    """The `view_names` of the stereo set that the one camera is the left of. `swapped` says it was the second."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "name", plain_text(self.name))  # it is printed, and stored in JSON

    @property
    def is_one_camera(self) -> bool:
        """Such a recording is a single sequence."""
        return self.right is None and self.layout is None

    @property
    def stored(self) -> Track:
        """The left track as its files hold it, with both views if they are joined."""
        return self.left.whole if isinstance(self.left, HalfTrack) else self.left

    @property
    def view_names(self) -> tuple[str, ...]:
        """For `FrameFacts` and `read_camera`: where each view comes from."""
        if self.is_one_camera:
            return self.rig_views or (self.left.view_name,)
        names = self.left.view_name, (self.right or self.left).view_name
        return names[::-1] if self.swapped else names

    @property
    def files(self) -> list[Path]:
        return [*self.left.files, *(self.right.files if self.right else ())]

    def is_reversed_by(self, calibration: Calibration) -> bool:
        """Whether the views are in the calibration's order, and its first camera is the right one."""
        return calibration.is_reversed and (self.numbered or calibration.names_views)

    def label(self, index: int) -> str:
        return self.left.label(self.pairs[index].left)

    def spread(self, count: int) -> list[int]:
        """At most `count` indices, evenly over the recording."""
        count = min(count, len(self.pairs))
        return ((np.arange(count) + 0.5) * len(self.pairs) / count).astype(int).tolist()

    def read(self, indices: Sequence[int]) -> Iterator[Callable[[], Frames]]:
        lefts = self.left.read([self.pairs[index].left for index in indices])
        rights = self.right.read([self.pairs[index].right for index in indices]) if self.right else None
        for left in lefts:
            yield partial(self._load, left, next(rights) if rights else None)

    def sample(self, count: int = 3) -> list[Frames]:
        """Those of `count` evenly spread pairs that can be read."""
        return [pair for pair in map(attempt, self.read(self.spread(count))) if not isinstance(pair, str)]

    def _load(self, left: Loader, right: Loader | None) -> Frames:
        if self.is_one_camera:
            return (left(),)
        frames = (left(), right()) if right else split_frame(left(), self.layout)
        return frames[::-1] if self.swapped else frames


def pairs_from(matches: Iterable[tuple[int, int]], sequence: str) -> tuple[Pair, ...]:
    name = plain_text(sequence)
    return tuple(Pair(left, right, name) for left, right in matches)


def single_track(path: Path, track: Track, count: int, sequence: str, notes: tuple[str, ...] = ()) -> Recording:
    """Of `count` frames. Whether each holds both views is settled later."""
    return Recording(str(path), track, None, pairs_from(enumerate(range(count)), sequence), notes=notes)


def plain_text(name: str) -> str:
    """A file's name as valid Unicode, which JSON needs: a byte that is not UTF-8 is spelt out."""
    return os.fsencode(name).decode(errors="backslashreplace")


def attempt(load: Callable[[], Frames]) -> Frames | str:
    """The pair, or what is wrong with it."""
    try:
        return load()
    except UserError as error:
        return str(error)
