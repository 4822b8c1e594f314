"""Which camera took an image. What could be a crop or another camera's is refused, never guessed."""

from dataclasses import replace
from functools import lru_cache

import numpy as np

from fusedepth.calibration.fitting import check_focal
from fusedepth.errors import UserError
from fusedepth.geometry.camera import Camera, Size, same_aspect, size_text
from fusedepth.geometry.view import Lens, View
from fusedepth.media.exif import Exif, ExifLens
from fusedepth.media.layout import view_sizes
from fusedepth.model.routes import SAME_FOCAL, CameraChoice, Route, TrainedCamera, route_for_other

EXIF_FOCAL_ERROR = 0.08  # it is a maker's round figure, in whole millimetres
Cameras = tuple[TrainedCamera, ...]


@lru_cache(16)  # views keep their pixel maps
def route_for(size: Size, choice: CameraChoice, exif: Exif, trained: Cameras, max_zoom: float) -> Route:
    frames = f"{size_text(size)} frames"
    joined = [camera for camera in trained if _holds_both_views(size, choice, camera)]
    if joined and not any(same_aspect(camera.view.lens.camera.size, size) for camera in trained):
        layout = joined[0].layout
        assert layout is not None
        alike = tuple(one for one in joined if one.layout == layout)
        left = route_for(view_sizes(size)[layout], choice, replace(exif, is_uncropped=False), alike, max_zoom)
        description = f"{frames}: {layout}, as in training. Their left views are {left.description}"
        return replace(left, description=description, is_joined=True)

    if lens := _stated_lens(size, choice, trained):
        return route_for_other(lens, trained, max_zoom, f"{frames}: a camera with")
    if own := _own_cameras(size, choice, exif, trained):
        return _own_route(size, choice.rectified, own)
    is_photo = exif.is_uncropped and not choice.resized and not choice.rectified
    if is_photo and exif.lens and (focal_px := exif.lens.focal_px(size)):
        lens = Lens(Camera.centred(size, focal_px))
        return route_for_other(lens, trained, max_zoom, f"{frames}: another camera, whose EXIF gives")
    raise UserError(_refusal(size, choice, exif, trained))


def _holds_both_views(size: Size, choice: CameraChoice, camera: TrainedCamera) -> bool:
    """Whether frames of `size` are joined as this camera's were, and can be nothing else."""
    if camera.layout is None or choice.rectified:
        return False
    half, own = view_sizes(size)[camera.layout], camera.view.lens.camera
    if choice.lens:
        return same_aspect(choice.lens.camera.size, half)
    is_squeezed = not 2 / 3 < own.fx / own.fy < 3 / 2  # joined, its views have the shape of one plain frame
    if is_squeezed or not same_aspect(own.size, half):
        return False
    if choice.focal_px is not None:
        return abs(own.resized(half).fx / choice.focal_px - 1) <= SAME_FOCAL
    return choice.resized or own.size == half


def _stated_lens(size: Size, choice: CameraChoice, trained: Cameras) -> Lens | None:
    if choice.focal_px is not None:
        check_focal(choice.focal_px, size)
        return _lens_of_focal(size, choice.focal_px, [camera.lens(choice.rectified) for camera in trained])
    if choice.lens is None:
        return None
    made_for = choice.lens.camera.size
    if made_for != size and not (choice.resized and same_aspect(made_for, size)):
        fix = " If it was only resized, and not cropped, pass --resized." * same_aspect(made_for, size)
        raise UserError(f"The image is {size_text(size)}, but the camera's frames are {size_text(made_for)}.{fix}")
    return choice.lens.resized(size)


def _lens_of_focal(size: Size, focal_px: float, known: list[Lens]) -> Lens:
    """A training camera's shape and focal length name that camera, with its principal point and distortion."""
    alike = [lens.resized(size) for lens in known if same_aspect(lens.camera.size, size)]
    own = min(alike, key=lambda lens: abs(lens.camera.fx - focal_px), default=None)
    if own is None or abs(own.camera.fx / focal_px - 1) > SAME_FOCAL:
        return Lens(Camera.centred(size, focal_px))
    return replace(own, camera=replace(own.camera, fx=focal_px, fy=own.camera.fy * focal_px / own.camera.fx))


