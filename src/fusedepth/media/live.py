"""Reading local cameras and URLs into a feed."""

import ssl
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from itertools import dropwhile
from typing import Any

import av
import cv2
from av.container import InputContainer

from fusedepth.errors import UserError
from fusedepth.geometry.camera import Size
from fusedepth.media.feed import Break, Feed, Frame
from fusedepth.media.images import check_size
from fusedepth.media.video import decode_frames, frame_rate, pixel_aspect, rgb_from_frame

OPEN_TIMEOUT_S, SILENCE_S = 15.0, 5.0
OPTIONS = {
    "rtsp_transport": "tcp",  # a lost UDP packet smears the picture until the next key frame
    "allowed_media_types": "video",
    "analyzeduration": "500000",  # microseconds
    "fpsprobesize": "0",
    "tls_verify": "1",  # or the password would go to whoever answers
}


def read_iterable(frames: Iterable[Any], feed: Feed) -> None:
    for image in frames:
        if feed.stopped.is_set():
            return
        feed.offer(Frame.of(image, feed.now_s()))


def read_camera(index: int, size: Size, feed: Feed) -> None:
    set_log_level = getattr(cv2.utils, "logging", cv2).setLogLevel  # NumPy 1 comes with an older OpenCV
    level = set_log_level(0)  # each backend would print its failure
    camera = cv2.VideoCapture(index)
    set_log_level(level)
    try:
        if not camera.isOpened():
            raise Break("there is no such camera, or it is in use or not permitted")
        # Uncompressed, USB 2 carries only a few large frames a second. A camera keeps what it cannot change.
        camera.set(cv2.CAP_PROP_FOURCC, cv2.VideoWriter.fourcc(*"MJPG"))
        camera.set(cv2.CAP_PROP_FRAME_WIDTH, size[0])
        camera.set(cv2.CAP_PROP_FRAME_HEIGHT, size[1])
        while not feed.stopped.is_set():
            is_read, bgr = camera.read()
            if not is_read:
                raise Break("it gives no frames")
            feed.offer(Frame(partial(cv2.cvtColor, bgr, cv2.COLOR_BGR2RGB), feed.now_s()))
    finally:
        camera.release()


def read_url(url: str, feed: Feed) -> None:
    trusted = ssl.get_default_verify_paths().cafile
    options = OPTIONS | ({"ca_file": trusted} if trusted else {})
    try:
        with av.open(url, options=options, timeout=(OPEN_TIMEOUT_S, SILENCE_S)) as container:
            if not container.streams.video:
                raise Break("it has no video")
            stream = container.streams.video[0]
            check_size(stream.codec_context.width, stream.codec_context.height, feed.name)
            if container.duration or (container.size or 0) > 0:
                return _read_recording(container, stream, feed)
            _read_live(container, stream, feed)
        cause = "the stream ended"
    except av.FFmpegError as error:
        cause = "no answer" if isinstance(error, av.ExitError) else error.strerror or "unreadable"
    raise Break(cause)  # out here, since FFmpeg's error holds the whole URL


def _read_recording(container: InputContainer, stream: av.VideoStream, feed: Feed) -> None:
    """A file behind a URL has an end, and can wait."""
    aspect, rate, first_s, given = pixel_aspect(stream), frame_rate(stream), None, 0
    with suppress(av.FFmpegError):
        for index, frame in decode_frames(container, stream):
            if feed.stopped.is_set():
                return
            time_s = float(index / rate) if frame.time is None else frame.time
            first_s = time_s if first_s is None else first_s
            feed.offer(Frame(partial(rgb_from_frame, frame, aspect), time_s - first_s), waits=True)
            given += 1
        if given:
            return
    raise UserError(f"{feed.name}: broke off after {given} frames. Download the file, and give its path.")


def _read_live(container: InputContainer, stream: av.VideoStream, feed: Feed) -> None:
    """Decodes on another thread, which skips to the newest key frame if it falls behind."""
    stream.codec_context.thread_type = "SLICE"  # threads that take a frame each hold that many back
    aspect = pixel_aspect(stream)

    def decode(packet: av.Packet, arrived_s: float) -> None:
        try:
            frames = stream.decode(packet)
        except av.FFmpegError:
            return feed.drop(1)
        for frame in frames:
            if frame.is_corrupt:
                feed.drop(1)
            else:
                feed.offer(Frame(partial(rgb_from_frame, frame, aspect), arrived_s))

    waiting: deque[Future] = deque()
    with ThreadPoolExecutor(1) as decoder:
        try:
            for packet in dropwhile(lambda packet: not packet.is_keyframe, _packets(container, stream, feed)):
                if packet.is_keyframe:
                    feed.drop(sum(job.cancel() for job in reversed(waiting)))
                    waiting.clear()
                waiting.append(decoder.submit(decode, packet, feed.now_s()))
                while waiting and waiting[0].done():
                    waiting.popleft().result()
        finally:
            decoder.shutdown(cancel_futures=True)


def _packets(container: InputContainer, stream: av.VideoStream, feed: Feed) -> Iterator[av.Packet]:
    for packet in container.demux(stream):
        if feed.stopped.is_set():
            return
        if packet.size:
            yield packet
