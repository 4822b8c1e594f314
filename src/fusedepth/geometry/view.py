"""Real lenses, and the mapping between a lens's frames and an ideal camera's."""

import math
from dataclasses import astuple, dataclass, replace
from functools import cached_property
from operator import attrgetter

import cv2
import numpy as np

from fusedepth.geometry.camera import Camera, Size

Rotation = tuple[float, ...]  # a 3x3 matrix, row by row
NO_ROTATION: Rotation = (1.0, 0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0, 1.0)
MAX_MAPPED_PIXELS = 1920 * 1200  # finer than any network's picture; mapping a pixel back takes 100 bytes


@dataclass(frozen=True)
class Lens:
    """A camera with OpenCV's distortion: k1, k2, p1, p2[, k3, ...], or k1 to k4 for a fisheye."""

    camera: Camera
    distortion: tuple[float, ...] = ()
    fisheye: bool = False

    width, height, fx, fy, cx, cy = (
        property(attrgetter(f"camera.{name}")) for name in ("width", "height", "fx", "fy", "cx", "cy")
    )

    def __post_init__(self) -> None:
        # OpenCV gives an array, and a lens must be hashable.
        object.__setattr__(self, "distortion", tuple(np.ravel(self.distortion).astype(float).tolist()))

    @property
    def is_ideal(self) -> bool:
        return not self.fisheye and not any(self.distortion)

    @property
    def coefficients(self) -> np.ndarray:
        """Padded to a length that OpenCV accepts."""
        length = 4 if self.fisheye else 14
        return np.pad(np.array(self.distortion, dtype=float), (0, length - len(self.distortion)))

    def resized(self, size: Size) -> "Lens":
        return replace(self, camera=self.camera.resized(size))

    def rays(self, pixels: np.ndarray) -> np.ndarray:
        """(N, 2) pixels -> (N, 3) directions with z = 1."""
        points = np.ascontiguousarray(pixels, dtype=float).reshape(-1, 1, 2)
        if self.is_ideal:
            return self.camera.rays_at(*points[:, 0].T)
        if self.fisheye:
            ideal = cv2.fisheye.undistortPoints(points, self.camera.matrix, self.coefficients)
        else:
            # OpenCV's default of 5 iterations leaves wide lenses' corners several pixels out.
            undistort = getattr(cv2, "undistortPointsIter", cv2.undistortPoints)
            criteria = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 40, 0.005)
            ideal = undistort(
                points, self.camera.matrix, self.coefficients, R=np.eye(3), P=np.eye(3), criteria=criteria
            )
        return np.column_stack([ideal.reshape(-1, 2), np.ones(len(points))])

    def pixel_rays(self) -> np.ndarray:
        """(H, W, 3) directions with z = 1."""
        rows, columns = np.indices((self.camera.height, self.camera.width))
        return self.rays(np.stack([columns, rows], axis=-1)).reshape(*rows.shape, 3)


def shrink_factor(source: Size, target: Size) -> int:
    return max(1, math.ceil(max(source[0] / target[0], source[1] / target[1]) - 0.25))


def resize(image: np.ndarray, size: Size) -> np.ndarray:
    """Bilinear to a whole multiple of `size`, then block means: no aliasing, and any runtime can copy it."""
    factor = shrink_factor(image.shape[1::-1], size)
    larger = cv2.resize(image, (size[0] * factor, size[1] * factor), interpolation=cv2.INTER_LINEAR)
    return cv2.resize(larger, size, interpolation=cv2.INTER_AREA) if factor > 1 else larger


def _inside(pixels: np.ndarray, size: Size) -> np.ndarray:
    return ((pixels >= -0.501) & (pixels <= np.array(size) - 0.499)).all(axis=-1)


