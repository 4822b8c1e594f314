"""Our own rig file: TOML that a person can type. docs/calibrations.md describes it."""

import tomllib
from typing import Any

import tomli_w

from fusedepth.calibration.formats import (
    Calibration,
    Document,
    FrameFacts,
    lens_from,
    numbers,
    only,
    rotation_from,
)
from fusedepth.geometry.camera import Camera, Rig
from fusedepth.geometry.rectification import Rectification
from fusedepth.geometry.view import Lens
from fusedepth.settings import Count, Positive, Settings

SIGNATURE = r"^\s*(focal_px|baseline_m|translation_mm?)\s*="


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


class RawRig(Settings):
    size: tuple[Count, Count]
    fisheye: bool = False
    rotation: list[Any]
    translation_m: list[Any] | None = None
    translation_mm: list[Any] | None = None
    left: RawCamera
    right: RawCamera


def read(documents: list[Document], frames: FrameFacts) -> Calibration:
    values = tomllib.loads(only(documents)[0].text)
    if "left" not in values:
        rig = RectifiedRig.model_validate(values)
        centre = Camera.centred(rig.size, rig.focal_px)
        cx, cy = (centre.cx if rig.cx is None else rig.cx), (centre.cy if rig.cy is None else rig.cy)
        camera = Camera(*rig.size, rig.focal_px, rig.focal_px, cx, cy)
        right_cx = cx if rig.right_cx is None else rig.right_cx
        return Calibration(Rectification.unneeded(Rig(camera, right_cx, rig.baseline_m)))

    raw = RawRig.model_validate(values)
    if (raw.translation_m is None) == (raw.translation_mm is None):
        raise ValueError("it needs one of translation_m and translation_mm")
    translation_m = numbers(raw.translation_m, 3) if raw.translation_m else numbers(raw.translation_mm, 3) / 1000
    left, right = (lens_from(raw.size, side.matrix, side.distortion, raw.fisheye) for side in (raw.left, raw.right))
    rectification = Rectification.of_pose(left, right, rotation_from(raw.rotation), translation_m)
    return Calibration(rectification, states_rectified=False)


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
    return tomli_w.dumps(rig.model_dump(exclude_none=True))
