"""Tracks: one camera's frames, wherever they are stored."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from copy import copy
from functools import partial
from pathlib import Path

import numpy as np

from fusedepth.errors import UserError
from fusedepth.files import absolute
from fusedepth.media.images import decode_image
from fusedepth.media.layout import Layout, split_frame
from fusedepth.media.video import (
    BARE_FORMATS,
    decode_frames,
    frame_rate,
    list_frames,
    open_video,
    pixel_aspect,
    rgb_from_frame,
)

Loader = Callable[[], np.ndarray]
"""Finishes reading one RGB frame, on any thread. Raises `UserError` if the frame is bad."""


class Track(ABC):
    files: tuple[Path, ...]

    @property
    def view_name(self) -> str:
        """What may tell which of a calibration's cameras this is."""
        return absolute(self.files[0]).as_posix()

    @abstractmethod
    def label(self, index: int) -> str: ...

    @abstractmethod
    def read(self, indices: Sequence[int]) -> Iterator[Loader]:
        """One loader for each of the ascending indices."""


class ImageTrack(Track):
    def __init__(self, files: Iterable[Path]) -> None:
        self.files = tuple(files)

    def label(self, index: int) -> str:
        return str(self.files[index])

    def read(self, indices: Sequence[int]) -> Iterator[Loader]:
        return (partial(decode_image, self.files[index]) for index in indices)


class HalfTrack(Track):
    """One view of frames that hold both."""

    def __init__(self, whole: Track, layout: Layout, is_second: bool) -> None:
        self.whole, self.layout, self.is_second = whole, layout, is_second
        self.files = whole.files

    def label(self, index: int) -> str:
        return self.whole.label(index)

    def read(self, indices: Sequence[int]) -> Iterator[Loader]:
        return (partial(self._half, load) for load in self.whole.read(indices))

    def _half(self, load: Loader) -> np.ndarray:
        return split_frame(load(), self.layout)[self.is_second]


class StreamTrack(Track):
    """Frames that are read in order, with seeks over long gaps."""

    times_s: np.ndarray
    is_timed = True
    """If not, `times_s` follow a rate that is only assumed."""

    @abstractmethod
    def seeking_pays(self, at: int, wanted: int) -> bool:
        """Whether starting again for frame `wanted` is quicker than reading on from frame `at`."""

    @abstractmethod
    def frames_from(self, index: int) -> Generator[tuple[int, Loader]]:
        """Numbered frames, starting at or before `index`."""

    def read(self, indices: Sequence[int]) -> Iterator[Loader]:
        done = 0
        while done < len(indices):
            first = done
            try:
                with closing(self.frames_from(indices[done])) as frames:
                    for index, loader in frames:
                        while done < len(indices) and indices[done] <= index:
                            yield loader if indices[done] == index else partial(self._fail, indices[done])
                            done += 1
                        if done == len(indices) or (done > first and self.seeking_pays(index, indices[done])):
                            break
            except UserError:
                pass  # a damaged stretch costs its own frames, and reading starts again behind it
            if done == first:
                yield partial(self._fail, indices[done])
                done += 1

    def _fail(self, index: int) -> np.ndarray:
        raise UserError(f"{self.label(index)}: cannot be decoded.")


class VideoTrack(StreamTrack):
    SEEK_COST = 12  # in frames decoded
    RUN_UP = 150  # transport streams land after the time asked for

    def __init__(self, path: Path) -> None:
        self.files = (path,)
        with open_video(path) as (container, stream):
            packets, lost_s = list_frames(container, stream)
            stamps = [stamp for stamp, _ in packets]
            # AVI and bare streams store no presentation times and MPEG only some, so frames can only be counted.
            self.is_counted = None in stamps or container.format.name in ("avi", "mpeg", *BARE_FORMATS)
            self.stamps = np.arange(len(stamps)) if self.is_counted else np.sort(np.array(stamps))
            tick = 1 / frame_rate(stream) if self.is_counted else stream.time_base
            self.is_timed = container.format.name not in BARE_FORMATS or bool(stream.codec_context.framerate)
            self.pixel_aspect = pixel_aspect(stream)
            self.run_up = self.RUN_UP if container.format.name == "mpegts" else 0
        if not stamps:
            raise UserError(f"{path}: holds no frames.")
        self.damage = (f"{path}: is cut short; its last {lost_s:.1f} s are missing.",) if lost_s else ()
        self.times_s = (self.stamps - self.stamps[0]) * float(tick or 1)
        keys = [stamp for stamp, is_key in packets if is_key and not self.is_counted]
        self.key_frames = np.unique([0, *np.searchsorted(self.stamps, np.array(keys))])

    def as_stored(self) -> "VideoTrack":
        """With its pixels left unstretched, for a camera that was calibrated on those."""
        track = copy(self)
        track.pixel_aspect = 1.0
        return track

    def key_frame_before(self, index: int) -> int:
        return int(self.key_frames[np.searchsorted(self.key_frames, max(index, 0), "right") - 1])

    def seeking_pays(self, at: int, wanted: int) -> bool:
        return self.key_frame_before(wanted - self.run_up) - at > self.SEEK_COST

    def label(self, index: int) -> str:
        return f"{self.files[0]}, frame {index}"

    def frames_from(self, index: int) -> Generator[tuple[int, Loader]]:
        with open_video(self.files[0]) as (container, stream):
            if self.seeking_pays(0, index):
                container.seek(int(self.stamps[self.key_frame_before(index - self.run_up)]), stream=stream)
            for count, frame in decode_frames(container, stream):
                at = count if self.is_counted else int(np.searchsorted(self.stamps, frame.pts or 0))
                yield at, partial(rgb_from_frame, frame, self.pixel_aspect)
