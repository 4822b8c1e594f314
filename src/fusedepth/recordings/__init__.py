"""Recognising a recording by its layout."""

import os
from collections.abc import Callable
from dataclasses import replace

from fusedepth.calibration import CalibrationFinder
from fusedepth.errors import UserError
from fusedepth.files import children
from fusedepth.media.images import images_in, is_image
from fusedepth.media.layout import Layout
from fusedepth.media.video import is_video
from fusedepth.recordings import bags, folders, videos
from fusedepth.recordings.logs import with_travels
from fusedepth.recordings.one_camera import one_camera_recordings
from fusedepth.recordings.options import refuse_clashing_options, refuse_unused_options
from fusedepth.recordings.recording import Recording, single_track
from fusedepth.recordings.shapes import guess_layout, pairs_in_one_folder, with_settled_pixels, with_shared_layouts
from fusedepth.recordings.source import Source
from fusedepth.recordings.tracks import ImageTrack

LayoutGuess = Callable[[Recording, Source], Layout | None]


def open_recordings(source: Source) -> list[Recording]:
    """What `source` points at, as one recording for each rig, or for each of one camera's clips.

    No frames are kept in memory.
    """
    recordings = open_frames(source, guess_layout, search=source.focal is None or source.baseline is None)
    clips = [one for one in recordings if one.is_one_camera]
    return [one for one in recordings if not one.is_one_camera] + (with_travels(clips, source) if clips else [])


def open_frames(source: Source, guess: LayoutGuess, search: bool) -> list[Recording]:
    """The recordings without their travels. `search` looks for a calibration beside them."""
    for path in filter(None, (source.data, source.right)):
        if not path.exists():
            raise UserError(f"{path}: no such file or folder.")
    refuse_clashing_options(source)
    finder = CalibrationFinder(source.calibration, source.data, search)
    # With one camera, the offset is that of the poses and speeds.
    found = _recognise(source.model_copy(update={"time_offset": 0.0}) if source.one_camera else source, finder)
    found = [_with_calibration(recording, source, finder) for recording in found]
    found = [one if one.right else replace(one, layout=source.layout or guess(one, source)) for one in found]
    return [part for recording in with_shared_layouts(found) for part in _completed(recording, source)]


def _with_calibration(recording: Recording, source: Source, finder: CalibrationFinder) -> Recording:
    if not recording.pairs:
        raise UserError(f"{recording.name}: no left and right frames were taken at the same time.")
    if recording.calibration and not source.calibration:
        return recording
    return replace(recording, calibration=tuple(finder.for_frame(recording.files[0], recording.files[-1])))


def _completed(recording: Recording, source: Source) -> list[Recording]:
    is_one_camera = source.one_camera or recording.is_one_camera
    refuse_unused_options(source, recording, is_one_camera)
    recording = replace(with_settled_pixels(recording), swapped=source.swap)
    return one_camera_recordings(recording, source.fps) if is_one_camera else [recording]


def _recognise(source: Source, finder: CalibrationFinder) -> list[Recording]:
    data, right = source.data, source.right
    if right is not None:
        if is_video(data) and is_video(right):
            return [videos.two_videos(data, right, source.time_offset)]
        if is_image(data) and is_image(right):
            pairs = [folders.FilePair(data, right)]
        elif data.is_dir() and right.is_dir():
            pairs = folders.once_each(folders.pairs_in_folders(data, right))
        else:
            raise UserError(f"{data} and {right} must be two folders, two videos or two images.")
        return folders.recordings_of(data, pairs, finder, numbered=False)

    if bags.is_bag(data):
        beside = finder.for_frame(data, data)
        recording = bags.bag_recording(source, beside)
        return [replace(recording, calibration=recording.calibration or tuple(beside))]
    if is_video(data):
        return [videos.one_video(data)]
    if is_image(data):
        return [single_track(data, ImageTrack([data]), 1, folders.sequence_name(data))]
    if source.list or data.is_file():
        listed = folders.pairs_in_list(source.list or data, data if source.list else data.parent)
        if not any(pair.right and pair.right.is_file() for pair in listed):
            return folders.recordings_of_frames(
                source.list or data, [pair.left for pair in listed if pair.left], finder
            )
        return folders.recordings_of(source.list or data, listed, finder, numbered=False)
    if not source.layout and (pairs := folders.once_each(list(folders.pairs_under(data)))):
        return folders.recordings_of(data, pairs, finder, numbered=True)

    entries = {os.path.realpath(path): path for path in children(data)}.values()  # links count once
    if clips := [path for path in entries if is_video(path)]:
        return videos.recordings_of(clips, source)
    if not source.layout and (images := images_in(data)) and (pairs := pairs_in_one_folder(images)):
        return folders.recordings_of(data, pairs, finder, numbered=True)
    frames = folders.frames_under(data)
    if len(frames) <= folders.STRAY_PICTURES and (found := [path for path in entries if bags.is_bag(path)]):
        return [_recognise(source.model_copy(update={"data": bag}), finder)[0] for bag in found]
    if frames:
        return folders.recordings_of_frames(data, frames, finder)
    raise UserError(
        f"{data}: found no footage. Give a video, a bag, a list file, a folder of frames, or a folder that holds "
        "left/ and right/."
    )
