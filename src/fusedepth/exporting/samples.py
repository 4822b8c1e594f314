"""The frames that `--int8` calibrates on."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from fusedepth.errors import UserError
from fusedepth.files import files_under
from fusedepth.geometry.camera import Size, same_aspect, size_text
from fusedepth.geometry.view import resize
from fusedepth.media.images import CHECK_PICTURE, decode_image, eight_bit, frame_size, is_image
from fusedepth.media.video import is_video
from fusedepth.model.bag_frames import image_counts, likely_cameras, storage_of
from fusedepth.model.routes import TrainedCamera
from fusedepth.recordings.bags import BagTrack
from fusedepth.recordings.tracks import VideoTrack

MAX_FRAMES = 64


def sample_frames(sources: Sequence[Path], camera: TrainedCamera, size: Size) -> Iterator[np.ndarray]:
    """(H, W, 3) uint8 frames of `size`, spread over images, videos, bags and folders. Other shapes are left out."""
    for source in sources:
        if not source.exists():
            raise UserError(f"{source}: no such file or folder. --int8 takes images, a video or a bag from the camera.")
    found = (file for source in sources for file in ([source] if storage_of(source) else files_under(source)))
    usable = [file for file in found if is_image(file) or is_video(file) or storage_of(file)]
    files = _spread([file for file in usable if file.name != CHECK_PICTURE], MAX_FRAMES)
    count = 0
    for file in files:
        for load in _loaders(file, MAX_FRAMES // len(files)):
            frame = load()
            if camera.layout and not same_aspect(frame_size(frame), size):
                frame = camera.left_view(frame)
            if same_aspect(frame_size(frame), size):
                count += 1
                yield resize(eight_bit(frame, camera.white_level), size)
    if not count:
        raise UserError(
            f"{', '.join(map(str, sources))}: has no frames shaped like the graph's {size_text(size)} ones. "
            "Give --int8 some from its camera."
        )


def _loaders(file: Path, most: int) -> Iterator[Callable[[], np.ndarray]]:
    if is_image(file):
        yield partial(decode_image, file)
    elif is_video(file):
        video = VideoTrack(file)
        yield from video.read(_spread(range(len(video.times_s)), most))
    else:
        counts = image_counts(file)
        for topic in (cameras := likely_cameras(list(counts))):
            yield from BagTrack(file, topic).read(_spread(range(counts[topic]), max(most // len(cameras), 1)))


def _spread[T](items: Sequence[T], most: int) -> list[T]:
    count = min(most, len(items))
    return [items[index * len(items) // count] for index in range(count)]
