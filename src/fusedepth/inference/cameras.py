"""Which camera took an image, and how its frames reach the network."""

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from fusedepth.errors import UserError
from fusedepth.geometry.camera import Camera, Size, same_aspect
from fusedepth.geometry.view import Lens, View

SAME_FOCAL = 0.04  # a camera this near to a trained one is only resized, as a recalibrated rig should be


@dataclass(frozen=True)
class TrainedCamera:
    view: View
    """From the left frames that `train` was given to the network's input."""
    rectified: Camera
    baseline_m: float
    white_level: int | None


@dataclass(frozen=True)
class CameraChoice:
    """What the user says about the images. By default they are like those given to `train`."""

    camera: Camera | Lens | None = None
    focal_px: float | None = None
    rectified: bool = False


@dataclass(frozen=True)
class Route:
    view: View
    white_level: int | None
    description: str


@lru_cache(16)  # views keep their pixel maps
def route_for(size: Size, choice: CameraChoice, trained: tuple[TrainedCamera, ...]) -> Route:
    frames = f"{size[0]}x{size[1]} frames"
    lens = _stated_lens(size, choice)
    if lens is not None:
        description = f"{frames}: a camera with a focal length of {lens.camera.fx:.1f} px, mounted as in training"
        return Route(_view_of_other(lens, trained), trained[0].white_level, description)

    camera = _by_size(size, choice.rectified, trained)
    source = View(Lens(camera.rectified), camera.view.camera) if choice.rectified else camera.view
    kind = "rectified" if source.lens.is_ideal else "raw"
    resized = "" if source.lens.camera.size == size else ", resized"
    view = replace(source, lens=source.lens.resized(size))
    description = (
        f"{frames}: taken as the training camera's ({kind}{resized}, focal length {view.lens.camera.fx:.1f} px)"
    )
    return Route(view, camera.white_level, description)


def _stated_lens(size: Size, choice: CameraChoice) -> Lens | None:
    if choice.focal_px is not None:
        if choice.camera is not None or not 0 < choice.focal_px < np.inf:
            raise UserError("Give either a camera or a focal length, which must be positive.")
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
        halves = (size[0] // 2, size[1]), (size[0], size[1] // 2)
        if any(source(camera).size in halves for camera in trained):
            fix += " If it holds both views, crop it to the left one instead."
        sizes = ", ".join(sorted({f"{source(camera).width}x{source(camera).height}" for camera in trained}))
        raise UserError(f"A {size[0]}x{size[1]} image is not shaped like the training camera's ({sizes}). {fix}")
    focals = [source(camera).relative_focal for camera in matches]
    if max(focals) > (1 + SAME_FOCAL) * min(focals):
        raise UserError(f"The model knows several different cameras that fit a {size[0]}x{size[1]} image. {fix}")
    return matches[0]


def _view_of_other(lens: Lens, trained: tuple[TrainedCamera, ...]) -> View:
    """Resample into the frame of the training camera that is most like `lens`."""
    given = lens.camera

    def unlikeness(camera: TrainedCamera) -> float:
        own = camera.view.lens.resized(given.size)
        stretch = abs(own.camera.fy * given.fx / (own.camera.fx * given.fy) - 1)
        kind = (own.is_ideal, own.fisheye) != (lens.is_ideal, lens.fisheye)
        return abs(own.camera.fx / given.fx - 1) + stretch + kind

    nearest = min(trained, key=unlikeness)
    known = nearest.view
    if unlikeness(nearest) <= SAME_FOCAL:
        if known.is_resize:
            return View(lens, given.resized(known.camera.size))
        return replace(known, lens=lens)

    # The network leans on its frame's borders, so a narrower picture is padded to that frame, never cut to fit.
    return View(lens, known.camera)
