"""Writing a video whose frames come with their times."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np

TICK_S = Fraction(1, 120_000)  # divides the usual frame periods, NTSC's included
# Each second is written as it ends, and needs no index after it.
IN_FRAGMENTS = {"movflags": "empty_moov+default_base_moof", "frag_duration": "1000000", "flush_packets": "1"}


@contextmanager
def video_writer(
    path: Path | None, rate_hz: Fraction, is_live: bool = False
) -> Iterator[Callable[[np.ndarray, float], None]]:
    """Yields `add(rgb, time_s)`, which writes H.264. With no path, nothing is written.

    A live one plays up to where it was stopped, even by a kill.
    """
    if path is None:
        yield lambda *_: None
        return
    with av.open(str(path.absolute()), "w", "mp4", container_options=IN_FRAGMENTS if is_live else {}) as container:
        options = {"preset": "ultrafast", "crf": "20"} | ({"tune": "zerolatency"} if is_live else {})
        stream = container.add_stream("h264", rate_hz, options)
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
        if first_s is not None:
            container.mux(stream.encode())
