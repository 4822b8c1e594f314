"""Measuring what a verdict says, on the validation frames."""

from collections import defaultdict
from collections.abc import Callable
from statistics import fmean

import numpy as np

from fusedepth.dataset.dataset import Pair
from fusedepth.training.validation import Judged, Validation
from fusedepth.training.verdict import TOO_FAR, Band

IN_THE_WAY = 1.25  # times nearer than what is usually there, which the ground never is
MIN_OBSTACLE_SHARE = 0.001
MAX_POOLED = 500_000


def pooled(frames: list[Judged], maps: list[np.ndarray]) -> np.ndarray:
    """The maps' values at an even sample of the pixels that have a truth."""
    every = 1 + len(frames) * frames[0].truth_m.size // MAX_POOLED
    return np.concatenate([values[frame.truth_m > 0][::every] for frame, values in zip(frames, maps)])


def thirds_of(truth_m: np.ndarray) -> list[float]:
    """Where near ends and far begins: a room's are not a road's."""
    return [float(f"{edge:.2g}") for edge in np.quantile(truth_m, [1 / 3, 2 / 3])]


def by_distance(truth_m: np.ndarray, depth_m: np.ndarray, is_metric: bool) -> tuple[Band, ...]:
    edges = thirds_of(truth_m)
    bands, errors = np.searchsorted(edges, truth_m), np.abs(depth_m / truth_m - 1)
    ends = [0.0, *edges, None] if is_metric else [None] * 4
    return tuple(
        Band(name, ends[band], ends[band + 1], float(errors[bands == band].mean()))
        for band, name in enumerate(("nearest", "middle", "farthest"))
        if (bands == band).any()
    )


def near_too_far(truth_m: np.ndarray, depth_m: np.ndarray, usual_m: np.ndarray) -> float | None:
    """Most near pixels are ground, which any model gets right. Counting them would hide the obstacles."""
    is_obstacle = (truth_m <= thirds_of(truth_m)[0]) & (IN_THE_WAY * truth_m < usual_m)
    if is_obstacle.mean() < MIN_OBSTACLE_SHARE:
        return None
    return float(np.mean(depth_m[is_obstacle] > TOO_FAR * truth_m[is_obstacle]))


def by_recording(frames: list[Judged], shortened: Callable[[str], str]) -> dict[str, float]:
    """The worst first."""
    groups: dict[tuple[str, str], list[Judged]] = defaultdict(list)
    for frame in frames:
        groups[frame.pair.part.key, frame.pair.sequence].append(frame)
    errors: dict[str, float] = {}
    for group in groups.values():
        name = _name(group[0].pair, shortened)
        errors[f"{name} ({len(errors) + 1})" if name in errors else name] = fmean(
            one.error(one.depth_m) for one in group
        )
    return dict(sorted(errors.items(), key=lambda item: -item[1]))


def _name(pair: Pair, shortened: Callable[[str], str]) -> str:
    recording = pair.part.footage.recording
    # A sequence can be named after a folder above the footage.
    is_named = len({one.sequence for one in recording.pairs}) > 1 and pair.sequence in shortened(pair.label)
    return pair.sequence if is_named else shortened(recording.name)


def fall_of(history: list[Validation]) -> float | None:
    """The share by which the best error fell over the second half of the run. Single validations are too noisy."""
    if len(history) < 3:
        return None
    first_half = [one for one in history if 2 * one.step <= history[-1].step] or history[:1]
    return 1 - min(one.match_error for one in history) / min(one.match_error for one in first_half)
