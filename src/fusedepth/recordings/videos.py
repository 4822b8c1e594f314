"""Recordings in one video file, or in two that were started separately."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from fusedepth.errors import UserError
from fusedepth.parallel import parallel_map
from fusedepth.progress import say_some
from fusedepth.recordings.folders import sequence_name
from fusedepth.recordings.pairing import name_without_side, pair_by_name, pair_by_time, side_of
from fusedepth.recordings.recording import Recording, pairs_from, single_track
from fusedepth.recordings.source import Source
from fusedepth.recordings.tracks import Loader, VideoTrack

SYNC_WINDOW_S = 60.0
BANDS = 16


def one_video(path: Path) -> Recording:
    track = VideoTrack(path)
    return single_track(path, track, len(track.times_s), _sequence_of(path), track.damage)


def _sequence_of(video: Path) -> str:
    """Every rig has a left.mp4, so its folder names the footage."""
    return video.stem if name_without_side(video) else sequence_name(video)


def recordings_of(clips: list[Path], source: Source) -> list[Recording]:
    """A folder's clips: two cameras' if all are named as left or right and most pair up, or else one by one."""
    lefts, rights = ([clip for clip in clips if side_of(clip) == side] for side in ("left", "right"))
    matches = [(0, 0)] if len(clips) == 2 and lefts and rights else pair_by_name(lefts, rights)
    pairs = [(lefts[left], rights[right]) for left, right in matches]
    if source.layout or len(lefts + rights) < len(clips) or 4 * len(pairs) <= len(clips):
        return _readable([partial(one_video, clip) for clip in clips])
    paired = {clip for pair in pairs for clip in pair}
    say_some([f"Left out {clip}: the other camera has no such clip." for clip in clips if clip not in paired])
    return _readable([partial(two_videos, *pair, source.time_offset) for pair in pairs])


def _readable(openers: list[Callable[[], Recording]]) -> list[Recording]:
    """A camera that loses its power leaves a last clip that cannot be opened."""
    recordings, errors = [], []
    for opener in openers:
        try:
            recordings.append(opener())
        except UserError as error:
            errors.append(error)
    if len(errors) > len(recordings):
        raise errors[0]
    say_some([f"Left out {error}" for error in errors])
    return recordings


def two_videos(left_path: Path, right_path: Path, offset_s: float | None) -> Recording:
    left, right = VideoTrack(left_path), VideoTrack(right_path)
    how = "as given"
    if offset_s is None:
        estimate_s = estimate_offset_s(left, right)
        how = f"{'assumed, for lack of motion' if estimate_s is None else 'estimated'}; --time-offset overrides it"
        offset_s = estimate_s or 0.0
    matches = pair_by_time(left.times_s, right.times_s + offset_s, tolerance=0.5)
    if not matches:
        raise UserError(f"{left_path} and {right_path} do not overlap at an offset of {offset_s:g} s.")
    pairs = pairs_from(matches, _sequence_of(left_path))
    note = f"The right video starts {offset_s:+.3f} s after the left ({how})."
    return Recording(str(left_path), left, right, pairs, notes=(note, *left.damage, *right.damage))


def _changes(track: VideoTrack, period_s: float) -> np.ndarray:
    """(T, BANDS): how each band of rows brightens from tick to tick. Disparity hardly changes a row's mean."""
    times_s = track.times_s[track.times_s <= SYNC_WINDOW_S]
    loaders = track.read(range(len(times_s)))
    means = list(parallel_map(_band_means, loaders))
    times_s, bands = times_s[[one is not None for one in means]], np.array([one for one in means if one is not None])
    if not len(bands):
        raise UserError(f"{track.files[0]}: its first minute cannot be decoded.")
    ticks = np.arange(0, times_s[-1] + period_s / 2, period_s)
    changes = np.diff([np.interp(ticks, times_s, band) for band in bands.T], axis=1).T
    # A few violent frames, such as an exposure step, must not outvote the rest.
    return np.tanh(changes / (2 * np.abs(changes).mean() + 1e-9)) if changes.size else changes


def _band_means(load: Loader) -> np.ndarray | None:
    try:
        frame = load()
    except UserError:
        return None
    return np.array([np.mean(cv2.mean(band)[:3]) for band in np.array_split(frame, BANDS)])


def estimate_offset_s(left: VideoTrack, right: VideoTrack) -> float | None:
    """The left clock's time when the right video starts, or None if the videos do not tell."""
    if min(len(left.times_s), len(right.times_s)) < 8:
        return None
    period_s = float(np.median(np.diff(left.times_s)))
    a, b = _changes(left, period_s), _changes(right, period_s)
    least = max(4, min(len(a), len(b)) // 3)

    def agreement(lag: int) -> float:
        x, y = a[max(lag, 0) :], b[max(-lag, 0) :]
        x, y = x[: len(y)].ravel(), y[: len(x)].ravel()
        return float(x @ y / (np.linalg.norm(x) * np.linalg.norm(y) + 1e-9))

    lag = max(range(least - len(b), len(a) - least + 1), key=agreement, default=0)
    return lag * period_s if agreement(lag) > 0.3 else None
