"""TensorBoard's event files. Its own writer works on a thread, where a full disk would end in a traceback."""

import time
from pathlib import Path

import numpy as np
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

from fusedepth.errors import UserError
from fusedepth.media.images import encode_image

EVENTS_PATTERN = "events.out.tfevents.*.fusedepth"  # tells ours from other programs' in the same folder


class Board:
    def __init__(self, folder: Path, step: int) -> None:
        """Whatever an interrupted run logged after `step` is disowned."""
        self.path = folder / EVENTS_PATTERN.replace("*", str(time.time_ns()))
        self._append(Event(file_version="brain.Event:2"))
        self._append(Event(step=step + 1, session_log=SessionLog(status=SessionLog.START)))

    def add(self, step: int, scalars: dict[str, float], pictures: dict[str, np.ndarray]) -> None:
        values = [Summary.Value(tag=name, simple_value=value) for name, value in scalars.items()]
        for name, rgb in pictures.items():
            image = Summary.Image(height=len(rgb), width=rgb.shape[1], colorspace=3)
            image.encoded_image_string = encode_image(rgb, ".png")
            values.append(Summary.Value(tag=name, image=image))
        self._append(Event(step=step, summary=Summary(value=values)))

    def _append(self, event: Event) -> None:
        event.wall_time = time.time()
        try:
            self.path.parent.mkdir(exist_ok=True)
            with self.path.open("ab") as file:
                RecordWriter(file).write(event.SerializeToString())
        except OSError as error:
            raise UserError(f"{self.path}: could not be written: {error.strerror}.") from None
