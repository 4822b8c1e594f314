"""A source that does not wait, read on a thread of its own so that only its newest frame is kept."""

import time
from collections import deque
from collections.abc import Callable, Generator
from dataclasses import dataclass
from threading import Condition, Event, Thread
from typing import Any

from fusedepth.errors import UserError
from fusedepth.progress import Progress, report

RETRY_S = 1.0
POLL_S = 0.2  # on Windows, Ctrl-C does not end a wait


@dataclass(frozen=True)
class Frame:
    load: Callable[[], Any]
    """Gives the image. A frame that is dropped is never converted."""
    time_s: float

    @staticmethod
    def of(image: Any, time_s: float) -> "Frame":
        return Frame(lambda: image, time_s)


@dataclass
class Tally:
    frames: int = 0
    dropped: int = 0
    breaks: int = 0
    first_s: float = 0.0
    last_s: float = 0.0

    def count_frame(self) -> None:
        self.last_s = time.monotonic()
        self.first_s = self.first_s if self.frames else self.last_s
        self.frames += 1

    @property
    def rate_hz(self) -> float:
        return (self.frames - 1) / (self.last_s - self.first_s) if self.last_s > self.first_s else 0.0

    def __str__(self) -> str:
        breaks = f", {self.breaks} break(s)" * bool(self.breaks)
        return f"{self.frames} frames at {self.rate_hz:.1f} a second, {self.dropped} dropped{breaks}"


class Break(Exception):
    """The source is lost, and may come back. The message is the cause."""


class Feed:
    def __init__(self, name: str, read: Callable[["Feed"], None], tally: Tally, timeout_s: float) -> None:
        """`read` connects and offers frames. It returns at the source's end or once `stopped`, or raises `Break`."""
        self.name, self._read, self._tally, self._timeout_s = name, read, tally, timeout_s
        self.stopped, self._change = Event(), Condition()
        self._frame: Frame | None = None
        self._news: deque[Progress] = deque()
        self._error: BaseException | None = None
        self._has_begun, self._broke_s = False, 0.0
        self._epoch_s = time.time() - time.monotonic()

    def now_s(self) -> float:
        """Unix time, but it does not jump when the clock is set."""
        return self._epoch_s + time.monotonic()

    def offer(self, frame: Frame, waits: bool = False) -> None:
        """Takes the place of a frame that nobody has fetched, unless it `waits`."""
        with self._change:
            self._change.wait_for(lambda: not (waits and self._frame) or self.stopped.is_set())
            if self._broke_s:
                self._news.append(Progress(f"{self.name}: back after {self.now_s() - self._broke_s:.0f} s."))
            self.drop(self._frame is not None)
            self._frame, self._has_begun, self._broke_s = frame, True, 0.0
            self._change.notify_all()

    def drop(self, count: int) -> None:
        with self._change:
            self._tally.dropped += count

    def frames(self, seconds: float) -> Generator[Frame]:
        """Until the source ends, or `seconds` after its first frame."""
        thread = Thread(target=self._keep_reading, name=self.name, daemon=True)
        thread.start()
        end_s = None
        try:
            while end_s is None or self.now_s() < end_s:
                with self._change:
                    self._change.wait_for(lambda: self._frame or self.stopped.is_set(), POLL_S)
                    frame, self._frame, is_over = self._frame, None, self.stopped.is_set()
                    self._change.notify_all()
                while self._news:
                    report(self._news.popleft())
                if frame:
                    end_s = end_s or self.now_s() + seconds
                    yield frame
                elif self._error:
                    raise self._error
                elif is_over:
                    return
        finally:
            self._stop()
            thread.join(RETRY_S)  # long enough to free a camera; a silent connection ends by itself

    def _stop(self) -> None:
        with self._change:
            self.stopped.set()
            self._change.notify_all()

    def _keep_reading(self) -> None:
        try:
            while not self.stopped.is_set():
                try:
                    return self._read(self)
                except Break as cause:
                    if not self.stopped.is_set():
                        self._note_break(str(cause))
                self.stopped.wait(RETRY_S)
        except BaseException as error:
            self._error = error
        finally:
            self._stop()

    def _note_break(self, cause: str) -> None:
        if not self._has_begun:
            raise UserError(f"{self.name}: cannot be opened: {cause}. Check that it is on, and named rightly.")
        with self._change:
            self.drop(self._frame is not None)
            self._frame = None  # it would be stale by the time that it is fetched
        if not self._broke_s:
            self._broke_s = self.now_s()
            self._tally.breaks += 1
            self._news.append(Progress(f"{self.name}: lost: {cause}. Reconnecting.", is_warning=True))
        if self.now_s() - self._broke_s >= self._timeout_s:
            raise UserError(f"{self.name}: lost, and not back within {self._timeout_s:g} s: {cause}.")
