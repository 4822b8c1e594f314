"""What several of the public functions take."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TypedDict

from fusedepth.errors import UserError, in_python_words, python_words
from fusedepth.media.layout import Layout
from fusedepth.progress import Listener, reporting_to
from fusedepth.recordings.source import Source, source_from

PathLike = str | os.PathLike[str]
Paths = PathLike | Sequence[PathLike]


class FrameOptions(TypedDict, total=False):
    """Where a recording's views are. Each key is the option of that name."""

    right: PathLike | None
    layout: Layout | None
    topics: tuple[str, str] | None
    topic: str | None
    time_offset: float | None
    swap: bool
    one_camera: bool


class RecordingOptions(FrameOptions, total=False):
    """And which rig or camera took them, and how it moved."""

    list: PathLike | None
    calibration: Paths | None
    focal: float | None
    baseline: float | None
    mask: Paths | None
    resized: bool
    fisheye: bool | None
    poses: PathLike | None
    speed: PathLike | None
    height: float | None
    fov: float | None
    fps: float | None


def source_of(data: PathLike, options: FrameOptions) -> Source:
    return source_from({"data": data} | {key: value for key, value in options.items() if value is not None}, "options")


def paths_of(given: Paths | None, name: str) -> tuple[Path, ...]:
    several = () if given is None else given if isinstance(given, Iterable) and not isinstance(given, str) else (given,)
    try:
        return tuple(map(Path, several))
    except TypeError:
        raise UserError(f"{name} takes a path or a list of paths.") from None


@contextmanager
def public_call(progress: Listener | None) -> Iterator[None]:
    """Within this, the caller's listener hears the progress, and messages name keywords instead of options."""
    listener: Listener | None = progress and (lambda event: progress(replace(event, text=python_words(event.text))))
    with in_python_words(), reporting_to(listener):
        yield
