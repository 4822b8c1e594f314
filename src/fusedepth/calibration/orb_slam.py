"""The settings files of ORB-SLAM 2 and 3. Their lengths are in metres."""

from dataclasses import replace
from typing import Any

import numpy as np

from fusedepth.calibration import opencv
from fusedepth.calibration.arrays import storage_tree
from fusedepth.calibration.formats import (
    Calibration,
    Document,
    FrameFacts,
    lens_from,
    matrix_of,
    numbers,
    only,
    posed,
    single_camera,
    size_from,
)
from fusedepth.geometry.camera import Rig, Size
from fusedepth.geometry.rectification import Rectification
from fusedepth.geometry.view import Lens

SIGNATURE = r"^[ \t]*Camera1?\.fx\s*:"
TERMS = {"pinhole": "k1 k2 p1 p2 k3", "kannalabrandt8": "k1 k2 k3 k4", "rectified": ""}
POSES = ("Stereo.T_c1_c2", "Tlr")


def _stated_size(values: dict[str, Any], frames: Size) -> Size | None:
    if "Camera.width" not in values:
        return None
    size = size_from([values["Camera.width"], values["Camera.height"]])
    # ORB-SLAM 2 never reads the size, and its own KITTI files give that of another day's crop.
    return frames if "Camera.fx" in values and np.allclose(size, frames, rtol=0.02) else size


def _lens(values: dict[str, Any], size: Size, camera: str = "") -> Lens:
    camera = camera or ("Camera1" if "Camera1.fx" in values else "Camera")
    kind = values.get("Camera.type", "PinHole").lower()
    if kind not in TERMS:
        raise ValueError(f"the camera type '{kind}' is not supported")
    matrix = matrix_of(*(values[f"{camera}.{key}"] for key in ("fx", "fy", "cx", "cy")))
    distortion = [values.get(f"{camera}.{key}", 0) for key in TERMS[kind].split()]
    return lens_from(size, matrix, distortion, kind == "kannalabrandt8")


def _is_stereo(values: dict[str, Any]) -> bool:
    # An RGB-D camera's baseline is its projector's, or made up.
    is_rgbd = any(key.endswith("DepthMapFactor") for key in values)
    return bool(values.keys() & {*POSES, "LEFT.K"} or (values.keys() & {"Stereo.b", "Camera.bf"} and not is_rgbd))


def read_single(documents: list[Document], frames: FrameFacts) -> Calibration | None:
    values = storage_tree(only(documents)[0])
    size = _stated_size(values, frames.size)
    return None if _is_stereo(values) else single_camera(_lens(values, size or frames.size), size is not None)


def read(documents: list[Document], frames: FrameFacts) -> Calibration:
    values = storage_tree(only(documents)[0])
    if not _is_stereo(values):
        raise ValueError("it describes one camera, not a stereo pair")
    if "LEFT.K" in values:
        return replace(opencv.read(documents, frames), states_unit=True)
    size = _stated_size(values, frames.size)
    left = _lens(values, size or frames.size)
    if pose := next((key for key in POSES if key in values), None):
        left_from_right = np.vstack([numbers(values[pose], -1, 4)[:3], [0, 0, 0, 1]])
        rectification = posed([left, _lens(values, left.camera.size, "Camera2")], np.linalg.inv(left_from_right))
        return Calibration(rectification, size is not None, states_rectified=False, numbered=True)
    if not left.is_ideal:
        raise ValueError("its cameras are raw, but it lacks the second one's pose, Stereo.T_c1_c2")
    baseline_m = numbers(values["Stereo.b"] if "Stereo.b" in values else values["Camera.bf"] / left.camera.fx)[0]
    return Calibration(Rectification.unneeded(Rig(left.camera, left.camera.cx, float(baseline_m))), size is not None)
