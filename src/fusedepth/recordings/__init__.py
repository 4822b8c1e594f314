"""Recognising a recording by its layout."""

import os
from dataclasses import replace

from fusedepth.calibration import CalibrationFinder
from fusedepth.errors import UserError
from fusedepth.files import children
from fusedepth.media.images import images_in, is_image
from fusedepth.media.video import is_video
from fusedepth.recordings import bags, folders, videos
from fusedepth.recordings.pairing import side_of
from fusedepth.recordings.recording import Recording, joined_recording
from fusedepth.recordings.shapes import guess_layout, pairs_in_one_folder, with_settled_pixels
from fusedepth.recordings.source import Source
from fusedepth.recordings.tracks import ImageTrack, StreamTrack


def open_recordings(source: Source) -> list[Recording]:
    """What `source` points at, as one recording for each rig. No frames are kept in memory."""
    for path in filter(None, (source.data, source.right)):
        if not path.exists():
            raise UserError(f"{path}: no such file or folder.")
    stated = source.focal is not None and source.baseline is not None
    finder = CalibrationFinder(source.calibration, source.data, search=not stated)
    return [_completed(recording, source, finder) for recording in _recognise(source, finder)]


def _completed(recording: Recording, source: Source, finder: CalibrationFinder) -> Recording:
    if not recording.pairs:
        raise UserError(f"{recording.name}: no left and right frames were taken at the same time.")
    _refuse_unused_options(source, recording)
    if source.calibration or not recording.calibration:
        recording = replace(recording, calibration=tuple(finder.for_frame(recording.files[0], recording.files[-1])))
    if recording.right is None:
        recording = replace(recording, layout=source.layout or guess_layout(recording))
    return replace(with_settled_pixels(recording), swapped=source.swap)


def _refuse_unused_options(source: Source, recording: Recording) -> None:
    is_listed = isinstance(recording.left, ImageTrack) and source.right is None and source.data.is_dir()
    applies = {
        "list": is_listed,
        "layout": recording.right is None,
        "topics": isinstance(recording.left, bags.BagTrack),
        "time_offset": isinstance(recording.right, StreamTrack),
    }
    for name, is_used in applies.items():
        if getattr(source, name) is not None and not is_used:
            raise UserError(f"{source.data}: --{name.replace('_', '-')} does not apply to this kind of recording.")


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
        return [joined_recording(data, ImageTrack([data]), 1, folders.sequence_name(data))]
    if source.list or data.is_file():
        listed = folders.pairs_in_list(source.list or data, data if source.list else data.parent)
        return folders.recordings_of(source.list or data, listed, finder, numbered=False)
    if not source.layout and (pairs := folders.once_each(list(folders.pairs_under(data)))):
        return folders.recordings_of(data, pairs, finder, numbered=True)

    entries = {os.path.realpath(path): path for path in children(data)}.values()  # links count once
    clips = [path for path in entries if is_video(path)]
    sides = {side_of(clip): clip for clip in clips}
    if len(clips) == 2 and sides.keys() == {"left", "right"}:
        return [videos.two_videos(sides["left"], sides["right"], source.time_offset)]
    if clips:
        return [videos.one_video(clip) for clip in clips]
    if images := images_in(data):
        if not source.layout and (pairs := pairs_in_one_folder(images)):
            return folders.recordings_of(data, pairs, finder, numbered=True)
        return [joined_recording(data, ImageTrack(images), len(images), folders.sequence_name(images[0]))]
    if found := [path for path in entries if bags.is_bag(path)]:
        return [_recognise(source.model_copy(update={"data": bag}), finder)[0] for bag in found]
    raise UserError(
        f"{data}: found no stereo footage. Give the left frames' folder with --right, a folder that holds "
        "left/ and right/, a video, a bag or a list file."
    )
