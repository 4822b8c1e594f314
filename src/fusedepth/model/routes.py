"""Which camera took an image, and how its frames reach the network."""

from base64 import b64decode, b64encode
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np

from fusedepth.calibration.fitting import check_focal
from fusedepth.errors import UserError
from fusedepth.geometry.camera import Camera, Size, same_aspect
from fusedepth.geometry.view import Lens, View
from fusedepth.media.images import decode_image, encode_image
from fusedepth.media.layout import Layout, split_frame, view_sizes

SAME_FOCAL = 0.04  # a camera this near to a trained one is only resized, as a recalibrated rig should be


@dataclass(frozen=True)
class TrainedCamera:
    view: View
    """From the left frames that `train` was given to the network's input."""
    rectified: Camera
    baseline_m: float
    white_level: int | None
    layout: Layout | None = None
    """How each frame held both views, if it did."""
    swapped: bool = False
    mask_png: str | None = None
    """The user's mask at the network's size, as `png_text` gives it."""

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


@lru_cache(16)  # views keep their pixel maps
def route_for(size: Size, choice: CameraChoice, trained: tuple[TrainedCamera, ...], max_zoom: float) -> Route:
    frames = f"{size[0]}x{size[1]} frames"
    joined = [camera for camera in trained if _holds_both_views(size, choice, camera)]
    if joined and not any(same_aspect(camera.view.lens.camera.size, size) for camera in trained):
        layout = joined[0].layout
        assert layout is not None
        alike = tuple(one for one in joined if one.layout == layout)
        left = route_for(view_sizes(size)[layout], choice, alike, max_zoom)
        description = f"{frames}: {layout}, as in training. Their left views are {left.description}"
        return replace(left, description=description, is_joined=True)

    lens = _stated_lens(size, choice)
    if lens is not None:
        description = f"{frames}: a camera with a focal length of {lens.camera.fx:.1f} px, mounted as in training"
        nearest = min(trained, key=lambda camera: _unlikeness(lens, camera))
        return _route_for_other(lens, nearest, max_zoom, description)

    camera = _by_size(size, choice.rectified, trained)
    source = View(Lens(camera.rectified), camera.view.camera) if choice.rectified else camera.view
    kind = "rectified" if source.lens.is_ideal else "raw"
    resized = "" if source.lens.camera.size == size else ", resized"
    view = replace(source, lens=source.lens.resized(size))
    description = (
        f"{frames}: taken as the training camera's ({kind}{resized}, focal length {view.lens.camera.fx:.1f} px)"
    )
    return Route(view, camera, description)


def _holds_both_views(size: Size, choice: CameraChoice, camera: TrainedCamera) -> bool:
    """Whether frames of `size` are joined as this camera's were, and can be nothing else."""
    if camera.layout is None or choice.rectified:
        return False
    half, own = view_sizes(size)[camera.layout], camera.view.lens.camera
    if given := choice.camera.camera if isinstance(choice.camera, Lens) else choice.camera:
        return isinstance(given, Camera) and same_aspect(given.size, half)
    is_squeezed = not 2 / 3 < own.fx / own.fy < 3 / 2  # joined, its views have the shape of one plain frame
    is_same_focal = choice.focal_px is None or abs(choice.focal_px / own.resized(half).fx - 1) <= SAME_FOCAL
    return same_aspect(own.size, half) and is_same_focal and not is_squeezed


def _stated_lens(size: Size, choice: CameraChoice) -> Lens | None:
    if choice.focal_px is not None:
        if choice.camera is not None or not 0 < choice.focal_px < np.inf:
            raise UserError("Give either a camera or a focal length, which must be positive.")
        check_focal(choice.focal_px, size)
        return Lens(Camera.centred(size, choice.focal_px))
    if choice.camera is None:
        return None
    if not isinstance(choice.camera, Camera | Lens):
        raise UserError("camera must be a fusedepth.Camera or a fusedepth.Lens.")
    lens = choice.camera if isinstance(choice.camera, Lens) else Lens(choice.camera)
    if not same_aspect(lens.camera.size, size):
        raise UserError(
            f"The image is {size[0]}x{size[1]}, but the camera's frames are {lens.camera.width}x{lens.camera.height}."
        )
    return lens.resized(size)


def _by_size(size: Size, rectified: bool, trained: tuple[TrainedCamera, ...]) -> TrainedCamera:
    def source(camera: TrainedCamera) -> Camera:
        return camera.rectified if rectified else camera.view.lens.camera

    matches = (
        [camera for camera in trained if source(camera).size == size]
        or [camera for camera in trained if same_aspect(source(camera).size, size)]
        or [camera for camera in trained if camera.view.is_resize and camera.view.camera.size == size]
    )
    fix = "Give its camera with --focal or --calibration (in Python, focal_px= or camera=)."
    if not matches:
        if any(source(camera).size in view_sizes(size).values() for camera in trained):
            fix += " If it holds both views, crop it to the left one instead."
        sizes = ", ".join(sorted({f"{source(camera).width}x{source(camera).height}" for camera in trained}))
        raise UserError(f"A {size[0]}x{size[1]} image is not shaped like the training camera's ({sizes}). {fix}")
    focals = [source(camera).relative_focal for camera in matches]
    if max(focals) > (1 + SAME_FOCAL) * min(focals):
        raise UserError(f"The model knows several different cameras that fit a {size[0]}x{size[1]} image. {fix}")
    return matches[0]


def _unlikeness(lens: Lens, camera: TrainedCamera) -> float:
    given, own = lens.camera, camera.view.lens.resized(lens.camera.size)
    stretch = abs(own.camera.fy * given.fx / (own.camera.fx * given.fy) - 1)
    kind = (own.is_ideal, own.fisheye) != (lens.is_ideal, lens.fisheye)
    return abs(own.camera.fx / given.fx - 1) + stretch + kind


def _route_for_other(lens: Lens, nearest: TrainedCamera, max_zoom: float, description: str) -> Route:
    """Resample into the frame of the training camera that is most like `lens`."""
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
