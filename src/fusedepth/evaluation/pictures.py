"""One frame's pictures for a report. The subjects share each scale, which spans the frame's own values."""

import cv2
import numpy as np

from fusedepth.evaluation.frames import Prediction, Truth
from fusedepth.geometry.view import resize
from fusedepth.media.colours import BAR_HEIGHT, Span, colour_depth, colour_error, scale_bar, write_label

WIDTH = 640
STRAY = 0.001  # the share of the pixels at either end that may not stretch a scale
LEAST_SHARE = 0.02  # a smaller error is within the truth's own


def range_of(maps: list[np.ndarray], least: float = 0.0) -> Span:
    values = np.concatenate([one[np.isfinite(one)] for one in maps])
    low, high = np.quantile(values.clip(min=least), [STRAY, 1 - STRAY]).tolist() if values.size else (1.0, 1.0)
    return low, max(high, 1.2 * low)


def share_picture(shares: np.ndarray, all_shares: list[np.ndarray]) -> np.ndarray:
    """From black to yellow, by the logarithm, so that small shares still show beside large ones."""
    low, high = range_of(all_shares, LEAST_SHARE)
    ramp = np.geomspace(low, high, WIDTH)
    shares = np.vstack([shares.clip(min=low), np.tile(ramp, (BAR_HEIGHT, 1))])
    picture = colour_error(np.log(shares / low) / np.log(high / low))
    for column in np.linspace(0, WIDTH - 1, 5).astype(int).tolist():
        picture[-BAR_HEIGHT:, column] = 255
        write_label(picture, f"{float(f'{100 * ramp[column]:.2g}'):g}%", (column + 4, len(picture) - 6))
    return picture


class FramePictures:
    """RGB, each with its scale under it. Subjects go by their number."""

    def __init__(self, image: np.ndarray, truth: Truth, predictions: list[Prediction], is_metric: bool) -> None:
        self._image, self._is_metric = image, is_metric
        self._size = WIDTH, max(1, round(WIDTH * image.shape[0] / image.shape[1]))
        truth_m = np.where(truth.depth_m > 0, truth.depth_m, np.nan)
        depths_m = [one.depth_m.clip(max=truth.cap_m) for one in predictions]
        self._truth_m, self._depths_m = self._grown(truth_m), list(map(self._shown, depths_m))
        self._errors = [self._grown(np.abs(depth_m / truth_m - 1)) for depth_m in depths_m]
        self._bounds = {
            number: self._shown(one.uncertainty)
            for number, one in enumerate(predictions)
            if one.uncertainty is not None
        }
        self.span_m = range_of([self._truth_m, *self._depths_m])

    def image(self) -> np.ndarray:
        return resize(self._image, self._size)

    def truth(self) -> np.ndarray:
        return self._depth_picture(self._truth_m)

    def depth(self, number: int) -> np.ndarray:
        return self._depth_picture(self._depths_m[number])

    def error(self, number: int) -> np.ndarray:
        return share_picture(self._errors[number], self._errors)

    def uncertainty(self, number: int) -> np.ndarray | None:
        if number not in self._bounds:
            return None
        return share_picture(self._bounds[number], list(self._bounds.values()))

    def _depth_picture(self, depth_m: np.ndarray) -> np.ndarray:
        return np.vstack([colour_depth(depth_m, self.span_m), scale_bar(WIDTH, self.span_m, self._is_metric)])

    def _shown(self, values: np.ndarray) -> np.ndarray:
        return cv2.resize(values.astype(np.float32), self._size, interpolation=cv2.INTER_NEAREST_EXACT)

    def _grown(self, values: np.ndarray) -> np.ndarray:
        """Lidar's single pixels are grown until they can be seen."""
        sparse = np.nan_to_num(values, nan=-1).astype(np.float32)
        grown = np.where(sparse < 0, cv2.dilate(sparse, np.ones((3, 3), np.uint8)), sparse)
        return self._shown(np.where(grown < 0, np.nan, grown))
