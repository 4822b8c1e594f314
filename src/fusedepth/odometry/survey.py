"""What one camera's recording gives to learn from: key frames, each with the way to its partners."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fusedepth.geometry.motion import Motion
from fusedepth.odometry.walk import Step, Walk

PARTNERS = (1, 2, 5)  # steps to either side. The nearest sees near things, and the farthest measures far ones
BLURRED = 0.55  # of the sharpness of the key frames around it


class Key(NamedTuple):
    frame: int
    partners: tuple[tuple[int, Motion], ...]
    """Other frames, each with the motion to it in the footage's unit. The first is the best to match with."""


@dataclass(frozen=True)
class Survey:
    keys: list[Key]
    ground: np.ndarray | None
    """The plane that a driven camera moves along, in that unit."""
    usable: float
    """The share of the footage that gives hints."""
    length: float
    """Of the path, in that unit."""
    unmeasured: float
    """The share of the footage that the path leaves out, because the camera was lost or had no scale."""
    is_sampled: bool
    """The figures come from a part of the footage."""


def survey_of(walk: Walk, lengths: np.ndarray, ground: np.ndarray | None) -> Survey:
    """`lengths` has one for each step, NaN where unknown."""
    pace = np.where(walk.visited, 0, np.nan)
    for step, length in zip(walk.steps, lengths):
        pace[step.first + 1 : step.second + 1] = length / (step.second - step.first)
    # Gaps between measured steps are bridged, but a log that ends early says nothing of the rest.
    moving = np.flatnonzero(pace > 0)
    is_beyond = ~(np.maximum.accumulate(pace > 0) & np.maximum.accumulate(pace[::-1] > 0)[::-1])
    pace[walk.visited & is_beyond] = 0
    known, seen = np.flatnonzero(np.isfinite(pace)), max(1, int(walk.visited.sum()) - 1)
    path = float(np.interp(np.arange(len(pace)), known, pace[known]).sum())
    unmeasured = max(0, len(known) - 1 - len(moving) - walk.still) / seen
    return Survey(
        _keys(walk.steps, lengths), ground, len(moving) / seen, path, unmeasured, len(known) < 0.95 * len(pace)
    )


def _keys(steps: list[Step], lengths: np.ndarray) -> list[Key]:
    """A frame that is blurred, or that no step of known length touches, is left out."""
    sharpness = np.array([step.sharpness for step in steps])
    blurred = {
        step.second
        for at, step in enumerate(steps)
        if step.sharpness < BLURRED * np.median(sharpness[max(0, at - 5) : at + 6])
    }
    moves = [(step, step.motion.scaled(length)) for step, length in zip(steps, lengths) if np.isfinite(length)]
    onward = {step.first: (step.second, motion) for step, motion in moves}
    back = {step.second: (step.first, motion.reversed()) for step, motion in moves}

    keys = []
    for frame in sorted({*onward, *back} - blurred):
        partners = []
        for links in (back, onward):
            at, motion = frame, Motion(np.eye(3), np.zeros(3))
            for turn in range(1, PARTNERS[-1] + 1):
                if at in links:
                    at, motion = links[at][0], motion.then(links[at][1])
                    # A partner that stands behind sees all of this frame.
                    partners += [((turn, motion.heading[2]), at, motion)] * (turn in PARTNERS and at not in blurred)
        if partners:
            keys.append(Key(frame, tuple(one[1:] for one in sorted(partners, key=lambda one: one[0]))))
    return keys


def thinned(keys: list[Key], most: int) -> list[Key]:
    """About `most` frames' worth, in short stretches spread evenly, so that few frames serve only as partners."""
    if len(keys) <= most:
        return keys
    size = min(20, most)
    starts = np.linspace(0, len(keys) - size, max(1, most // (size + 2 * PARTNERS[-1]))).astype(int)
    return [key for start in starts for key in keys[start : start + size]]
