"""How long each step was. The pictures tell only how one step compares with the next."""

from typing import NamedTuple

import numpy as np

from fusedepth.geometry.motion import unit
from fusedepth.odometry.walk import Step
from fusedepth.recordings.travel import Travel

GROUND_WINDOW, DEPTH_WINDOW = 7, 30  # steps on either side that have a say in one's length
MIN_GROUND_SHARE = 0.2
MAX_GROUND_TILT, MAX_GROUND_SLIP = 0.12, 0.05  # radians from the usual ground; its log height between two steps
TYPICAL_HEIGHTS = 9.0  # a driven camera's median depth
LEVER = 0.05  # how far a camera may sit from its tracked point, in median depths


class Ground(NamedTuple):
    normal: np.ndarray
    heights: np.ndarray
    """(N,): each step's length in camera heights."""


def runs_of(steps: list[Step]) -> list[slice]:
    """The stretches within which each step's length is tied to the one before."""
    starts = [at for at, step in enumerate(steps) if np.isnan(step.growth)]
    return [slice(start, end) for start, end in zip(starts, [*starts[1:], len(steps)])]


def chained(steps: list[Step]) -> np.ndarray:
    """(N,) log lengths, up to a constant in each run."""
    return np.cumsum(np.nan_to_num([step.growth for step in steps]))


def nearness(steps: list[Step]) -> np.ndarray:
    """(N,) median inverse depths, in each step's length."""
    return np.array([np.nanmedian(step.inverse) for step in steps])


def _steadied(steps: list[Step], measured: np.ndarray, window: int, least: int) -> np.ndarray:
    """(N,) lengths that follow the chain from step to step, and the noisy `measured` ones over `window` steps."""
    chain, lengths = chained(steps), np.full(len(steps), np.nan)
    for run in runs_of(steps):
        gaps = np.log(measured[run]) - chain[run]
        known = np.flatnonzero(np.isfinite(gaps))
        for at in range(len(gaps) if len(known) >= least else 0):
            near = known[np.argsort(np.abs(known - at))[: 2 * window + 1]]
            if abs(near[0] - at) <= 4 * window:
                middle = np.sort(gaps[near])[len(near) // 4 : len(near) - len(near) // 4]
                lengths[run.start + at] = np.exp(chain[run.start + at] + middle.mean())
    return lengths


def steady_ground(steps: list[Step]) -> Ground | None:
    """None unless one plane keeps its distance."""
    planes = np.array([np.full(3, np.nan) if step.ground is None else step.ground for step in steps]).reshape(-1, 3)
    if np.isfinite(planes[:, 0]).sum() < 3:
        return None
    normal = unit(np.nanmedian(unit(planes), axis=0))
    is_level = unit(planes) @ normal > np.cos(MAX_GROUND_TILT)
    measured = np.where(is_level, np.linalg.norm(planes, axis=1), np.nan)
    slips = np.abs(np.diff(np.log(measured)) - [step.growth for step in steps[1:]])
    slips = slips[np.isfinite(slips)]
    if is_level.mean() < MIN_GROUND_SHARE or len(slips) < 2 or np.median(slips) > MAX_GROUND_SLIP:
        return None
    return Ground(normal, _steadied(steps, measured, GROUND_WINDOW, least=2))


def relative_lengths(steps: list[Step]) -> np.ndarray:
    """(N,), in a unit near the median depth, which then drifts only as slowly as the scenery changes."""
    return _steadied(steps, nearness(steps), DEPTH_WINDOW, least=3)


def travelled(steps: list[Step], times_s: np.ndarray, travel: Travel) -> tuple[np.ndarray, np.ndarray | None]:
    """Each step's (N,) distance in metres and turn in radians, which need no axes. NaN where the log has none."""
    ends = np.array([(step.first, step.second) for step in steps])
    (start_m, start), (end_m, end) = (travel.at(times_s[at]) for at in ends.T)
    turns = None if start is None or end is None else np.arccos(np.clip(((start * end).sum((1, 2)) - 1) / 2, -1, 1))
    return np.linalg.norm(end_m - start_m, axis=1), turns


def logged_lengths_m(steps: list[Step], times_s: np.ndarray, travel: Travel) -> np.ndarray:
    """(N,), NaN where the log has none, jumps, or says too little of the camera because it turned sharply."""
    lengths_m = travelled(steps, times_s, travel)[0]
    swings = np.array([step.motion.turn for step in steps]) * LEVER / nearness(steps)
    lengths_m[(swings > 0.5) | ~(lengths_m > 0)] = np.nan
    expected_m = _steadied(steps, lengths_m, 2, least=1)
    return np.where(np.abs(np.log(lengths_m / expected_m)) < 0.4, lengths_m, np.nan)
