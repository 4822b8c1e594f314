"""Which camera took a ROS topic's images, for bags and the node alike."""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from fusedepth.calibration.formats import lens_from
from fusedepth.calibration.ros import IS_FISHEYE
from fusedepth.errors import UserError
from fusedepth.geometry.camera import Size
from fusedepth.geometry.view import Lens
from fusedepth.model.routes import CameraChoice

Choice = CameraChoice | Callable[[Size], CameraChoice]
"""What the user says of the camera. It is a function of the frames' size if that takes a calibration file."""

_RECTIFIED = re.compile(r"(?<![a-z])rect(ified)?(?![a-z])")  # image_rect, image_rect_color, rect/image


def info_topic(image_topic: str) -> str:
    """Beside the image, as image_transport has it."""
    return image_topic.removesuffix("/compressed").rpartition("/")[0] + "/camera_info"


def states_camera(choice: Choice) -> bool:
    return callable(choice) or choice.camera is not None or choice.focal_px is not None


def choice_for_topic(given: Choice, topic: str, info: Any, known: tuple[Lens, ...]) -> Choice:
    """The user's word wins, then the CameraInfo `info`, which may be None. `known` are the model's lenses."""
    is_named_rectified = bool(_RECTIFIED.search(topic))
    if callable(given) or given.camera is not None:
        return given
    is_unlike_training = is_named_rectified and not all(lens.is_ideal for lens in known)
    if given.focal_px is not None:  # it may name the training camera, whose distortion these frames no longer have
        return replace(given, rectified=given.rectified or is_unlike_training)
    if info is not None and (lens := _lens_of(info, given.rectified or is_named_rectified, info_topic(topic))):
        return CameraChoice(lens, resized=given.resized)
    if is_unlike_training and not given.rectified:
        raise UserError(
            f"{topic}: seems to be rectified, but has no camera_info to say how, and the model was trained on raw "
            "frames. Use the raw topic, or give its camera with --focal."
        )
    return given


def _lens_of(info: Any, is_rectified: bool, name: str) -> Lens | None:
    """K and D describe the raw image and P the rectified one, both before any region of interest or binning."""
    d, k, p = (np.array(getattr(info, key if hasattr(info, key) else key.upper()), float) for key in "dkp")
    if not k[0]:
        return None  # the mark of a camera that was never calibrated
    size, model, roi = (info.width, info.height), info.distortion_model.lower(), info.roi
    try:
        if min(size) < 1:
            raise ValueError("it states no image size")
        if is_rectified:
            lens = lens_from(size, p.reshape(3, 4)[:, :3], [])
        elif model in IS_FISHEYE or not d.any():
            lens = lens_from(size, k, d, IS_FISHEYE.get(model, False))
        else:
            raise ValueError(f"the distortion model '{model}' is not supported")
        if roi.width and roi.height and (roi.width, roi.height) != size:
            if is_rectified and roi.do_rectify and d.any():
                raise ValueError("it does not say where its region of interest lies once rectified")
            lens = replace(lens, camera=lens.camera.cropped(roi.x_offset, roi.y_offset, (roi.width, roi.height)))
    except ValueError as error:
        raise UserError(f"{name}: cannot be used: {error}. Give the camera with --calibration.") from None
    return lens.resized((max(1, lens.width // (info.binning_x or 1)), max(1, lens.height // (info.binning_y or 1))))


def ros_distortion(lens: Lens) -> tuple[str, np.ndarray]:
    """CameraInfo's `distortion_model` and D."""
    count = 4 if lens.fisheye else next(count for count in (5, 8, 12, 14) if not lens.coefficients[count:].any())
    return {4: "equidistant", 5: "plumb_bob"}.get(count, "rational_polynomial"), lens.coefficients[:count]
