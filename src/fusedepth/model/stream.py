"""What `model.stream` returns."""

from collections.abc import Generator
from contextlib import closing
from dataclasses import replace
from typing import TYPE_CHECKING, Self

from fusedepth.errors import UserError, in_model_words
from fusedepth.media.feed import Frame
from fusedepth.model.bag_frames import BagFrame
from fusedepth.model.estimate import Estimate
from fusedepth.model.sources import Frames
from fusedepth.parallel import parallel_map
from fusedepth.progress import Listener, reporting_to

if TYPE_CHECKING:
    from fusedepth.model.model import Input, Model


class Stream:
    """Estimates with their `time_s`. Leaving a `with` block, `close()` or dropping it frees the source."""

    def __init__(self, model: "Model", frames: Frames, allow: bool | None, progress: Listener | None) -> None:
        self._results, self._tally, self._progress = estimates(model, frames, allow), frames.tally, progress

    frames = property(lambda self: self._tally.frames, doc="How many estimates it has given.")
    dropped = property(lambda self: self._tally.dropped, doc="How many frames came and got none.")
    breaks = property(lambda self: self._tally.breaks, doc="How often the source was lost.")
    rate_hz = property(lambda self: self._tally.rate_hz, doc="Estimates a second, since the first.")

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Estimate:
        with in_model_words(), reporting_to(self._progress):
            return next(self._results)[2]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._results.close()

    def __str__(self) -> str:
        return str(self._tally)


def estimates(model: "Model", frames: Frames, allow: bool | None) -> "Generator[tuple[Frame, Input, Estimate]]":
    """Of stored frames, those that cannot be read are left out, and raise `UserError` once the rest are done."""

    def prepare(frame: Frame) -> "tuple[Frame, Input | str]":
        try:
            image = frame.load()
        except UserError as error:
            return frame, error.for_commands
        return frame, model.prepare(image, frame.choice if isinstance(frame, BagFrame) else frames.choice, allow)

    if model.switch and not frames.is_stored:
        model.switch.go_live()
    fault = None
    ready = parallel_map(prepare, frames.items, 1) if frames.is_stored else (prepare(one) for one in frames.items)
    with closing(frames.items), closing(ready):
        for frame, given in ready:
            if isinstance(given, str):
                fault = fault or given
                frames.tally.dropped += 1
                continue
            seen = replace(model.estimate_alone(given), time_s=frame.time_s)
            frames.tally.count_frame()
            yield frame, given, seen
    if fault:
        raise UserError(f"{fault} {frames.tally.dropped} frame(s) were left out.")
