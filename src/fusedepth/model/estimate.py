"""What a model makes of one image."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import cv2
import numpy as np

from fusedepth.errors import UserError
from fusedepth.geometry.camera import Camera
from fusedepth.geometry.view import Lens, View
from fusedepth.media.colours import Span, checked_span, depth_picture, span_of
from fusedepth.model.point_cloud import points_from_depth


def require_metres(is_metric: bool) -> None:
    if not is_metric:
        raise UserError(
            "This model was trained without a calibration or a source of scale, so it cannot give metres. Use its "
            "relative disparity (predict_disparity in Python, or the npy format). Or train it with a focal length and "
            "a baseline, or for one camera with --poses, --speed or --height."
        )


def map_in_frame(view: View, values: np.ndarray) -> np.ndarray:
    """The camera's (h, w) map -> the (H, W) one that lines up with the lens's frame."""
    if not view.is_resize:
        values = cv2.remap(values, view.way_back[0], None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    return cv2.resize(values, view.lens.camera.size)


@dataclass(frozen=True, eq=False)
class Estimate:
    image: np.ndarray = field(repr=False)
    """(H, W, 3) uint8 RGB, upright, which the maps line up with. Of a frame with both views, the left one."""
    lens: Lens
    is_metric: bool
    distance: np.ndarray = field(repr=False)
    """(H, W) float32: `depth_m`, or 1 / `relative_disparity` from a model with no calibration."""
    is_familiar: bool = True
    """False for a frame unlike the training footage. Its maps are all NaN, unless `allow_unfamiliar` was given."""
    _bound: Callable[[], np.ndarray] | None = field(default=None, repr=False)
    time_s: float | None = None
    """In a stream: a video's own time, a bag's stamp, or else the Unix time at which the frame arrived."""

    @cached_property
    def uncertainty(self) -> np.ndarray | None:
        """(H, W) float32 u: for 90% of pixels the truth is between depth / (1 + u) and depth * (1 + u).

        NaN where the depth is. None from a model that has no uncertainty.
        """
        if self._bound is None:
            return None
        bound = self._bound()
        bound[np.isnan(self.distance)] = np.nan
        return bound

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
