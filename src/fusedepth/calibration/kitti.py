"""KITTI's raw, odometry, object and 2015 calibrations."""

import re

import numpy as np

from fusedepth.calibration.formats import (
    Calibration,
    Document,
    FrameFacts,
    camera_from,
    lens_from,
    numbers,
    only,
    rig_from_projections,
    single_camera,
    size_from,
    stated_rectification,
)
from fusedepth.geometry.rectification import Rectification
from fusedepth.geometry.view import Lens

SIGNATURE = r"^\s*(P_rect_0[02]|P[02])\s*:[ \t]*[-+]?\d"
LEFT_TO_RIGHT = (2, 0, 3, 1)
# The odometry and object files state no size, but each of the five recording days has its own focal length.
SIZE_BY_FOCAL = {
    721.538: (1242, 375),
    707.049: (1224, 370),
    718.335: (1238, 374),
    707.091: (1226, 370),
    718.856: (1241, 376),
}


def entries(text: str) -> dict[str, np.ndarray]:
    lines = re.findall(r"^\s*(\w+)\s*:(.*)$", text, re.MULTILINE)
    return {key: numbers(values.split()) for key, values in lines if key != "calib_time"}


def read_single(documents: list[Document], frames: FrameFacts) -> Calibration | None:
    """For a file that keeps just one camera's projection."""
    projections = [value for key, value in entries(only(documents)[0].text).items() if re.match(r"P(\d|_rect)", key)]
    if len(projections) > 1:
        return None
    size = SIZE_BY_FOCAL.get(round(projections[0][0], 3))
    return single_camera(Lens(camera_from(size or frames.size, numbers(projections[0], 3, 4))), size is not None)


def read(documents: list[Document], frames: FrameFacts) -> Calibration:
    values = entries(only(documents)[0].text)
    folders = (re.search(r"(?:^|/)image_0?([0-3])/(?:[^/]+/)?[^/]+$", view) for view in frames.views)
    cameras = sorted({int(folder[1]) for folder in folders if folder}, key=LEFT_TO_RIGHT.index)
    if len(cameras) == len(frames.views) == 1:
        cameras = [cameras[0] // 2 * 2, cameras[0] // 2 * 2 + 1]
    elif len(cameras) != 2:
        cameras = [2, 3] if {"P2", "P_rect_02"} & values.keys() else [0, 1]
    if f"P{cameras[0]}" in values:
        projections = [values[f"P{camera}"] for camera in cameras]
        known_size = SIZE_BY_FOCAL.get(round(projections[0][0], 3))
        rig = rig_from_projections(known_size or frames.size, *projections)
        return Calibration(Rectification.unneeded(rig), states_size=known_size is not None)

    def both(key: str) -> list[np.ndarray]:
        return [values[f"{key}_0{camera}"] for camera in cameras]

    states_size = f"S_rect_0{cameras[0]}" in values
    rig = rig_from_projections(size_from(both("S_rect")[0]) if states_size else frames.size, *both("P_rect"))
    if f"S_0{cameras[0]}" in values and size_from(both("S")[0]) == frames.size != rig.left.size:
        lenses = [lens_from(frames.size, *raw) for raw in zip(both("K"), both("D"))]  # the "extract" drives
        return Calibration(stated_rectification(lenses, both("R_rect"), rig))
    return Calibration(Rectification.unneeded(rig), states_size)
