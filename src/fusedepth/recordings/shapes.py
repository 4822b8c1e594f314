"""What only the frames can tell: whether and how each holds both views, and the shape of their pixels."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import get_args

import numpy as np

from fusedepth.calibration import read_calibration
from fusedepth.calibration.formats import FrameFacts
from fusedepth.errors import UserError
from fusedepth.geometry.camera import Size, size_text
from fusedepth.media.features import match_features
from fusedepth.media.images import frame_size
from fusedepth.media.layout import Layout, split_frame
from fusedepth.recordings.folders import FilePair, pair_files
from fusedepth.recordings.pairing import two_cameras
from fusedepth.recordings.recording import Frames, Recording, attempt, pairs_from
from fusedepth.recordings.tracks import ImageTrack, Track, VideoTrack

LAYOUTS: tuple[Layout, ...] = get_args(Layout)
ROW_SLACK = 0.1  # of the height; even raw cameras agree better


def _sample(recording: Recording) -> list[Frames]:
    return [pair for pair in map(attempt, recording.read(recording.spread(3))) if not isinstance(pair, str)]


def _likeness(pairs: Iterable[Frames]) -> int:
    """How many features match on about the same row."""
    rows = ((match_features(*pair)[..., 1], len(pair[0])) for pair in pairs)
    return sum(int((np.abs(np.diff(found)) < ROW_SLACK * height).sum()) for found, height in rows)


def guess_layout(recording: Recording) -> Layout:
    """The way of halving the frames under which the halves look most alike."""
    return max(LAYOUTS, key=lambda layout: _likeness(_sample(replace(recording, layout=layout))))


def pairs_in_one_folder(images: list[Path]) -> list[FilePair]:
    """By their names, unless each image's own halves are a pair: `take1_07` and `take2_07` may be two takes."""
    ways = [[FilePair(*images)] if len(images) == 2 else pair_files(*cameras) for cameras in two_cameras(images)]
    if not ways:
        return []
    samples = [_sample_of_files(pairs) for pairs in ways]
    likeness = [_likeness(sample) for sample in samples]
    best = int(np.argmax(likeness))
    halves = max(_likeness(split_frame(left, layout) for left, _ in samples[best]) for layout in LAYOUTS)
    return ways[best] if likeness[best] > 4 * halves else []


def _sample_of_files(pairs: list[FilePair]) -> list[Frames]:
    lefts, rights = zip(*((pair.left, pair.right) for pair in pairs if pair.left and pair.right))
    return _sample(Recording("", ImageTrack(lefts), ImageTrack(rights), pairs_from(enumerate(range(len(lefts))), "")))


def with_settled_pixels(recording: Recording) -> Recording:
    """Video is stretched to square pixels. But a calibration describes the stored ones, unless its size says not."""
    tracks = recording.left, recording.right
    if not any(isinstance(track, VideoTrack) and track.pixel_aspect != 1 for track in tracks):
        return recording
    sample = _sample(recording)
    if sample and (not recording.calibration or _is_calibrated_at(recording, frame_size(sample[0][0]))):
        note = f"The video's pixels are not square, so each view is stretched to {size_text(frame_size(sample[0][0]))}."
        return replace(recording, notes=(*recording.notes, note))
    return replace(recording, left=_as_stored(recording.left), right=recording.right and _as_stored(recording.right))


def _as_stored(track: Track) -> Track:
    return track.as_stored() if isinstance(track, VideoTrack) else track


def _is_calibrated_at(recording: Recording, size: Size) -> bool:
    try:
        calibration = read_calibration(list(recording.calibration), FrameFacts(size))
    except UserError:
        return False  # inspection names the fault
    return calibration.states_size and calibration.rectification.frame_size == size
