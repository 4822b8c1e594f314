"""A stream's estimates as files, frame by frame."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from fractions import Fraction
from pathlib import Path

import numpy as np

from fusedepth.media.colours import depth_picture, span_of
from fusedepth.media.feed import Frame
from fusedepth.media.video_writer import video_writer
from fusedepth.model.estimate import Estimate
from fusedepth.prediction.jobs import Job
from fusedepth.prediction.writers import Writer

NOMINAL_RATE_HZ = Fraction(30)  # each frame has its own time


@contextmanager
def clip_writer(
    job: Job, writer: Writer, done: Callable[[list[Path]], None] = lambda _: None
) -> Iterator[Callable[[Frame, Estimate], None]]:
    """Yields `add(frame, seen)`, after which that frame is on the disk. `done` hears of each whole file."""
    video, span, count = job.video_path if "color" in writer.formats else None, writer.span, 0
    with ExitStack() as files:
        files.callback(lambda: done([path for path in (job.times_path, video) if path and path.exists()]))
        times = files.enter_context(job.times_path.open("w", buffering=1))
        add_picture = files.enter_context(video_writer(video, NOMINAL_RATE_HZ, is_live=True))
        times.write("frame,time_s,familiar\n")

        def add(frame: Frame, seen: Estimate) -> None:
            nonlocal span, count
            done(writer.without_color.write_whole(job.frames_folder / f"{count:06d}", seen))
            if video:
                if span is None and np.isfinite(seen.distance).any():  # one range throughout, or it would flicker
                    span = span_of(seen.distance)
                add_picture(depth_picture(seen.distance, span or span_of(seen.distance), seen.is_metric), frame.time_s)
            times.write(f"{count},{frame.time_s:.6f},{int(seen.is_familiar)}\n")
            count += 1

        yield add
