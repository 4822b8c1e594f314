"""What `fusedepth.load` returns."""

import math
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, closing, nullcontext
from dataclasses import dataclass
from functools import partial
from operator import attrgetter
from typing import Any, TypedDict, Unpack, overload

import numpy as np

from fusedepth.errors import UserError, in_model_words
from fusedepth.geometry.camera import Camera, Size
from fusedepth.geometry.view import Lens, View
from fusedepth.media.exif import NO_EXIF, Exif
from fusedepth.media.images import eight_bit, frame_size
from fusedepth.model.camera_info import Choice
from fusedepth.model.estimate import Estimate, map_in_frame, require_metres
from fusedepth.model.frames import ImageLike, Images, images_of, read_frame
from fusedepth.model.info import ModelInfo
from fusedepth.model.openvino_switch import Switch
from fusedepth.model.pipeline import predict_stream
from fusedepth.model.routes import CameraChoice, Route
from fusedepth.model.routing import route_for
from fusedepth.model.sources import Source, frames_of
from fusedepth.model.stream import Stream
from fusedepth.progress import Listener

Outputs = dict[str, np.ndarray]
"""A runtime's maps for one image, by name, as the camera of `Input.view` sees them.

Every runtime gives "q". A model that has them adds "uncertainty", and "familiar" as one boolean.
"""


class Keywords(TypedDict, total=False):
    """An image of the training camera's size is that camera's, unless its EXIF names another lens."""

    camera: Camera | Lens | None
    focal_px: float | None
    resized: bool
    """The image is the whole frame of the training camera, or of `camera`, at another size."""
    rectified: bool
    """A raw camera's frame has been rectified since."""
    allow_unfamiliar: bool
    """Give depth even for a frame unlike the training footage. By default, as given to `load`."""


def _split(options: Keywords) -> tuple[CameraChoice, bool | None]:
    camera: dict[str, Any] = dict(options)
    allow_unfamiliar = camera.pop("allow_unfamiliar", None)
    return CameraChoice(**camera), allow_unfamiliar


@dataclass(frozen=True)
class Input:
    image: np.ndarray  # (H, W, 3) uint8, upright
    route: Route
    view: View  # from the image to the pixels
    pixels: np.ndarray  # what the runtime takes
    allow_unfamiliar: bool


