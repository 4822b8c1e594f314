"""Finding a checkerboard's corners in footage, as each camera saw them at one moment."""

from collections.abc import Iterable

import cv2
import numpy as np

from fusedepth.geometry.camera import Size
from fusedepth.media.images import eight_bit, grey
from fusedepth.parallel import parallel_map
from fusedepth.progress import say, track
from fusedepth.recordings.recording import Frames, Recording, attempt
from fusedepth.recordings.tracks import VideoTrack
from fusedepth.recordings.videos import SYNC_WINDOW_S

MAX_PAIRS, MIN_PAIRS = 60, 8
GLANCE_S, MAX_GLANCES = 0.5, 240  # a first look at the right video, for a rough offset
ROUNDS = 4

BoardView = tuple[Size, np.ndarray]
"""The frames' size, and the (cameras, N, 1, 2) corners."""


def corners_in(frames: Frames | str, board: Size) -> BoardView | None:
    """None unless the whole board is in every view."""
    if isinstance(frames, str):
        return None
    found: list[np.ndarray] = []
    for frame in frames:
        is_found, corners = cv2.findChessboardCornersSB(grey(eight_bit(frame, None)), board)
        if not is_found:
            return None
        corners = corners.reshape(-1, 1, 2)
        found.append(_ordered_like(found[0][None], corners[None])[0] if found else corners)
    return frames[0].shape[1::-1], np.stack(found)


def _ordered_like(model: np.ndarray, corners: np.ndarray) -> np.ndarray:
    """Both are (K, N, 1, 2). A board looks the same upside down, so two views may start from opposite corners."""
    is_turned = np.sum((model[:, -1] - model[:, 0]) * (corners[:, -1] - corners[:, 0]), axis=(1, 2)) < 0
    return np.where(is_turned[:, None, None, None], corners[:, ::-1], corners)


def board_views(recording: Recording, board: Size, offset_s: float | None) -> list[BoardView]:
    if isinstance(recording.left, VideoTrack) and isinstance(recording.right, VideoTrack):
        views = _views_in_two_videos(_Sightings(recording.left, board), _Sightings(recording.right, board), offset_s)
        return [(size, corners[::-1] if recording.swapped else corners) for size, corners in views]
    indices = recording.spread(MAX_PAIRS)
    found = parallel_map(lambda load: corners_in(attempt(load), board), recording.read(indices))
    return list(filter(None, track(found, "Finding the board", len(indices))))


class _Sightings:
    """The board in those frames of one video that have been searched."""

    def __init__(self, video: VideoTrack, board: Size) -> None:
        self.video, self.board, self.times_s = video, board, video.times_s
        self.found: dict[int, BoardView | None] = {}

    def search(self, frames: Iterable[int]) -> bool:
        """Whether any of them was new."""
        new = sorted(set(map(int, frames)) - self.found.keys())
        found = parallel_map(lambda load: corners_in(attempt(lambda: (load(),)), self.board), self.video.read(new))
        self.found |= zip(new, list(track(found, f"Finding the board in {self.video.files[0].name}", len(new))))
        return bool(new)

    def search_evenly(self, count: float) -> None:
        self.search(np.linspace(0, len(self.times_s) - 1, int(count)).round())

    def search_around(self, times_s: np.ndarray) -> bool:
        after = np.searchsorted(self.times_s, times_s)
        return self.search(np.clip([after - 1, after], 0, len(self.times_s) - 1).flat)

    def path(self) -> tuple[np.ndarray, np.ndarray]:
        """The searched frames' times, and their (K, N, 1, 2) corners: NaN where the board was not found."""
        frames, missing = sorted(self.found), np.full((self.board[0] * self.board[1], 1, 2), np.nan)
        return self.times_s[frames], np.array([view[1][0] if (view := self.found[at]) else missing for at in frames])


def _views_in_two_videos(left: _Sightings, right: _Sightings, offset_s: float | None) -> list[BoardView]:
    """Cameras that were started separately never expose together, so the right corners are interpolated in time.

    The board itself gives the offset. The videos' brightness cannot, since it hides other things from each camera.
    """
    left.search_evenly(MAX_PAIRS)
    sizes = [view[0] for view in left.found.values() if view]
    if not sizes or len(right.times_s) < MIN_PAIRS:
        return []
    times_s, corners = left.path()
    is_seen = np.isfinite(corners[:, 0, 0, 0])
    times_s, corners = times_s[is_seen], corners[is_seen]
    if offset_s is None and len(sizes) >= MIN_PAIRS:
        offset_s = _offset_s(times_s, corners, right)
        say(f"By the board's motion, the right video starts {offset_s:+.3f} s after the left.")
    right.search_around(wanted_s := times_s - (offset_s or 0))
    both = np.stack([corners, _between(*right.path(), wanted_s, corners)], axis=1).astype(np.float32)
    return [(size, pair) for size, pair in zip(sizes, both) if np.isfinite(pair).all()]


def _offset_s(times_s: np.ndarray, corners: np.ndarray, right: _Sightings) -> float:
    """Roughly from a few of the right frames, and then finely from those that the last answer points to."""

    def best(offsets_s: np.ndarray) -> float:
        path_s, path = right.path()
        width, height = right.board
        outer = [0, width - 1, width * (height - 1), width * height - 1]
        lefts, rights = corners[:, outer], path[:, outer]
        nearest_first = sorted(offsets_s, key=abs)
        return min(nearest_first, key=lambda one: _row_misfit(lefts, _between(path_s, rights, times_s - one, lefts)))

    period_s = max(float(np.median(np.diff(right.times_s))), 1e-3)
    right.search_evenly(np.clip(right.times_s[-1] / GLANCE_S, MAX_PAIRS, MAX_GLANCES))
    reach = round(SYNC_WINDOW_S / period_s)
    offset_s = best(np.arange(-reach, reach + 1) * period_s)
    for _ in range(ROUNDS):
        if not right.search_around(times_s - offset_s):
            break
        offset_s = best(offset_s + np.arange(-60, 61) * period_s / 20)
    return offset_s


def _between(path_s: np.ndarray, path: np.ndarray, times_s: np.ndarray, model: np.ndarray) -> np.ndarray:
    """The path's corners at these times, in the order of `model`'s. NaN beyond its ends."""
    after = np.searchsorted(path_s, times_s).clip(1, len(path_s) - 1)
    share = ((times_s - path_s[after - 1]) / np.maximum(path_s[after] - path_s[after - 1], 1e-9))[:, None, None, None]
    first, second = (_ordered_like(model, path[at]) for at in (after - 1, after))
    return np.where(np.abs(share - 0.5) < 0.501, first + share * (second - first), np.nan)


def _row_misfit(left: np.ndarray, right: np.ndarray) -> float:
    """At one moment, a corner's row in the right view follows smoothly from its three other coordinates."""
    is_seen = np.isfinite(right[:, 0, 0, 0])
    if is_seen.sum() < max(MIN_PAIRS, len(left) / 3):
        return np.inf
    *given, rows = np.concatenate([left[is_seen], right[is_seen]], axis=3).reshape(-1, 4).T
    x, y, right_x = (one / np.abs(one).max() for one in given)
    terms = np.polynomial.polynomial.polyvander3d(x, y, right_x, (3, 3, 3))
    terms = terms[:, np.indices((4, 4, 4)).sum(axis=0).ravel() <= 3]
    misfit = np.abs(terms @ np.linalg.lstsq(terms, rows)[0] - rows).sum()
    return float(misfit / (len(rows) - terms.shape[1]))
