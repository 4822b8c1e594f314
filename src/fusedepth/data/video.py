"""Reading video files."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer

from fusedepth.data.images import check_size
from fusedepth.errors import UserError

VIDEO_SUFFIXES = {f".{name}" for name in "avi m2ts m4v mkv mov mp4 mpeg mpg mts ts webm wmv".split()}


def is_video(path: Path) -> bool:
    return path.suffix.lower() in VIDEO_SUFFIXES


@contextmanager
def open_video(path: Path) -> Iterator[tuple[InputContainer, av.VideoStream]]:
    try:
        with av.open(str(path.absolute())) as container:
            if not container.streams.video:
                raise UserError(f"{path}: has no video stream.")
            stream = container.streams.video[0]
            check_size(stream.codec_context.width, stream.codec_context.height, path)
            stream.codec_context.thread_type = "AUTO"
            yield container, stream
    except av.FFmpegError as error:
        raise UserError(f"{path}: cannot be read as video: {error.strerror}.") from None


def rgb_from_frame(frame: av.VideoFrame) -> np.ndarray:
    """(H, W, 3) uint8, turned upright as a player would."""
    return np.ascontiguousarray(np.rot90(frame.to_ndarray(format="rgb24"), round(frame.rotation / 90)))


def decode_frames(container: InputContainer, stream: av.VideoStream) -> Iterator[tuple[int, av.VideoFrame]]:
    """Counted frames. One that cannot be decoded is counted but left out, so the rest keep their numbers."""
    count = 0
    for packet in container.demux(stream):
        try:
            frames = stream.decode(packet)
        except av.InvalidDataError:
            count += 1
            continue
        yield from enumerate(frames, count)
        count += len(frames)
