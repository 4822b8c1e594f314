"""Reading video files."""

from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction
from itertools import dropwhile
from pathlib import Path

import av
import cv2
import numpy as np
from av.container import InputContainer
from av.sidedata.sidedata import SideDataContainer

from fusedepth.errors import UserError
from fusedepth.media.fields import FieldPairs
from fusedepth.media.images import check_size

BARE_SUFFIXES = "264 265 avc h264 h265 hevc mjpeg mjpg".split()  # a codec's stream, with no container
VIDEO_SUFFIXES = {f".{name}" for name in "avi m2ts m4v mkv mov mp4 mpeg mpg mts ts webm wmv".split() + BARE_SUFFIXES}
BARE_FORMATS = ("h264", "hevc", "mjpeg", "jpeg_pipe")
SQUARE_TOLERANCE = 0.01  # scalers record their rounding as a pixel's shape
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


def _packets(container: InputContainer, *streams: av.VideoStream) -> Iterator[av.Packet]:
    """A bare stream may have been cut anywhere, and has no picture before its first key frame."""
    is_bare = container.format.name in BARE_FORMATS
    return dropwhile(lambda packet: is_bare and not packet.is_keyframe, container.demux(*streams))


def frame_rate(stream: av.VideoStream) -> Fraction:
    """For a bare stream, FFmpeg's average is a default, and the codec has what the camera stated."""
    stated = stream.codec_context.framerate if stream.container.format.name in BARE_FORMATS else None
    rate = stated or stream.average_rate or Fraction(30)
    return Fraction(rate.numerator, rate.denominator)


def pixel_aspect(stream: av.VideoStream) -> float:
    """A stored pixel's width over its height."""
    aspect = float(stream.sample_aspect_ratio or 1)
    return aspect if abs(aspect - 1) > SQUARE_TOLERANCE else 1.0


def list_frames(container: InputContainer, stream: av.VideoStream) -> tuple[list[tuple[int | None, bool]], float]:
    """Without decoding: each frame's time stamp and whether it is a key frame; and the seconds cut off the file."""
    frames, end_s = [], 0.0
    fields = FieldPairs(stream)
    for packet in _packets(container):  # every stream, since the sound may outlast the picture
        if packet.size:
            stamp = max(packet.pts or 0, packet.dts or 0) + (packet.duration or 0)
            end_s = max(end_s, stamp * float(packet.time_base or 0))
            if packet.stream_index == stream.index and fields.starts_frame(packet) and not packet.is_discard:
                frames.append((packet.pts, packet.is_keyframe))
    lost_s = _stated_length_s(container, stream) - end_s
    return frames, lost_s if lost_s > DURATION_SLACK_S else 0.0


def _stated_length_s(container: InputContainer, stream: av.VideoStream) -> float:
    """0 where the file does not state it exactly."""
    if container.format.name == "avi":  # FFmpeg shortens its duration to what is there, but leaves its count of ticks
        return stream.frames * float(stream.time_base or 0) if stream.frames < AVI_UNKNOWN_LENGTH else 0.0
    return (container.duration or 0) / av.time_base if container.format.name.startswith(("matroska", "mov")) else 0.0


def rgb_from_frame(frame: av.VideoFrame, aspect: float = 1.0) -> np.ndarray:
    """(H, W, 3) uint8 as a player shows it: stretched by its stream's `pixel_aspect`, then turned or mirrored."""
    pixels = frame.to_ndarray(format="rgb24")
    if aspect != 1:
        size = 2 * max(1, round(frame.width * aspect / 2)), frame.height  # even, as it may hold two views
        check_size(*size, "The video, with square pixels")
        pixels = cv2.resize(pixels, size, interpolation=cv2.INTER_CUBIC if aspect > 1 else cv2.INTER_AREA)
    # `frame.side_data` would tie the frame into a cycle, which only the garbage collector frees.
    matrix = SideDataContainer(frame).get("DISPLAYMATRIX")  # type: ignore[call-arg]
    if matrix is not None:
        (a, b, _), (c, d, _), _ = np.frombuffer(bytes(matrix), np.int32).reshape(3, 3).tolist()
        if abs(b) > abs(a):  # (x, y) is shown at (ax + cy, bx + dy)
            pixels, a, d = pixels.swapaxes(0, 1), c, b
        pixels = pixels[:: -1 if d < 0 else 1, :: -1 if a < 0 else 1]
    return np.ascontiguousarray(pixels)


def decode_frames(container: InputContainer, stream: av.VideoStream) -> Iterator[tuple[int, av.VideoFrame]]:
    """Counted frames. One that cannot be decoded is counted but left out, so the rest keep their numbers."""
    count = 0
    for packet in _packets(container, stream):
        try:
            frames = stream.decode(packet)
        except av.InvalidDataError:
            count += 1
            continue
        yield from enumerate(frames, count)
        count += len(frames)
