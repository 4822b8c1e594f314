"""A recording: stereo pairs from one rig, in the order taken."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fusedepth.calibration.formats import Document
from fusedepth.errors import UserError
from fusedepth.media.layout import Layout, split_frame
from fusedepth.recordings.tracks import Loader, Track

Frames = tuple[np.ndarray, np.ndarray]


class Pair(NamedTuple):
    left: int
    right: int
    sequence: str


@dataclass
class Recording:
    name: str
    left: Track
    right: Track | None
    """None where each of `left`'s frames holds both views."""
    pairs: list[Pair]
    calibration: list[Document] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    """One message for each frame that has no partner."""
    notes: list[str] = field(default_factory=list)
    layout: Layout | None = None
    swapped: bool = False
    numbered: bool = False
    """The tracks are the calibration's first and second cameras, whichever side those are on."""

    @property
    def files(self) -> list[Path]:
        return self.left.files + (self.right.files if self.right else [])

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

    def _load(self, left: Loader, right: Loader | None) -> Frames:
        frames = (left(), right()) if right else split_frame(left(), self.layout)
        return frames[::-1] if self.swapped else frames


def attempt(load: Callable[[], Frames]) -> Frames | str:
    """The pair, or what is wrong with it."""
    try:
        return load()
    except UserError as error:
        return str(error)
