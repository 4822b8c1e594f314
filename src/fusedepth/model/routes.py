"""The cameras that a model knows, and how a camera's frames reach the network."""

from base64 import b64decode, b64encode
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real

import numpy as np

from fusedepth.errors import UserError
from fusedepth.geometry.camera import Camera
from fusedepth.geometry.view import Lens, View
from fusedepth.media.exif import ExifLens
from fusedepth.media.images import decode_image, encode_image
from fusedepth.media.layout import Layout, split_frame

SAME_FOCAL = 0.04  # a camera this near to a trained one is only resized, as a recalibrated rig should be


@dataclass(frozen=True)
class TrainedCamera:
    view: View
    """From the left frames that `train` was given to the network's input."""
    rectified: Camera
    baseline_m: float | None
    """None for one camera."""
    white_level: int | None
    layout: Layout | None = None
    """How each frame held both views, if it did."""
    swapped: bool = False
    mask_png: str | None = None
    """The user's mask, or a bonnet's, at the network's size, as `png_text` gives it."""
    exif_lenses: tuple[ExifLens, ...] | None = None
    """The lenses that the training frames' EXIF named. None in files from before this was kept."""

    def lens(self, rectified: bool) -> Lens:
        return Lens(self.rectified) if rectified else self.view.lens

    def left_view(self, joined: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(split_frame(joined, self.layout)[self.swapped])


def png_text(mask: np.ndarray) -> str:
    return b64encode(encode_image(mask.astype(np.uint8) * 255, ".png")).decode()


@dataclass(frozen=True)
class CameraChoice:
    """What the user says about the images. By default they are like those given to `train`."""

    camera: Camera | Lens | None = None
    focal_px: float | None = None
    rectified: bool = False
    resized: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.camera, Camera | Lens | None):
            raise UserError("camera must be a fusedepth.Camera or a fusedepth.Lens.")
        if self.focal_px is None:
            return
        if self.camera is not None or not (isinstance(self.focal_px, Real) and 0 < self.focal_px < np.inf):
            raise UserError("Give either --calibration or --focal, which must be a positive number.")
        if self.resized:
            raise UserError("--focal describes the images at the size that they have, so leave out --resized.")

    @property
    def lens(self) -> Lens | None:
        return Lens(self.camera) if isinstance(self.camera, Camera) else self.camera


@dataclass(frozen=True)
class Route:
    view: View
    trained: TrainedCamera
    description: str
    is_joined: bool = False
    """The frames hold both views, and `view` starts from the left one."""
    zoom: float = 1.0
    """How much `view` enlarges the trained camera's picture."""

    @property
    def extent(self) -> tuple[float, float, float, float]:
        return self.view.camera.extent(self.zoom)

    @cached_property
    def blank(self) -> np.ndarray:
        """To add to the network's (h, w) q: NaN under the mask, where it has learnt nothing, and 0 elsewhere."""
        if self.trained.mask_png is None:
            return np.zeros((1, 1), np.float32)
        mask = decode_image(b64decode(self.trained.mask_png), "The model's mask")[..., 0]
        if self.zoom > 1:
            mask = View(Lens(self.trained.view.camera), self.view.camera).resample(mask) == 255
        return np.where(mask, 0, np.nan).astype(np.float32)


def _unlikeness(lens: Lens, camera: TrainedCamera) -> float:
    given, own = lens.camera, camera.view.lens.resized(lens.camera.size)
    stretch = abs(own.camera.fy * given.fx / (own.camera.fx * given.fy) - 1)
    kind = (own.is_ideal, own.fisheye) != (lens.is_ideal, lens.fisheye)
    return abs(own.camera.fx / given.fx - 1) + stretch + kind


def route_for_other(lens: Lens, trained: tuple[TrainedCamera, ...], max_zoom: float, whose: str) -> Route:
    """Resample into the frame of the training camera that is most like `lens`."""
    description = f"{whose} a focal length of {lens.camera.fx:.1f} px, mounted as in training"
    nearest = min(trained, key=lambda camera: _unlikeness(lens, camera))
    known, camera = nearest.view, nearest.view.camera
    if _unlikeness(lens, nearest) <= SAME_FOCAL:
        view = View(lens, lens.camera.resized(camera.size)) if known.is_resize else replace(known, lens=lens)
        return Route(view, nearest, description)

    # A narrower picture seems too near when padded to that frame, and too far when enlarged to fill it: go halfway.
    zoom = float(np.clip(_share_filled(lens, camera) ** -0.5, 1, max_zoom))
    view = View(lens, replace(camera, fx=camera.fx * zoom, fy=camera.fy * zoom))
    return Route(view, nearest, description, zoom=zoom)


def _share_filled(lens: Lens, camera: Camera) -> float:
    """How far the lens's picture reaches from `camera`'s principal point towards an edge: 1 if it touches one."""
    outline = np.indices((3, 3)).reshape(2, -1).T * lens.camera.size / 2 - 0.5
    reach = lens.rays(outline)[:, :2] * (camera.fx, camera.fy) * 2 / camera.size
    return float((reach.repeat(2, axis=1) / camera.extent()).max())
