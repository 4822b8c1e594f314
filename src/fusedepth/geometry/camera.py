"""Ideal cameras and rectified rigs. The centre of the top left pixel is (0, 0), as in OpenCV."""

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

Size = tuple[int, int]  # width, height

# Rounding a resized frame's sides (1242x375 to 1024x320) changes its aspect by up to this much.
ASPECT_TOLERANCE = 0.04


def size_text(size: Size) -> str:
    return f"{size[0]}x{size[1]}"


def shrunk_to(size: Size, pixels: int) -> Size:
    """In the same shape, and never enlarged."""
    scale = min(1.0, (pixels / (size[0] * size[1])) ** 0.5)
    return round(size[0] * scale), round(size[1] * scale)


def same_aspect(a: Size, b: Size) -> bool:
    return abs(a[0] * b[1] / (a[1] * b[0]) - 1) <= ASPECT_TOLERANCE


@dataclass(frozen=True)
class Camera:
    """A pinhole camera, in pixels."""

    width: int
    height: int
    fx: float
    fy: float
    cx: float
    cy: float

    @classmethod
    def centred(cls, size: Size, focal_px: float) -> "Camera":
        return cls(*size, focal_px, focal_px, (size[0] - 1) / 2, (size[1] - 1) / 2)

    @classmethod
    def from_matrix(cls, size: Size, matrix: np.ndarray) -> "Camera":
        """From a (3, 3) camera matrix or a (3, 4) projection."""
        return cls(*size, *(float(matrix[at]) for at in ((0, 0), (1, 1), (0, 2), (1, 2))))

    @property
    def size(self) -> Size:
        return self.width, self.height

    @property
    def matrix(self) -> np.ndarray:
        return np.array([[self.fx, 0, self.cx], [0, self.fy, self.cy], [0, 0, 1]], dtype=float)

    @property
    def relative_focal(self) -> float:
        """fx / width, which is q times depth."""
        return self.fx / self.width

    def rays_at(self, columns: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """(...) pixels -> (..., 3) directions with z = 1."""
        return np.stack([(columns - self.cx) / self.fx, (rows - self.cy) / self.fy, np.ones_like(rows)], axis=-1)

    def pixels_of(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """(..., 3) points -> their columns, their rows, and whether they are in the picture."""
        z = np.maximum(points[..., 2], 1e-6)
        columns, rows = points[..., 0] / z * self.fx + self.cx, points[..., 1] / z * self.fy + self.cy
        return columns, rows, (columns >= 0) & (columns <= self.width - 1) & (rows >= 0) & (rows <= self.height - 1)

    def resized(self, size: Size) -> "Camera":
        if size == self.size:
            return self
        x, y = size[0] / self.width, size[1] / self.height
        return Camera(*size, self.fx * x, self.fy * y, (self.cx + 0.5) * x - 0.5, (self.cy + 0.5) * y - 0.5)

    def cropped(self, left: float, top: float, size: Size) -> "Camera":
        return Camera(*size, self.fx, self.fy, self.cx - left, self.cy - top)

    def magnified(self, factor: float) -> "Camera":
        """The top left of the image, enlarged to fill the same size."""
        cx, cy = (self.cx + 0.5) * factor - 0.5, (self.cy + 0.5) * factor - 0.5
        return Camera(*self.size, self.fx * factor, self.fy * factor, cx, cy)

    def mirrored(self) -> "Camera":
        return replace(self, cx=self.width - 1 - self.cx)

    def extent(self, zoom: float = 1.0) -> tuple[float, float, float, float]:
        """The left, right, top and bottom edges about the principal point, for CoordConv.

        In half-widths and half-heights of the uncropped image, which is `zoom` times as large as this one.
        """
        left, top = (-0.5 - self.cx) * 2 / (self.width * zoom), (-0.5 - self.cy) * 2 / (self.height * zoom)
        return left, left + 2 / zoom, top, top + 2 / zoom


@lru_cache(4)
def ray_map(camera: Camera) -> np.ndarray:
    """Each pixel's (H, W, 3) float32 direction, with z = 1. Shared, so not to be changed."""
    return camera.rays_at(*np.indices((camera.height, camera.width), np.float32)[::-1])


@dataclass(frozen=True)
class Rig:
    """Two rectified cameras that differ only in the principal point's column."""

    left: Camera
    right_cx: float
    baseline_m: float

    @property
    def right(self) -> Camera:
        return replace(self.left, cx=self.right_cx)

    @property
    def offset(self) -> float:
        """(cx_right - cx_left) / width. Disparity, as a fraction of the width, is q * baseline - offset."""
        return (self.right_cx - self.left.cx) / self.left.width

    def q_from_disparity(self, disparity: np.ndarray) -> np.ndarray:
        """Disparity is a fraction of the width; q = fx / (width * depth)."""
        return (disparity + self.offset) / self.baseline_m

    def depth_m_from_disparity(self, disparity: np.ndarray) -> np.ndarray:
        """Infinite at and past the vanishing disparity."""
        with np.errstate(divide="ignore"):
            return self.left.relative_focal / np.maximum(self.q_from_disparity(disparity), 0)

    def resized(self, size: Size) -> "Rig":
        return Rig(self.left.resized(size), self.right.resized(size).cx, self.baseline_m)

    def cropped(self, left: float, top: float, size: Size) -> "Rig":
        return Rig(self.left.cropped(left, top, size), self.right_cx - left, self.baseline_m)

    def magnified(self, factor: float) -> "Rig":
        return Rig(self.left.magnified(factor), self.right.magnified(factor).cx, self.baseline_m)

    def mirrored(self) -> "Rig":
        """The rig of the mirrored and swapped pair."""
        return Rig(self.right.mirrored(), self.left.mirrored().cx, self.baseline_m)
