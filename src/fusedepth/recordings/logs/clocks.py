"""Putting a log on the frames' clock."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np

from fusedepth.errors import UserError
from fusedepth.media.video import open_video
from fusedepth.recordings.logs.log import Log
from fusedepth.recordings.recording import Recording
from fusedepth.recordings.times import EPOCH_S, seconds_of_date
from fusedepth.recordings.tracks import VideoTrack
from fusedepth.recordings.travel import Travel

HOUR_S, DAY_S = 3600, 86400
ZONES = sorted(range(-14, 15), key=abs)


def with_log(recordings: list[Recording], log: Log, offset_s: float) -> list[Recording]:
    """Each of the clips gains its part of the log."""
    counts = [len(one.pairs) for one in recordings]
    untimed = next((one for one in recordings if not one.is_timed), None)
    if untimed and (offset_s or (log.times_s is not None and len(log.times_s) != sum(counts))):
        raise UserError(f"{untimed.name}: its frames have no times to match with {log.name}. Give their --fps.")
    if log.times_s is not None and not untimed:
        shifts_s, notes = _alignment(recordings, log, log.times_s + offset_s, offset_s)
        return [
            _gaining(one, log, log.times_s + offset_s + shift_s, slice(None), notes)
            for one, shift_s in zip(recordings, shifts_s)
        ]
    if len(log.positions_m) != sum(counts):
        raise UserError(
            f"{log.name}: has {len(log.positions_m)} poses for {sum(counts)} frames. With no times, it needs one line "
            "for each frame; otherwise use TUM's form: time x y z qx qy qz qw."
        )
    notes = () if log.times_s is None else (f"The frames have no times, so each takes a line of {log.name} in turn.",)
    return [
        _gaining(one, log, one.times_s + offset_s, slice(end - count, end), notes)
        for one, count, end in zip(recordings, counts, np.cumsum(counts))
    ]


def _gaining(recording: Recording, log: Log, times_s: np.ndarray, part: slice, notes: tuple[str, ...]) -> Recording:
    positions_m = log.positions_m[part]
    known = np.flatnonzero(np.isfinite(positions_m).all(axis=1))
    kept = known[np.unique(times_s[known], return_index=True)[1]]
    if len(kept) < 2:
        raise UserError(f"{log.name}: needs values at two different times, at least.")
    rotations = None if log.rotations is None else log.rotations[part][kept]
    travel = Travel(log.name, times_s[kept], positions_m[kept], rotations)
    return replace(recording, travels=(*recording.travels, travel), notes=(*recording.notes, *log.notes, *notes))


def _alignment(
    recordings: list[Recording], log: Log, times_s: np.ndarray, offset_s: float
) -> tuple[np.ndarray, tuple[str, ...]]:
    """For each clip, the seconds to add to the log's times; and the rule, unless the two share a clock."""
    if len(times_s) < 2:
        raise UserError(f"{log.name}: needs values at two different times, at least.")
    firsts_s, lasts_s = (np.array([end(one.times_s) for one in recordings]) for end in (np.min, np.max))
    starts_s, is_dated = _starts_s(recordings, firsts_s, lasts_s)
    begin_s, end_s = starts_s.min(), (starts_s + lasts_s - firsts_s).max()
    has_dates = firsts_s.min() > EPOCH_S
    follow = "" if len(recordings) == 1 or is_dated else ", and the clips to follow each other with no gap"

    def rules() -> Iterator[tuple[float, float, str]]:
        """A shift onto the clips' common clock, the share of the shorter span that must overlap, and its words."""
        if has_dates or log.is_frames_clock or not is_dated:
            yield 0, 0, follow and f"is taken to count from the first frame{follow}"
        if log.is_frames_clock:
            return
        if is_dated and times_s.min() < EPOCH_S:
            yield begin_s, 0, "is taken to count from the first frame" * bool(has_dates or len(recordings) > 1)
        if is_dated:
            by = "is aligned by " + ("the frames' times" if has_dates else "the video's creation time")
            day_s = round((begin_s - times_s.min()) / DAY_S) * DAY_S * (times_s.min() < EPOCH_S)  # for times of day
            for hours in ZONES:
                zone = f", in a time zone {hours:+d} h from its own" * bool(hours)
                yield day_s + hours * HOUR_S, 0.5 * bool(hours), by + zone
        if not (has_dates and times_s.min() > EPOCH_S):
            words = f"shares no clock with the footage, so it is taken to start with the first frame{follow}"
            yield begin_s - times_s.min() + offset_s, 0, words

    for shift_s, least, words in rules():
        shared_s = min(end_s, times_s.max() + shift_s) - max(begin_s, times_s.min() + shift_s)
        if shared_s > least * min(end_s - begin_s, np.ptp(times_s)):
            notes = (f"{log.name} {words}; --time-offset moves it.",) if words else ()
            return shift_s + (firsts_s - starts_s), notes
    raise UserError(
        f"{log.name}: does not overlap the footage, and starts {times_s.min() - begin_s:+.3f} s from its first frame. "
        "Check that it is this footage's, or align them with --time-offset."
    )


def _starts_s(recordings: list[Recording], firsts_s: np.ndarray, lasts_s: np.ndarray) -> tuple[np.ndarray, bool]:
    """When each clip starts, on one clock; and whether that clock is the calendar's."""
    if firsts_s.min() > EPOCH_S or ((firsts_s[1:] > lasts_s[:-1]).all() and len(recordings) > 1):
        return firsts_s, bool(firsts_s.min() > EPOCH_S)
    created_s = list(map(_created_s, recordings))
    if None not in created_s and len(set(created_s)) == len(recordings):
        return np.array(created_s), True
    counts = np.array([len(one.pairs) for one in recordings])
    lengths_s = (lasts_s - firsts_s) * counts / np.maximum(counts - 1, 1)
    return firsts_s[0] + np.cumsum(lengths_s) - lengths_s, False


def _created_s(recording: Recording) -> float | None:
    """When a video's first frame was taken, if its file says."""
    if not isinstance(recording.stored, VideoTrack):
        return None
    with open_video(recording.files[0]) as (container, _), suppress(KeyError, ValueError):
        tags = container.metadata
        stated = tags.get("com.apple.quicktime.creationdate") or tags["creation_time"]
        created_s = seconds_of_date(stated.split(";")[0])  # FFmpeg joins a tag that is there twice
        # Android stamps the file as it closes it.
        created_s -= recording.times_s[-1] * ("com.android.version" in tags)
        return created_s if created_s > EPOCH_S else None
    return None
