"""What only the frames can tell: whether and how each holds both views, and the shape of their pixels."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import get_args

import numpy as np

from fusedepth.calibration import read_calibration, read_camera
from fusedepth.calibration.fitting import fitted_to_frames
from fusedepth.calibration.formats import Calibration, FrameFacts
from fusedepth.errors import UserError
from fusedepth.geometry.camera import Size, same_aspect, size_text
from fusedepth.media.features import match_features
from fusedepth.media.images import frame_size
from fusedepth.media.layout import Layout, split_frame, view_sizes
from fusedepth.recordings.folders import FilePair, pair_files
from fusedepth.recordings.likeness import STEREO_SHARE, stereo_share
from fusedepth.recordings.pairing import two_cameras
from fusedepth.recordings.recording import Frames, Recording, pairs_from
from fusedepth.recordings.source import Source
from fusedepth.recordings.tracks import ImageTrack, Track, VideoTrack

LAYOUTS: tuple[Layout, ...] = get_args(Layout)
ROW_SLACK = 0.1  # of the height; even raw cameras agree better


def _likeness(pairs: Iterable[Frames]) -> int:
    """How many features match on about the same row."""
    rows = ((match_features(left, right)[..., 1], len(left)) for left, right in pairs)
    return sum(int((np.abs(np.diff(found)) < ROW_SLACK * height).sum()) for found, height in rows)


def guess_layout(recording: Recording, source: Source) -> Layout | None:
    """How each frame holds both views. None if they are one camera's."""
    frames = [frame for (frame,) in recording.sample(5) if min(frame_size(frame)) > 1]
    is_rig_stated = source.baseline is not None or source.swap
    if not frames:
        return LAYOUTS[0] if is_rig_stated else None  # inspection names the fault
    shares = {
        layout: float(np.quantile([stereo_share(*split_frame(frame, layout)) for frame in frames], 0.75))
        for layout in LAYOUTS
    }
    likeliest = sorted(LAYOUTS, key=lambda layout: -shares[layout])
    if is_rig_stated:
        return likeliest[0]
    size = frame_size(frames[0])
    if _is_one_camera_at(recording, size):
        return None
    if shares[likeliest[0]] >= STEREO_SHARE:
        return likeliest[0]
    if _rig_fits(recording, size, source.resized):
        return None
    return next((one for one in likeliest if _rig_fits(recording, view_sizes(size)[one], source.resized)), None)


def with_shared_layouts(recordings: list[Recording]) -> list[Recording]:
    """A clip that is too dark to tell is stereo if half of the clips of its size are."""
    if len({one.layout for one in recordings}) < 2:
        return recordings
    sizes = [[frame_size(frames[0]) for frames in replace(one, layout=None).sample(1)] for one in recordings]
    shared = []
    for one, size in zip(recordings, sizes):
        alike = [other.layout for other, its in zip(recordings, sizes) if its == size]
        usual = next((layout for layout in LAYOUTS if 2 * alike.count(layout) >= len(alike)), None)
        shared.append(replace(one, layout=one.layout or usual))
    return shared


def _rig_at(recording: Recording, size: Size) -> Calibration | None:
    with suppress(UserError):  # inspection names any fault
        return read_calibration(list(recording.calibration), FrameFacts(size)) if recording.calibration else None
    return None


def _fits(calibration: Calibration, size: Size, resized: bool = False) -> bool:
    with suppress(UserError):
        fitted_to_frames(calibration, size, "", resized)
        return same_aspect(calibration.rectification.frame_size, size)
    return False


def _rig_fits(recording: Recording, size: Size, resized: bool) -> bool:
    rig = _rig_at(recording, size)
    return rig is not None and _fits(rig, size, resized)


def _is_one_camera_at(recording: Recording, size: Size) -> bool:
    """Whether the calibration is of one camera alone, whose frames have this size."""
    return not _rig_at(recording, size) and _is_calibrated_at(recording, size)


def pairs_in_one_folder(images: list[Path]) -> list[FilePair]:
    """By their names, unless each image's own halves are a pair: `take1_07` and `take2_07` may be two takes."""
    ways = [[FilePair(*images)] if len(images) == 2 else pair_files(*cameras) for cameras in two_cameras(images)]
    if not ways:
        return []
    samples = [_sample_of_files(pairs) for pairs in ways]
    likeness = [_likeness(sample) for sample in samples]
    best = int(np.argmax(likeness))
    halves = max(_likeness(split_frame(left, layout) for left, _ in samples[best]) for layout in LAYOUTS)
    return ways[best] if likeness[best] > 4 * max(halves, 2) else []


def _sample_of_files(pairs: list[FilePair]) -> list[Frames]:
    lefts, rights = zip(*((pair.left, pair.right) for pair in pairs if pair.left and pair.right))
    return Recording("", ImageTrack(lefts), ImageTrack(rights), pairs_from(enumerate(range(len(lefts))), "")).sample()


def with_settled_pixels(recording: Recording) -> Recording:
    """Video is stretched to square pixels. But a calibration describes the stored ones, unless its size says not."""
    tracks = recording.left, recording.right
    if not any(isinstance(track, VideoTrack) and track.pixel_aspect != 1 for track in tracks):
        return recording
    sample = recording.sample()
    if sample and (not recording.calibration or _is_calibrated_at(recording, frame_size(sample[0][0]))):
        note = f"The video's pixels are not square, so each view is stretched to {size_text(frame_size(sample[0][0]))}."
        return replace(recording, notes=(*recording.notes, note))
    return replace(recording, left=_as_stored(recording.left), right=recording.right and _as_stored(recording.right))


def _as_stored(track: Track) -> Track:
    return track.as_stored() if isinstance(track, VideoTrack) else track


def _is_calibrated_at(recording: Recording, size: Size) -> bool:
    if not recording.calibration:
        return False
    try:
        calibration = read_camera(list(recording.calibration), size)
    except UserError:
        return False  # inspection names the fault
    return calibration.states_size and calibration.rectification.frame_size == size
