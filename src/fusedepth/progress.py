"""The library never prints. It tells whoever listens: the command line's bar, or a Python caller's callback."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Progress:
    """A message to keep or, with `share`, the state of the task at hand."""

    text: str
    share: float | None = None
    """How much of the task is done, from 0 to 1."""
    is_warning: bool = False


Listener = Callable[[Progress], object]

_listener: ContextVar[Listener] = ContextVar("listener", default=lambda _: None)


@contextmanager
def reporting_to(listener: Listener | None) -> Iterator[None]:
    """With None, whoever listened before goes on listening."""
    token = _listener.set(listener or _listener.get())
    try:
        yield
    finally:
        _listener.reset(token)


def report(progress: Progress) -> None:
    _listener.get()(progress)


def say(message: str) -> None:
    report(Progress(message))


def warn(message: str) -> None:
    report(Progress(message, is_warning=True))


def say_some(messages: list[str], most: int = 20) -> None:
    for message in messages[:most]:
        warn(message)
    if len(messages) > most:
        warn(f"... and {len(messages) - most} more.")


def track[T](items: Iterable[T], description: str, total: int) -> Iterator[T]:
    for done, item in enumerate(items):
        report(Progress(description, done / max(total, done + 1)))
        yield item
    report(Progress(description, 1.0))


class ProgressBar:
    """A listener that prints messages to standard error and, in a terminal or a notebook, draws a bar."""

    def __init__(self) -> None:
        self._bar: Any = None

    def __call__(self, progress: Progress) -> None:
        from tqdm import tqdm  # plain text, so a notebook needs no widgets

        text = progress.text.encode(errors="replace").decode()  # a file's name need not be Unicode
        if progress.share is None:
            tqdm.write(text, sys.stderr)
            return
        if progress.share >= 1 or (self._bar is not None and progress.share < self._bar.n):
            self.close()
        if progress.share < 1 and (sys.stderr.isatty() or "ipykernel" in sys.modules):
            if self._bar is None:
                layout = "{bar:20} {percentage:3.0f}% {remaining} {desc}"
                self._bar = tqdm(total=1.0, initial=progress.share, bar_format=layout, leave=False, miniters=0)
            self._bar.set_description_str(text, refresh=False)
            self._bar.update(progress.share - self._bar.n)

    def close(self) -> None:
        """Takes away the bar of a task that was cut short."""
        if self._bar is not None:
            self._bar.close()
            self._bar = None
