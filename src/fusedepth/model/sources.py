"""Whatever a stream may come from, as frames."""

import math
import os
import time
from collections.abc import Generator, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fusedepth.errors import UserError
from fusedepth.geometry.camera import Size
from fusedepth.media.addresses import Address, address_of
from fusedepth.media.feed import Feed, Frame, Tally
from fusedepth.media.images import images_in
from fusedepth.media.live import read_camera, read_iterable, read_url
from fusedepth.media.video import is_video
from fusedepth.model.bag_frames import BagCamera, storage_of
from fusedepth.model.camera_info import Choice
from fusedepth.recordings.tracks import VideoTrack

if TYPE_CHECKING:
    from fusedepth.model.model import Model

type Source = str | os.PathLike[str] | Iterable[Any]


@dataclass(frozen=True)
class Frames:
    items: Generator[Frame]
    choice: Choice
    is_stored: bool = False
    """They may be read ahead, and a damaged one may be passed over."""
    tally: Tally = field(default_factory=Tally)


def frames_of(
    source: Source, model: "Model", choice: Choice, *, topic: str | None, live: bool, timeout_s: float
) -> Frames:
    address = address_of(source)
    path = Path(source) if isinstance(source, str | os.PathLike) and not address else None
    if path and not path.exists():
        raise UserError(f"{path}: no such file or folder.")
    if topic is not None and not (path and storage_of(path)):
        raise UserError("--topic applies only to a bag.")
    if not (isinstance(timeout_s, Real) and timeout_s >= 0):
        raise UserError("timeout_s must be a number of seconds.")
    if address:
        return live_frames(address, model, choice, timeout_s)
    if path and live:
        raise UserError(f"{path}: live=True applies only to an iterable of frames.")
    if path:
        return _stored_frames(path, model, choice, topic)
    if not isinstance(source, Iterable) or getattr(source, "ndim", 4) != 4:
        raise UserError("A stream's source must be a path, a URL, camera:N or an iterable of frames, not one image.")
    if live:
        tally = Tally()
        return Frames(Feed("frames", partial(read_iterable, source), tally, 0).frames(math.inf), choice, tally=tally)
    return Frames(_stamped(source), choice)


def live_frames(
    address: Address, model: "Model", choice: Choice, timeout_s: float = math.inf, seconds: float = math.inf
) -> Frames:
    if address.url:
        read = partial(read_url, address.url)
    else:
        read = partial(read_camera, address.index, address.size or _expected_size(model, choice))
    tally = Tally()
    return Frames(Feed(address.name, read, tally, timeout_s).frames(seconds), choice, tally=tally)


def _expected_size(model: "Model", choice: Choice) -> Size:
    if not callable(choice) and choice.lens:
        return choice.lens.camera.size
    trained = model.info.cameras[0]
    width, height = trained.view.lens.camera.size
    return width * (1 + (trained.layout == "side-by-side")), height * (1 + (trained.layout == "top-bottom"))


def _stored_frames(path: Path, model: "Model", choice: Choice, topic: str | None) -> Frames:
    if storage_of(path):
        return Frames(BagCamera(path, topic).frames(choice, model.info.lenses), choice, True)
    if is_video(path):
        return Frames(_video_frames(fitting_video(VideoTrack(path), model, choice)), choice, True)
    if images := images_in(path):
        return Frames(_stamped(images), choice, True)
    raise UserError(f"{path}: is not a video, a bag or a folder of images.")


def _stamped(images: Iterable[Any]) -> Generator[Frame]:
    return (Frame.of(image, time.time()) for image in images)


def _video_frames(video: VideoTrack) -> Generator[Frame]:
    yield from map(Frame, video.read(range(len(video.times_s))), video.times_s.tolist())
    if video.damage:
        raise UserError(video.damage[0])


def fitting_video(video: VideoTrack, model: "Model", choice: Choice) -> VideoTrack:
    """Stretched to square pixels, or as stored if the camera was calibrated so."""
    if video.pixel_aspect != 1:
        is_calibrated = callable(choice) or choice.lens
        for way in (video.as_stored(), video) if is_calibrated else (video, video.as_stored()):
            with suppress(UserError):
                model.prepare(next(way.read([0]))(), choice)
                return way
    return video
