"""Which left frame goes with which right one. Never by position: a dropped frame would shift the rest."""

import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from itertools import compress
from pathlib import Path

import numpy as np
from natsort import natsorted

_SIDE = re.compile(r"left|right|(?<![a-z])[lr](?![a-z])|(?<![a-z])(?:cam|im)[01](?!\d)")
_SIDE_WORD = re.compile(r"(?<![a-z])(?:(?:left|right|[lr])(?![a-z])|(?:cam|im)[01](?!\d))")
_LEFT = re.compile(r"left|(?<![a-z])l(?![a-z])|(?<![a-z])(?:cam|im)0(?!\d)")
_TIMESTAMP = re.compile(r"(?<![\d.])[1-9]\d{9,}(?:\.\d+|[_-]\d{6,9})?")

Matches = list[tuple[int, int]]


def side_of(path: Path) -> str | None:
    """ "left" or "right", if the name says so: left_01, 01_R, cam0. A whole word wins, as in brighton_left."""
    mark = _SIDE_WORD.search(path.stem.lower()) or _SIDE.search(path.stem.lower())
    return None if mark is None else "left" if _LEFT.fullmatch(mark[0]) else "right"


def _parts(name: str) -> tuple[int | str, ...]:
    return tuple(int(part) if part.isdecimal() else part for part in re.findall(r"\d+|[^\W\d_]+", name))


def name_without_side(path: Path) -> Hashable:
    return _parts(_SIDE.sub(" ", path.stem.lower()))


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


def timestamps_in_names(paths: Sequence[Path]) -> np.ndarray | None:
    """In whatever unit they were written. None unless every name has one."""
    stamps = [_TIMESTAMP.findall(path.stem) for path in paths]
    return np.array([float(re.sub("[_-]", ".", found[-1])) for found in stamps]) if all(stamps) else None


def pair_by_name(lefts: list[Path], rights: list[Path]) -> Matches:
    if not lefts or not rights:
        return []
    best: Matches = []
    for key in (lambda path: path.stem.lower(), name_without_side):
        best = max(best, _by_key(lefts, rights, key), key=len)
        if len(best) == min(len(lefts), len(rights)):
            return best
    left_times, right_times = timestamps_in_names(lefts), timestamps_in_names(rights)
    # Times that repeat are not each frame's own.
    if left_times is not None and right_times is not None and len(set(left_times)) == len(lefts):
        return max(best, pair_by_time(left_times, right_times), key=len)
    return best or max(_by_changing_parts(lefts, rights), _by_key(lefts, rights, _last_number), key=len)


def _by_changing_parts(lefts: list[Path], rights: list[Path]) -> Matches:
    """What is the same in all of a side's names is the camera's own, such as `device2` in 17_capture_device2."""
    keys: dict[Path, Hashable] = {}
    for paths in (lefts, rights):
        names = _usual_names(paths)
        changes = [len(set(column)) > 1 for column in zip(*names.values())]
        keys |= {path: tuple(compress(parts, changes)) for path, parts in names.items() if any(changes)}
    return _by_key(lefts, rights, lambda path: keys.get(path, path))


def _usual_names(paths: list[Path]) -> dict[Path, tuple[int | str, ...]]:
    """The parts of each name, leaving out stray files whose names are built otherwise."""
    names = {path: _parts(path.stem.lower()) for path in paths}
    ((length, _),) = Counter(map(len, names.values())).most_common(1)
    return {path: parts for path, parts in names.items() if len(parts) == length}


def two_cameras(paths: list[Path]) -> Iterator[tuple[list[Path], list[Path]]]:
    """Each way to see one folder as two cameras', by a part of the names that takes two values: STAMP_0 and STAMP_1."""
    names = _usual_names(paths)
    for column in zip(*names.values()):
        if len(cameras := natsorted(set(column))) == 2:
            first, second = ([path for path, part in zip(names, column) if part == camera] for camera in cameras)
            if len(paths) == 2 or 4 * len(pair_by_name(first, second)) > len(names):
                yield first, second
