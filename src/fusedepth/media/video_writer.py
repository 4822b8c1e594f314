"""Writing a video with another one's timing."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np

from fusedepth.files import atomic
from fusedepth.media.video import frame_rate

TICK_S = Fraction(1, 120_000)  # divides the usual frame periods, NTSC's included


@contextmanager
def video_writer(path: Path | None, like: av.VideoStream) -> Iterator[Callable[[np.ndarray, float], None]]:
    """Yields `add(rgb, time_s)`, which writes H.264. With no path, nothing is written."""
    if path is None:
        yield lambda *_: None
        return
    with atomic(path) as scratch, av.open(str(scratch.absolute()), "w", format="mp4") as container:
        stream = container.add_stream("h264", frame_rate(like), {"preset": "ultrafast", "crf": "20"})
        stream.codec_context.time_base = stream.time_base = TICK_S
        first_s, last_tick = None, -1

        def add(picture: np.ndarray, time_s: float) -> None:
            nonlocal first_s, last_tick
            # Players need even sides.
            picture = cv2.copyMakeBorder(picture, 0, len(picture) % 2, 0, picture.shape[1] % 2, cv2.BORDER_REPLICATE)
            if first_s is None:
                first_s = time_s
                stream.codec_context.height, stream.codec_context.width = picture.shape[:2]
            frame = av.VideoFrame.from_ndarray(cv2.cvtColor(picture, cv2.COLOR_RGB2YUV_I420), format="yuv420p")
            last_tick = max(last_tick + 1, round((time_s - first_s) / TICK_S))
            frame.pts, frame.time_base = last_tick, TICK_S
            container.mux(stream.encode(frame))

        yield add
        container.mux(stream.encode())
