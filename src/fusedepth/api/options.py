"""What several of the public functions take."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import TypedDict

from fusedepth.errors import in_python_words, python_words
from fusedepth.media.layout import Layout
from fusedepth.progress import Listener, reporting_to
from fusedepth.recordings.source import Source, source_from

PathLike = str | os.PathLike[str]
Paths = PathLike | Sequence[PathLike]


class FrameOptions(TypedDict, total=False):
    """Where a recording's two views are. Each key is the option of that name."""

    right: PathLike | None
    layout: Layout | None
    topics: tuple[str, str] | None
    time_offset: float | None
    swap: bool


class RecordingOptions(FrameOptions, total=False):
    """And which rig took them."""

    list: PathLike | None
    calibration: Paths | None
    focal: float | None
    baseline: float | None
    mask: Paths | None
    resized: bool
    fisheye: bool | None


def source_of(data: PathLike, options: FrameOptions) -> Source:
    return source_from({"data": data} | {key: value for key, value in options.items() if value is not None}, "options")


@contextmanager
def public_call(progress: Listener | None) -> Iterator[None]:
    """Within this, the caller's listener hears the progress, and messages name keywords instead of options."""
    listener: Listener | None = progress and (lambda event: progress(replace(event, text=python_words(event.text))))
    with in_python_words(), reporting_to(listener):
        yield
