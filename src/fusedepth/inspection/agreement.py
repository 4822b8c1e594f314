"""How well a rectification explains the features matched between a recording's views."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fusedepth.geometry.rectification import Rectification
from fusedepth.inspection.row_errors import shows_motion

MIN_MATCHES = 8  # a pair with fewer says nothing
MAX_ROW_ERROR_PX = 1.0  # benchmarks/row_error.py measures what this costs the stereo hints
FALSE_SHARE = 0.05  # false matches alone put no more than this beyond infinity
CLEAR_SLOPE = 0.3


@dataclass(frozen=True)
class Agreement:
    rectification: Rectification
    pixels: list[np.ndarray]
    """For each sampled pair, its matches' (N, 2, 2) rectified left and right pixels."""

    @classmethod
    def measure(cls, rectification: Rectification, matches: list[np.ndarray]) -> "Agreement":
        size = rectification.rig.left.size
        moved = map(rectification.project, matches)
        return cls(rectification, [pixels[((pixels >= 0) & (pixels < size)).all(axis=(1, 2))] for pixels in moved])

    @property
    def noise_px(self) -> float:
        """The row error of a good rig: feature positions are no finer, and are found at a width of about 1,240."""
        return max(0.5, max(self.rectification.rig.left.size) / 1240)

    @property
    def row_limit_px(self) -> float:
        return max(MAX_ROW_ERROR_PX, self.noise_px)

    @property
    def telling(self) -> list[np.ndarray]:
        return [pixels for pixels in self.pixels if len(pixels) >= MIN_MATCHES]

    @cached_property
    def row_error_px(self) -> float:
        errors = [np.median(_row_gaps(pixels)) for pixels in self.telling]
        return float(np.median(errors)) if errors else np.inf

    def on_row(self, pixels: np.ndarray) -> np.ndarray:
        """Leaves out false matches, which seldom land on the right row."""
        return pixels[_row_gaps(pixels) <= 2 * max(self.noise_px, self.row_error_px)]

    @property
    def parallax(self) -> np.ndarray:
        """Each match's disparity from that of infinity, as a fraction of the width: q * baseline."""
        pixels, rig = self.on_row(np.concatenate(self.pixels)), self.rectification.rig
        return (pixels[:, 0, 0] - pixels[:, 1, 0]) / rig.left.width + rig.offset

    @property
    def share_behind(self) -> float:
        """The share of matches that would lie beyond infinity."""
        return float(np.mean(self.parallax < -self.noise_px / self.rectification.rig.left.width))

    @property
    def slope(self) -> float:
        """The rank correlation of row and disparity. It is positive where lower is nearer, as on any ground."""

        def correlation(pixels: np.ndarray) -> float:
            ranks = np.stack([pixels[:, 0, 1], pixels[:, 0, 0] - pixels[:, 1, 0]]).argsort().argsort()
            return np.ravel(np.corrcoef(ranks))[1] if len(pixels) >= MIN_MATCHES else 0.0

        return float(np.median([correlation(self.on_row(pixels)) for pixels in self.telling]))

    @cached_property
    def rows_agree(self) -> bool:
        if not self.noise_px < self.row_error_px <= self.row_limit_px:
            return self.row_error_px <= self.noise_px
        return not shows_motion(self.rectification.rig.left, self.telling)

    @property
    def is_good(self) -> bool:
        """Swapped views of cameras that converge put few points beyond infinity, but tip the ground over."""
        return self.rows_agree and self.share_behind < (0.25 if self.slope > -CLEAR_SLOPE else FALSE_SHARE)


def _row_gaps(pixels: np.ndarray) -> np.ndarray:
    return np.abs(pixels[:, 0, 1] - pixels[:, 1, 1])
