"""What the calibration readers take and give."""

import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from fusedepth.calibration.plain_yaml import load_yaml
from fusedepth.geometry.camera import Camera, Rig, Size
from fusedepth.geometry.rectification import Rectification, flat
from fusedepth.geometry.view import NO_ROTATION, Lens

RIGHT_CAMERA = r"right([_-]?(\d+|cam\w*|images?|frames|img8bit))?|r|image_0?[13]|infra2|fisheye2"


@dataclass(frozen=True)
class Document:
    path: Path
    text: str

    def has(self, pattern: str) -> bool:
        return re.search(pattern, self.text, re.MULTILINE) is not None

    def yaml(self) -> Any:
        return load_yaml(self.text)


@dataclass(frozen=True)
class FrameFacts:
    """What a reader may need to know about the footage."""

    size: Size
    views: tuple[str, ...] = ()
    """Where the left and the right frames come from: a bag's topics, or a file of each. One, for one camera."""

    def names(self, pattern: str) -> bool:
        """Whether one camera's topic, file or nearest folders have such a name."""
        parts = re.sub(r"\.\w+$", "", self.views[0].lower()).split("/")[-3:] if len(self.views) == 1 else []
        return any(re.fullmatch(pattern, part) for part in parts)

    @property
    def is_second_camera(self) -> bool:
        return self.names(f"{RIGHT_CAMERA}|cam1")

    @property
    def is_rectified_topic(self) -> bool:
        """RealSense's `image_rect_raw` is not: its camera_info describes it as it is."""
        return any(re.search(r"/image_rect(_color)?(/compressed)?$", view) for view in self.views)


@dataclass(frozen=True)
class Calibration:
    rectification: Rectification
    states_size: bool = True
    """If not, the frames' size stands in."""
    states_unit: bool = True
    states_rectified: bool = True
    """The rectified camera is the file's own, so footage that was rectified with it can be read."""
    states_lens_model: bool = True
    """If not, its coefficients could be a fisheye's or a pinhole's, and are held as a pinhole's."""
    was_resized: bool = False
    names_views: bool = False
    """Its cameras were picked by the views' names, so the two are in the same order."""
    numbered: bool = False
    """Its cameras are a first and a second, not a left and a right."""

    @property
    def is_reversed(self) -> bool:
        """Its first camera is the right one."""
        return self.rectification.rig.baseline_m < 0

    def left_first(self) -> "Calibration":
        return replace(self, rectification=self.rectification.swapped()) if self.is_reversed else self


def single_camera(lens: Lens, states_size: bool = True, states_lens_model: bool = True) -> Calibration:
    """A rig of one camera twice over, which gets it the same checks against the frames."""
    twice = Rectification((lens, lens), (NO_ROTATION, NO_ROTATION), Rig(lens.camera, lens.camera.cx, 1.0))
    return Calibration(twice, states_size, states_rectified=False, states_lens_model=states_lens_model)


def tells_lens_model(*distortions: Any) -> bool:
    """Whether the coefficients alone show a pinhole: OpenCV gives a fisheye four, and a pinhole four or more."""
    return not all(numbers(one).size == 4 and numbers(one).any() for one in distortions)


def numbers(values: Any, *shape: int) -> np.ndarray:
    array = np.array(values, dtype=float)
    if not np.isfinite(array).all():
        raise ValueError("it holds a value that is not a number")
    return array.reshape(shape or -1)


def size_from(values: Any) -> Size:
    width, height = numbers(values, 2).astype(int).tolist()
    if min(width, height) < 1:
        raise ValueError(f"its image size is {width}x{height}")
    return width, height


def rotation_from(values: Any) -> np.ndarray:
    """From a matrix or a rotation vector."""
    if numbers(values).size == 3:
        return cv2.Rodrigues(numbers(values))[0]
    rotation = numbers(values, 3, 3)
    if not np.allclose(rotation @ rotation.T, np.eye(3), atol=0.01):
        raise ValueError("its rotation matrix is not a rotation")
    return rotation


def camera_from(size: Size, matrix: np.ndarray) -> Camera:
    if min(matrix[0, 0], matrix[1, 1]) <= 0:
        raise ValueError("a focal length is not positive")
    if matrix[2, :2].any():
        raise ValueError("a camera matrix is transposed; its last row must be 0, 0, 1")
    return Camera.from_matrix(size, matrix)


def lens_from(size: Size, matrix: Any, distortion: Any, fisheye: bool = False) -> Lens:
    coefficients = np.trim_zeros(numbers(distortion), "b")
    if len(coefficients) > (4 if fisheye else 14):
        raise ValueError("it has too many distortion coefficients")
    return Lens(camera_from(size, numbers(matrix, 3, 3)), tuple(coefficients.tolist()), fisheye)


def matrix_of(fx: Any, fy: Any, cx: Any, cy: Any) -> np.ndarray:
    return numbers([fx, 0, cx, 0, fy, cy, 0, 0, 1], 3, 3)


def posed(lenses: list[Lens], second_from_first: np.ndarray) -> Rectification:
    """From a 4x4 transform."""
    rotation, translation = rotation_from(second_from_first[:3, :3]), second_from_first[:3, 3]
    return Rectification.of_pose(lenses[0], lenses[1], rotation, translation)


def rig_from_projections(size: Size, left: Any, right: Any) -> Rig:
    """Both matrices may be offset from a third camera, as KITTI's are."""
    left, right = numbers(left, 3, 4), numbers(right, 3, 4)
    camera = camera_from(size, left)
    return Rig(camera, float(right[0, 2]), float(left[0, 3] - right[0, 3]) / camera.fx)


def stated_rectification(lenses: list[Lens], rotations: list[Any], rig: Rig) -> Rectification:
    left, right = (flat(rotation_from(rotation)) for rotation in rotations)
    return Rectification((lenses[0], lenses[1]), (left, right), rig)


def only(documents: list[Document], count: int = 1) -> list[Document]:
    if len(documents) != count:
        raise ValueError(f"this format takes {count} file(s), not {len(documents)}; choose with --calibration")
    return documents
