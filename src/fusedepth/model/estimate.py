"""What a model makes of one image."""

from dataclasses import dataclass, field

import numpy as np

from fusedepth.errors import UserError
from fusedepth.geometry.camera import Camera
from fusedepth.geometry.view import Lens
from fusedepth.media.colours import Span, checked_span, depth_picture, span_of
from fusedepth.model.point_cloud import points_from_depth


def require_metres(is_metric: bool) -> None:
    if not is_metric:
        raise UserError(
            "This model was trained without a calibration, so it cannot give metres. Use its relative disparity "
            "(predict_disparity in Python, or the npy format), or train it with a focal length and a baseline."
        )


@dataclass(frozen=True, eq=False)
class Estimate:
    image: np.ndarray = field(repr=False)
    """(H, W, 3) uint8 RGB, upright, which the maps line up with. Of a frame with both views, the left one."""
    lens: Lens
    is_metric: bool
    distance: np.ndarray = field(repr=False)
    """(H, W) float32: `depth_m`, or 1 / `relative_disparity` from a model with no calibration."""

    @property
    def depth_m(self) -> np.ndarray:
        """(H, W) float32 z in metres, NaN where the model does not see."""
        require_metres(self.is_metric)
        return self.distance

    @property
    def relative_disparity(self) -> np.ndarray:
        """(H, W) float32, larger for nearer. It needs no calibration."""
        return 1 / self.distance

    @property
    def camera(self) -> Camera | Lens:
        """The image's camera, as `camera=` takes it: a `Lens` if it distorts."""
        return self.lens.camera if self.lens.is_ideal else self.lens

    def points(self) -> np.ndarray:
        """(H, W, 3) float32 metres: x right, y down, z forward. NaN where the depth is."""
        return points_from_depth(self.depth_m, self.lens)

    def picture(self, color_range: Span | None = None) -> np.ndarray:
        """(H, W, 3) uint8 RGB with a scale bar. `color_range` is near and far in metres, fitted by default."""
        if color_range is not None:
            require_metres(self.is_metric)
        span = span_of(self.distance) if color_range is None else checked_span(color_range, "color_range")
        return depth_picture(self.distance, span, self.is_metric)
