"""Our own rig file: TOML that a person can type. docs/calibrations.md describes it."""

import json
import tomllib
from typing import Any

from fusedepth.calibration.formats import (
    Calibration,
    Document,
    FrameFacts,
    lens_from,
    numbers,
    only,
    rotation_from,
    single_camera,
)
from fusedepth.geometry.camera import Camera, Rig
from fusedepth.geometry.rectification import Rectification
from fusedepth.geometry.view import Lens
from fusedepth.settings import Count, Positive, Settings

SIGNATURE = r"^\s*(focal_px|baseline_m|translation_mm?)\s*=|^\s*matrix\s*=\s*\["


class RectifiedRig(Settings):
    size: tuple[Count, Count]
    focal_px: Positive
    baseline_m: float
    cx: float | None = None
    cy: float | None = None
    right_cx: float | None = None


class RawCamera(Settings):
    matrix: list[Any]
    distortion: list[Any]


class OneCamera(Settings):
    """By its matrix and distortion or, for an ideal lens, by its focal length."""

    size: tuple[Count, Count]
    fisheye: bool = False
    matrix: list[Any] | None = None
    distortion: tuple[Any, ...] = ()
    focal_px: Positive | None = None
    cx: float | None = None
    cy: float | None = None


class RawRig(Settings):
    size: tuple[Count, Count]
    fisheye: bool = False
    rotation: list[Any]
    translation_m: list[Any] | None = None
    translation_mm: list[Any] | None = None
    left: RawCamera
    right: RawCamera


def _camera(stated: RectifiedRig | OneCamera, focal_px: float) -> Camera:
    centre = Camera.centred(stated.size, focal_px)
    cx, cy = (centre.cx if stated.cx is None else stated.cx), (centre.cy if stated.cy is None else stated.cy)
    return Camera(*stated.size, focal_px, focal_px, cx, cy)


def read_single(documents: list[Document], frames: FrameFacts) -> Calibration | None:
    values = tomllib.loads(only(documents)[0].text)
    if values.keys() & {"left", "baseline_m"}:
        return None
    one = OneCamera.model_validate(values)
    if (one.matrix is None) == (one.focal_px is None) or (one.matrix and values.keys() & {"cx", "cy"}):
        raise ValueError("one camera needs either a matrix, or focal_px with an optional cx and cy")
    matrix = one.matrix if one.focal_px is None else _camera(one, one.focal_px).matrix
    return single_camera(lens_from(one.size, matrix, one.distortion, one.fisheye))


def read(documents: list[Document], frames: FrameFacts) -> Calibration:
    values = tomllib.loads(only(documents)[0].text)
    if "matrix" in values:
        raise ValueError("it describes one camera, not a stereo pair")
    if "left" not in values:
        rig = RectifiedRig.model_validate(values)
        camera = _camera(rig, rig.focal_px)
        right_cx = camera.cx if rig.right_cx is None else rig.right_cx
        return Calibration(Rectification.unneeded(Rig(camera, right_cx, rig.baseline_m)))

    raw = RawRig.model_validate(values)
    if (raw.translation_m is None) == (raw.translation_mm is None):
        raise ValueError("it needs one of translation_m and translation_mm")
    translation_m = numbers(raw.translation_m, 3) if raw.translation_m else numbers(raw.translation_mm, 3) / 1000
    left, right = (lens_from(raw.size, side.matrix, side.distortion, raw.fisheye) for side in (raw.left, raw.right))
    rectification = Rectification.of_pose(left, right, rotation_from(raw.rotation), translation_m)
    return Calibration(rectification, states_rectified=False)


def one_camera_text(lens: Lens) -> str:
    matrix, distortion = lens.camera.matrix.tolist(), lens.distortion
    camera = OneCamera(size=lens.camera.size, fisheye=lens.fisheye, matrix=matrix, distortion=distortion)
    return _text(camera.model_dump(exclude_none=True))


def raw_rig_text(left: Lens, right: Lens, rotation_vector: Any, translation_m: Any) -> str:
    cameras = [
        RawCamera(matrix=lens.camera.matrix.tolist(), distortion=list(lens.distortion)) for lens in (left, right)
    ]
    rig = RawRig(
        size=left.camera.size,
        fisheye=left.fisheye,
        rotation=numbers(rotation_vector, 3).tolist(),
        translation_m=numbers(translation_m, 3).tolist(),
        left=cameras[0],
        right=cameras[1],
    )
    return _text(rig.model_dump(exclude_none=True))


def _text(values: dict[str, Any]) -> str:
    """TOML with each matrix on one line, as a person would type it. JSON spells such values alike."""
    tables = {name: value for name, value in values.items() if isinstance(value, dict)}
    lines = [f"{name} = {json.dumps(value)}\n" for name, value in values.items() if name not in tables]
    return "".join([*lines, *(f"\n[{name}]\n{_text(table)}" for name, table in tables.items())])