def _own_cameras(size: Size, choice: CameraChoice, exif: Exif, trained: Cameras) -> list[TrainedCamera]:
    """The training cameras that may have taken the image."""
    shaped = [camera for camera in trained if same_aspect(camera.lens(choice.rectified).camera.size, size)]
    sized = [camera for camera in shaped if camera.lens(choice.rectified).camera.size == size]
    if choice.resized:
        return sized or shaped or [one for one in trained if one.view.is_resize and one.view.camera.size == size]
    lens = exif.lens
    if lens is None:
        return sized
    # A whole photo through the training lens needs no word from the user, at any size.
    whole = [one for one in shaped if exif.is_uncropped and one.exif_lenses and _focal_fits(lens, one)]
    return [one for one in sized if _is_own_lens(lens, one)] or [one for one in whole if _is_own_lens(lens, one)]


def _is_own_lens(lens: ExifLens, camera: TrainedCamera) -> bool:
    if camera.exif_lenses:
        return any(map(lens.may_be, camera.exif_lenses))
    return _focal_fits(lens, camera) if lens.focal_35_mm else camera.exif_lenses is None


def _focal_fits(lens: ExifLens, camera: TrainedCamera) -> bool:
    own = camera.view.lens.camera
    return abs((lens.focal_px(own.size) or 0) / own.fx - 1) <= EXIF_FOCAL_ERROR


def _own_route(size: Size, rectified: bool, cameras: list[TrainedCamera]) -> Route:
    lenses = [camera.lens(rectified) for camera in cameras]
    # How wide each view is, across its diagonal and its axes: a focal length or a distortion changes that.
    corners = np.array([(0.1, 0.1), (0.1, 0.5), (0.5, 0.1)])
    spans = np.array(
        [lens.rays((1 - corners) * lens.camera.size) - lens.rays(corners * lens.camera.size) for lens in lenses]
    )
    spans = np.linalg.norm(spans, axis=2)
    if (np.ptp(spans, axis=0) > SAME_FOCAL * spans.min(axis=0)).any():
        raise UserError(
            f"The model knows several different cameras that fit a {size_text(size)} image. "
            "Give its camera with --focal or --calibration."
        )
    camera, lens = cameras[0], cameras[0].lens(rectified)
    view = replace(View(lens, camera.view.camera) if rectified else camera.view, lens=lens.resized(size))
    kind = ("rectified" if lens.is_ideal else "raw") + ", resized" * (lens.camera.size != size)
    facts = f"{kind}, focal length {view.lens.camera.fx:.1f} px"
    return Route(view, camera, f"{size_text(size)} frames: taken as the training camera's ({facts})")


def _refusal(size: Size, choice: CameraChoice, exif: Exif, trained: Cameras) -> str:
    sizes = sorted({camera.lens(choice.rectified).camera.size for camera in trained})
    image, own = f"A {size_text(size)} image", f"the training camera's ({', '.join(map(size_text, sizes))})"
    fix = "Give its camera with --focal or --calibration."
    if exif.lens and exif.lens.focal_35_mm and not exif.is_uncropped:
        fix = f"Its EXIF's focal length is of no use, since it may have been cropped. {fix}"
    if any(one in view_sizes(size).values() for one in sizes):
        fix += " If it holds both views, crop it to the left one instead."
    if choice.resized or not _fits_if_resized(size, choice, trained):
        return f"{image} is not shaped like {own}. {fix}"
    cause = f"is not the size of {own}, so it could be a crop or another camera's"
    if size in sizes:
        cause = "names another lens in its EXIF than the training frames did"
    return f"{image} {cause}. {fix} If it is the training camera's whole frame, at any size, pass --resized."


def _fits_if_resized(size: Size, choice: CameraChoice, trained: Cameras) -> bool:
    resized = replace(choice, resized=True)
    return bool(_own_cameras(size, resized, Exif(), trained)) or any(
        _holds_both_views(size, resized, camera) for camera in trained
    )