class Model(ABC):
    """A trained model. `prepare` and `estimate_from` may run on other threads, around batches of `run`."""

    batch_size = 1
    allow_unfamiliar = False
    switch: Switch | None = None

    def __init__(self, info: ModelInfo, post_process: bool) -> None:
        self.info, self.post_process = info, post_process

    @overload
    def estimate(self, image: Images, **options: Unpack[Keywords]) -> list[Estimate]: ...
    @overload
    def estimate(self, image: ImageLike, **options: Unpack[Keywords]) -> Estimate: ...
    def estimate(self, image: Any, **options: Unpack[Keywords]) -> Any:
        """The depth with its camera, points and picture. A list of images or a 4-D batch gives a list."""
        return self._each(image, options, lambda seen: seen)

    @overload
    def predict(self, image: Images, **options: Unpack[Keywords]) -> list[np.ndarray]: ...
    @overload
    def predict(self, image: ImageLike, **options: Unpack[Keywords]) -> np.ndarray: ...
    def predict(self, image: Any, **options: Unpack[Keywords]) -> Any:
        """Depth in metres as float32 (H, W), the image's size. NaN where the model does not see.

        A list of images gives a list, and a 4-D batch gives (N, H, W).
        """
        self.require_metres()
        return self._maps(image, options, "depth_m")

    @overload
    def predict_disparity(self, image: Images, **options: Unpack[Keywords]) -> list[np.ndarray]: ...
    @overload
    def predict_disparity(self, image: ImageLike, **options: Unpack[Keywords]) -> np.ndarray: ...
    def predict_disparity(self, image: Any, **options: Unpack[Keywords]) -> Any:
        """As `predict`, but relative disparity: larger is nearer. It needs no calibration."""
        return self._maps(image, options, "relative_disparity")

    def stream(
        self,
        source: Source,
        *,
        topic: str | None = None,
        live: bool = False,
        timeout_s: float = math.inf,
        progress: Listener | None = None,
        **options: Unpack[Keywords],
    ) -> Stream:
        """An estimate for each frame of a video, a bag, a folder or an iterable; for a camera or a URL, the newest.

        `topic` names a bag's images. `live` takes an iterable for a camera that does not wait.
        A camera or a URL that is lost is tried again for `timeout_s`.
        """
        with in_model_words():
            choice, allow = _split(options)
            frames = frames_of(source, self, choice, topic=topic, live=live, timeout_s=timeout_s)
            return Stream(self, frames, allow, progress)

    def _maps(self, given: Any, options: Keywords, name: str) -> Any:
        maps = self._each(given, options, attrgetter(name))
        return np.array(maps, np.float32) if getattr(given, "ndim", None) == 4 else maps

    def _each(self, given: Any, options: Keywords, keep: Callable[[Estimate], Any]) -> Any:
        with in_model_words():
            (choice, allow), images = _split(options), images_of(given)
            if images is None:
                if self.switch and not (self.switch.is_live or isinstance(given, str | os.PathLike)):
                    self.switch.go_live()  # pixels that come alone may be a camera's
                return keep(self.estimate_for(given, choice, allow))
            return self._batched(images, lambda one: self.prepare(one, choice, allow), keep)

    def _batched(
        self, images: Sequence[ImageLike], prepare: Callable[[ImageLike], Input], keep: Callable[[Estimate], Any]
    ) -> list:
        kept: list = []
        stream = predict_stream(self, images, prepare, lambda *job: keep(job[2]))
        with closing(stream):
            for _, result in stream:
                if isinstance(result, UserError):
                    raise UserError(f"Image {len(kept)}: {result}")
                kept.append(result)
        return kept

    def require_metres(self) -> None:
        require_metres(self.info.is_metric)

    def require_uncertainty(self) -> None:
        if not self.info.has_uncertainty:
            raise UserError(
                "This model has no uncertainty, which is calibrated on footage held out of training. Train it again "
                "with a preset other than paper, on enough footage to hold some out or with --validation."
            )

    def estimate_for(self, image: ImageLike, choice: Choice, allow_unfamiliar: bool | None = None) -> Estimate:
        return self.estimate_alone(self.prepare(image, choice, allow_unfamiliar))

    def estimate_alone(self, given: Input) -> Estimate:
        return self.estimate_from(given, self.run([given])[0])

    def depth_for(self, image: ImageLike, choice: Choice) -> np.ndarray:
        """For every frame, familiar or not."""
        return self.estimate_for(image, choice, allow_unfamiliar=True).distance

    def route(self, size: Size, choice: CameraChoice, exif: Exif = NO_EXIF) -> Route:
        # With no calibration, the model has no focal length to set a photo's against.
        exif = exif if self.info.is_metric else NO_EXIF
        return route_for(size, choice, exif, tuple(self.info.cameras), self.info.max_zoom)

    def prepare(self, image: ImageLike, choice: Choice, allow_unfamiliar: bool | None = None) -> Input:
        frame, exif = read_frame(image)
        size = frame_size(frame)
        route = self.route(size, choice(size) if callable(choice) else choice, exif)
        frame = eight_bit(route.trained.left_view(frame) if route.is_joined else frame, route.trained.white_level)
        view = self.view_for(route)
        allow = self.allow_unfamiliar if allow_unfamiliar is None else allow_unfamiliar
        return Input(frame, route, view, self.pixels_for(frame, view), allow)

    def estimate_from(self, given: Input, outputs: Outputs) -> Estimate:
        depth, is_familiar = given.view.depth_m_from_q(outputs["q"]), bool(outputs.get("familiar", True))
        if not (is_familiar or given.allow_unfamiliar):
            depth.fill(np.nan)
        bound = partial(map_in_frame, given.view, outputs["uncertainty"]) if "uncertainty" in outputs else None
        return Estimate(given.image, given.route.view.lens, self.info.is_metric, depth, is_familiar, bound)

    def lanes(self) -> AbstractContextManager[int]:
        """Within this, the number of threads that may call `run` at once."""
        return nullcontext(1)

    def view_for(self, route: Route) -> View:
        """From the image to the camera whose frames the runtime takes."""
        return route.view

    def pixels_for(self, frame: np.ndarray, view: View) -> np.ndarray:
        return view.resample(frame)

    @abstractmethod
    def run(self, inputs: list[Input]) -> list[Outputs]:
        """For inputs whose pixels have one shape."""
