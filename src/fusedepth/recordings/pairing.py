"""Which left frame goes with which right one. Never by position: a dropped frame would shift the rest."""

import re
from collections.abc import Callable, Hashable
from pathlib import Path

import numpy as np

_SIDE = re.compile(r"left|right|(?<![a-z])[lr](?![a-z])|(?<![a-z])(?:cam|im)[01](?!\d)")
_LEFT = re.compile(r"left|(?<![a-z])l(?![a-z])|(?<![a-z])(?:cam|im)0(?!\d)")
_TIMESTAMP = re.compile(r"(?<![\d.])[1-9]\d{9,}(?:\.\d+|[_-]\d{6,9})?")

Matches = list[tuple[int, int]]


def side_of(path: Path) -> str | None:
    """ "left" or "right", if the name says so: left_01, 01_R, cam0."""
    mark = _SIDE.search(path.stem.lower())
    return None if mark is None else "left" if _LEFT.fullmatch(mark[0]) else "right"


def name_without_side(path: Path) -> Hashable:
    parts = re.findall(r"\d+|[^\W\d_]+", _SIDE.sub(" ", path.stem.lower()))
    return tuple(int(part) if part.isdecimal() else part for part in parts)


def _last_number(path: Path) -> Hashable:
    numbers = re.findall(r"\d+", path.stem)
    return int(numbers[-1]) if numbers else path


def _by_key(lefts: list[Path], rights: list[Path], key: Callable[[Path], Hashable]) -> Matches:
    places = [{key(path): index for index, path in enumerate(paths)} for paths in (lefts, rights)]
    if len(places[0]) < len(lefts) or len(places[1]) < len(rights):
        return []  # this key does not tell the frames apart
    return [(index, places[1][name]) for name, index in places[0].items() if name in places[1]]


def pair_by_time(left_times: np.ndarray, right_times: np.ndarray, tolerance: float = 0.3) -> Matches:
    """Nearest frames that lie within `tolerance` frame periods of each other."""
    gaps = [np.diff(np.unique(times)) for times in (left_times, right_times)]
    period = min((np.quantile(gap, 0.25) for gap in gaps if len(gap)), default=np.inf)
    order = np.argsort(right_times, kind="stable")
    ordered = right_times[order]
    nearest = np.searchsorted(ordered[:-1] + np.diff(ordered) / 2, left_times)
    close = np.flatnonzero(np.abs(ordered[nearest] - left_times) <= tolerance * period)
    _, once = np.unique(nearest[close], return_index=True)
    return sorted((int(index), int(order[nearest[index]])) for index in close[once])


def pair_by_name(lefts: list[Path], rights: list[Path]) -> Matches:
    if not lefts or not rights:
        return []
    best: Matches = []
    for key in (lambda path: path.stem.lower(), name_without_side):
        best = max(best, _by_key(lefts, rights, key), key=len)
        if len(best) == min(len(lefts), len(rights)):
            return best
    stamps = [[_TIMESTAMP.findall(path.stem) for path in paths] for paths in (lefts, rights)]
    if all(map(all, stamps)):
        left_times, right_times = (
            np.array([float(re.sub("[_-]", ".", found[-1])) for found in side]) for side in stamps
        )
        if len(set(left_times)) == len(lefts):  # or else these are not each frame's own time
            return max(best, pair_by_time(left_times, right_times), key=len)
    return best or _by_key(lefts, rights, _last_number)
