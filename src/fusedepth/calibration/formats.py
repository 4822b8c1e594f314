"""What the calibration readers take and give."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from fusedepth.geometry.camera import Camera, Rig, Size
from fusedepth.geometry.rectification import Rectification, flat
from fusedepth.geometry.view import Lens


@dataclass(frozen=True)
class Document:
    path: Path
    text: str

    def has(self, pattern: str) -> bool:
        return re.search(pattern, self.text, re.MULTILINE) is not None

    def yaml(self) -> Any:
        # OpenCV's "%YAML:1.0" line is not YAML, and `rostopic echo` ends each message with "---".
        text = re.sub(r"^\s*%YAML.*", "", self.text, flags=re.MULTILINE)
        return next(filter(None, yaml.safe_load_all(text.replace("\t", "    "))))


@dataclass(frozen=True)
class FrameFacts:
    """What a reader may need to know about the footage."""

    size: Size
    path: Path = Path()


@dataclass(frozen=True)
class Calibration:
    rectification: Rectification
    states_size: bool = True
    """If not, the frames' size stands in."""
    states_unit: bool = True
    states_rectified: bool = True
    """The rectified camera is the file's own, so footage that was rectified with it can be read."""
    numbered: bool = False
    """Its cameras are a first and a second, not a left and a right."""

    @property
    def is_reversed(self) -> bool:
        """Its first camera is the right one."""
        return self.rectification.rig.baseline_m < 0


SingleCamera = tuple[Lens, bool]
"""From a file that describes one camera: its lens, and whether the file states its size."""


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
