"""What `fusedepth.load` returns."""

import os
from abc import ABC, abstractmethod
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from fusedepth.errors import UserError
from fusedepth.geometry.camera import Camera, Size
from fusedepth.geometry.view import Lens
from fusedepth.media.images import array_from_pillow, check_size, decode_image, eight_bit, rgb_from_array
from fusedepth.model.info import ModelInfo
from fusedepth.model.routes import CameraChoice, Route, route_for

ImageLike = str | os.PathLike[str] | Image.Image | np.ndarray


@dataclass(frozen=True)
class Input:
    image: np.ndarray  # (H, W, 3) uint8, upright
    route: Route
    pixels: np.ndarray  # what the runtime takes


class Model(ABC):
    """A trained model. `prepare` and `depth_from` may run on other threads, around batches of `run`."""

    batch_size = 1

    def __init__(self, info: ModelInfo, post_process: bool) -> None:
        self.info, self.post_process = info, post_process

    def predict(
        self,
        image: ImageLike,
        *,
        camera: Camera | Lens | None = None,
        focal_px: float | None = None,
        rectified: bool = False,
    ) -> np.ndarray:
        """Depth in metres as float32 (H, W), the image's size. NaN where the model does not see.

        The image is taken to be like those given to `train`, resized or not. `camera` or `focal_px` describe
        another camera, and `rectified` says that a raw camera's frame has been rectified since.
        """
        self.require_metres()
        return self.depth_for(image, CameraChoice(camera, focal_px, rectified))

    def predict_disparity(self, image: ImageLike) -> np.ndarray:
        """Relative disparity as float32 (H, W): larger is nearer. It needs no calibration."""
        return 1 / self.depth_for(image, CameraChoice())

    def require_metres(self) -> None:
        if not self.info.is_metric:
            raise UserError(
                "This model was trained without a calibration, so it cannot give metres. Use its relative "
                "disparity (predict_disparity, or --format npy), or train with --focal and --baseline."
            )

    def depth_for(self, image: ImageLike, choice: CameraChoice) -> np.ndarray:
        given = self.prepare(image, choice)
        return self.depth_from(given, self.run([given])[0])

    def route(self, size: Size, choice: CameraChoice) -> Route:
        return route_for(size, choice, tuple(self.info.cameras), self.info.max_zoom)

    def prepare(self, image: ImageLike, choice: CameraChoice) -> Input:
        if isinstance(image, np.ndarray):
            frame = rgb_from_array(image)
        else:
            frame = array_from_pillow(image) if isinstance(image, Image.Image) else decode_image(Path(image))
        height, width = frame.shape[:2]
        check_size(width, height, "The image")
        route = self.route((width, height), choice)
        frame = eight_bit(route.trained.left_view(frame) if route.is_joined else frame, route.trained.white_level)
        return Input(frame, route, self.pixels_for(frame, route))

    def lanes(self) -> AbstractContextManager[int]:
        """Within this, the number of threads that may call `run` at once."""
        return nullcontext(1)

    @abstractmethod
    def pixels_for(self, frame: np.ndarray, route: Route) -> np.ndarray: ...

    @abstractmethod
    def run(self, inputs: list[Input]) -> list[np.ndarray]:
        """The runtime's outputs for inputs whose pixels have one shape."""

    @abstractmethod
    def depth_from(self, given: Input, output: np.ndarray) -> np.ndarray:
        """Metres; or, for a model without a calibration, 1 / relative disparity."""
