"""How well a rectification explains the features matched between a recording's views."""

from dataclasses import dataclass

import numpy as np

from fusedepth.geometry.rectification import Rectification

MIN_MATCHES = 8  # a pair with fewer says nothing


@dataclass(frozen=True)
class Agreement:
    rectification: Rectification
    pixels: list[np.ndarray]
    """For each sampled pair, its matches' (N, 2, 2) rectified left and right pixels."""

    @classmethod
    def measure(cls, rectification: Rectification, matches: list[np.ndarray]) -> "Agreement":
        pixels = []
        for raw in matches:
            moved = raw
            if len(raw):
                sides = enumerate(rectification.views())
                moved = np.stack([view.project(view.lens.rays(raw[:, i]))[0] for i, view in sides], axis=1)
            pixels.append(moved[((moved >= 0) & (moved < rectification.rig.left.size)).all(axis=(1, 2))])
        return cls(rectification, pixels)

    @property
    def row_limit_px(self) -> float:
        """One pixel at a width of about 1,240. Feature positions themselves are no finer than the floor."""
        return max(0.5, max(self.rectification.rig.left.size) / 1240)

    @property
    def row_error_px(self) -> float:
        errors = [np.median(_row_gaps(pixels)) for pixels in self.pixels if len(pixels) >= MIN_MATCHES]
        return float(np.median(errors)) if errors else np.inf

    def on_row(self, pixels: np.ndarray) -> np.ndarray:
        """Leaves out false matches, which seldom land on the right row."""
        return pixels[_row_gaps(pixels) <= 2 * max(self.row_limit_px, self.row_error_px)]

    @property
    def parallax(self) -> np.ndarray:
        """Each match's disparity from that of infinity, as a fraction of the width: q * baseline."""
        pixels, rig = self.on_row(np.concatenate(self.pixels)), self.rectification.rig
        return (pixels[:, 0, 0] - pixels[:, 1, 0]) / rig.left.width + rig.offset

    @property
    def share_behind(self) -> float:
        """The share of matches that would lie beyond infinity."""
        return float(np.mean(self.parallax < -self.row_limit_px / self.rectification.rig.left.width))

    @property
    def rows_agree(self) -> bool:
        return self.row_error_px <= self.row_limit_px

    @property
    def is_good(self) -> bool:
        return self.rows_agree and self.share_behind < 0.25


def _row_gaps(pixels: np.ndarray) -> np.ndarray:
    return np.abs(pixels[:, 0, 1] - pixels[:, 1, 1])
