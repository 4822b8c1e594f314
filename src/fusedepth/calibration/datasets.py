"""Middlebury's and Cityscapes' calibrations. Both describe rectified cameras."""

import json
import re

from fusedepth.calibration.formats import (
    Calibration,
    Document,
    FrameFacts,
    camera_from,
    matrix_of,
    numbers,
    only,
    size_from,
)
from fusedepth.geometry.camera import Rig
from fusedepth.geometry.rectification import Rectification

MIDDLEBURY_SIGNATURE = r"^\s*cam0\s*=\s*\["
CITYSCAPES_SIGNATURE = r'\A(?=(?s:.*)"baseline")(?s:.*)"u0"'
CITYSCAPES_SIZE = (2048, 1024)


def read_middlebury(documents: list[Document], frames: FrameFacts) -> Calibration:
    values = dict(re.findall(r"^\s*(\w+)\s*=(.*)$", only(documents)[0].text, re.MULTILINE))
    left, right = (numbers(re.findall(r"[^\s\[\];,]+", values[key]), 3, 3) for key in ("cam0", "cam1"))
    camera = camera_from(size_from([values["width"], values["height"]]), left)
    baseline_m = float(numbers(values["baseline"])[0]) / 1000
    return Calibration(Rectification.unneeded(Rig(camera, float(right[0, 2]), baseline_m)))


def read_cityscapes(documents: list[Document], frames: FrameFacts) -> Calibration:
    values = json.loads(only(documents)[0].text)
    fx, fy, cx, cy = (values["intrinsic"][key] for key in ("fx", "fy", "u0", "v0"))
    # The file has no size, but the data set has only one.
    is_original = abs(cx / CITYSCAPES_SIZE[0] - 0.5) < 0.1
    size = CITYSCAPES_SIZE if is_original else frames.size
    camera = camera_from(size, matrix_of(fx, fy, cx, cy))
    rig = Rig(camera, camera.cx, float(numbers(values["extrinsic"]["baseline"])[0]))
    return Calibration(Rectification.unneeded(rig), states_size=is_original)
