"""Reading video files."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer

from fusedepth.errors import UserError
from fusedepth.media.images import check_size

VIDEO_SUFFIXES = {f".{name}" for name in "avi m2ts m4v mkv mov mp4 mpeg mpg mts ts webm wmv".split()}
DURATION_SLACK_S = 1.0  # whole files overstate their length by less
AVI_UNKNOWN_LENGTH = 2**30  # what FFmpeg writes to a pipe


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


def list_frames(container: InputContainer, stream: av.VideoStream) -> tuple[list[tuple[int | None, bool]], float]:
    """Without decoding: each frame's time stamp and whether it is a key frame; and the seconds cut off the file."""
    frames, end_s = [], 0.0
    for packet in container.demux():  # every stream, since the sound may outlast the picture
        if packet.size:
            stamp = max(packet.pts or 0, packet.dts or 0) + (packet.duration or 0)
            end_s = max(end_s, stamp * float(packet.time_base or 0))
            if packet.stream_index == stream.index and not packet.is_discard:
                frames.append((packet.pts, packet.is_keyframe))
    lost_s = _stated_length_s(container, stream) - end_s
    return frames, lost_s if lost_s > DURATION_SLACK_S else 0.0


def _stated_length_s(container: InputContainer, stream: av.VideoStream) -> float:
    """0 where the file does not state it exactly."""
    if container.format.name == "avi":  # FFmpeg shortens its duration to what is there, but leaves its count of ticks
        return stream.frames * float(stream.time_base or 0) if stream.frames < AVI_UNKNOWN_LENGTH else 0.0
    return (container.duration or 0) / av.time_base if container.format.name.startswith(("matroska", "mov")) else 0.0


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