def _sample(image: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    return cv2.remap(image, pixels, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


@dataclass(frozen=True)
class View:
    """How frames taken through `lens` become those of the ideal `camera`, and how depth comes back."""

    lens: Lens
    camera: Camera
    rotation: Rotation = NO_ROTATION
    """Turns the lens's rays into the camera's."""

    @cached_property
    def is_resize(self) -> bool:
        stretched = self.lens.camera.resized(self.camera.size)
        return (
            self.lens.is_ideal
            and self.rotation == NO_ROTATION
            and np.allclose(astuple(stretched), astuple(self.camera), atol=1e-3, rtol=0)
        )

    @property
    def shrunk_size(self) -> Size:
        """The size that frames are first reduced to, so that remapping does not alias."""
        if self.is_resize:
            return self.camera.size
        source = self.lens.camera
        scale = min(1.0, 1.4 * self.camera.fx / source.fx)
        return max(2, round(source.width * scale)), max(2, round(source.height * scale))

    @cached_property
    def source_pixels(self) -> np.ndarray:
        """(h, w, 2): where each of the camera's pixels lies in the shrunk frame."""
        lens = self.lens.resized(self.shrunk_size)
        build = cv2.fisheye.initUndistortRectifyMap if lens.fisheye else cv2.initUndistortRectifyMap
        rotation = np.reshape(self.rotation, (3, 3))
        maps = build(
            lens.camera.matrix,
            lens.coefficients,
            rotation,
            self.camera.matrix,
            self.camera.size,
            cv2.CV_32FC1,
        )
        return np.stack(maps, axis=-1)

    @cached_property
    def valid(self) -> np.ndarray:
        """(h, w): the camera's pixels that the lens really sees."""
        inside = _inside(self.source_pixels, self.shrunk_size)
        # Outside its calibrated range, a distortion polynomial folds back into the picture.
        rightwards = np.gradient(self.source_pixels[..., 0], axis=1) > 0
        downwards = np.gradient(self.source_pixels[..., 1], axis=0) > 0
        return inside & rightwards & downwards

    def project(self, rays: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(..., 3) rays of the lens -> their (..., 2) pixels and (...) z in the camera."""
        points = rays @ (self.camera.matrix @ np.reshape(self.rotation, (3, 3))).T
        return points[..., :2] / np.maximum(points[..., 2:], 1e-6), points[..., 2]

    def raw_pixels(self, pixels: np.ndarray) -> np.ndarray:
        """(N, M, 2) float32 pixels of the camera -> those of the lens."""
        shrunk = pixels if self.is_resize else _sample(self.source_pixels, pixels)
        return (shrunk + 0.5) * np.divide(self.lens.camera.size, self.shrunk_size) - 0.5

    @cached_property
    def way_back(self) -> tuple[np.ndarray, np.ndarray]:
        """For each of the lens's pixels: its (H, W, 2) place in the camera, and (H, W) z_lens / z_camera.

        The ratio is NaN where the camera does not see. A large frame is mapped at a smaller size.
        """
        width, height = self.lens.camera.size
        share = min(1.0, math.sqrt(MAX_MAPPED_PIXELS / (width * height)))
        lens = self.lens.resized((math.ceil(width * share), math.ceil(height * share)))
        pixels, z = self.project(lens.pixel_rays())
        pixels = np.clip(pixels, -1e4, 1e4).astype(np.float32)
        scale = np.divide(self.shrunk_size, lens.camera.size)
        rows, columns = np.indices(z.shape)
        expected = (np.stack([columns, rows], axis=-1) + 0.5) * scale - 0.5
        returns = np.abs(_sample(self.source_pixels, pixels) - expected).max(axis=-1) < 3
        seen = _inside(pixels, self.camera.size) & returns & (z > 0)
        return pixels, (1 / np.where(seen, z, np.nan)).astype(np.float32)

    def resample(self, image: np.ndarray) -> np.ndarray:
        """The lens's (H, W, ...) frame -> the camera's (h, w, ...)."""
        shrunk = resize(image, self.shrunk_size)
        return shrunk if self.is_resize else _sample(shrunk, self.source_pixels)

    def depth_m_from_q(self, q: np.ndarray) -> np.ndarray:
        """The camera's (h, w) q -> (H, W) z in the lens's own frame, NaN where the camera does not see."""
        if not self.is_resize:
            pixels, z_ratio = self.way_back
            q = _sample(q, pixels) / z_ratio
        q = cv2.resize(q, self.lens.camera.size)
        return np.divide(self.camera.relative_focal, q, out=q)
