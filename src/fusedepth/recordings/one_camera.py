"""One camera's recordings: footage that has no other, or the left view of a stereo set."""

from dataclasses import replace
from itertools import groupby

import numpy as np

from fusedepth.calibration import read_calibration
from fusedepth.calibration.formats import FrameFacts
from fusedepth.errors import UserError
from fusedepth.media.images import frame_size
from fusedepth.recordings.folders import sequence_name
from fusedepth.recordings.recording import Pair, Recording, pairs_from
from fusedepth.recordings.times import frame_numbers, stated_times_s
from fusedepth.recordings.tracks import HalfTrack, ImageTrack, StreamTrack, Track


def one_camera_recordings(recording: Recording, fps: float | None) -> list[Recording]:
    """With their times. Each folder of frames has a clock of its own, so each is a recording."""
    layout, is_second = recording.layout, not recording.is_one_camera and _left_is_second(recording)
    track = recording.right if recording.right and is_second else recording.left
    if not recording.is_one_camera:
        notes = (*getattr(track, "damage", ()), "Only the left view is used.")
        views = recording.view_names
        recording = replace(recording, right=None, layout=None, swapped=is_second, notes=notes, rig_views=views)

    def timed(name: str, whole: Track, times_s: np.ndarray, sequence: str, is_timed: bool = True) -> Recording:
        frames = HalfTrack(whole, layout, is_second) if layout else whole
        pairs: tuple[Pair, ...] = pairs_from(enumerate(range(len(times_s))), sequence)
        return replace(recording, name=name, left=frames, pairs=pairs, times_s=times_s, is_timed=is_timed)

    if isinstance(track, StreamTrack):
        times_s = track.times_s if fps is None and track.is_timed else np.arange(len(track.times_s)) / (fps or 1)
        clip = timed(recording.name, track, times_s, recording.pairs[0].sequence, track.is_timed or fps is not None)
        return [replace(clip, skipped=())]

    folders = [list(files) for _, files in groupby(track.files, lambda file: file.parent)]
    parts = []
    for files in folders:
        name, sequence = recording.name if len(folders) == 1 else str(files[0].parent), sequence_name(files[0])
        if fps is None and (stated_s := stated_times_s(files)) is not None:
            order = np.argsort(stated_s)
            parts.append(timed(name, ImageTrack(files[at] for at in order), stated_s[order], sequence))
        else:
            parts.append(timed(name, ImageTrack(files), frame_numbers(files) / (fps or 1), sequence, fps is not None))
    return [parts[0], *(replace(part, skipped=()) for part in parts[1:])]


def _left_is_second(recording: Recording) -> bool:
    """By --swap, and by a calibration that tells which side its numbered cameras are on."""
    sample = recording.sample(1) if recording.calibration else []
    if not sample:
        return recording.swapped
    try:
        facts = FrameFacts(frame_size(sample[0][0]), recording.view_names)
        calibration = read_calibration(list(recording.calibration), facts)
    except UserError:
        return recording.swapped  # it may describe just the left camera; inspection names any fault
    return recording.swapped != recording.is_reversed_by(calibration)
