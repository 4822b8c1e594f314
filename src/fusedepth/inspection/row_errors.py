"""What explains the row gaps of rectified matches, each pair's given as (N, 2, 2) pixels."""

import numpy as np

from fusedepth.geometry.camera import Camera

PITCH, ROLL, YAW, RISE, ADVANCE = range(5)
MOTION_SHARE = 0.65  # of the gaps left unexplained; real rigs in step leave 0.75 or more


def _fit(camera: Camera, pixels: np.ndarray, causes: list[int]) -> tuple[np.ndarray, np.ndarray]:
    """Each cause's size, and the gaps that remain. By least absolute error, which false matches hardly move."""
    x, y = ((pixels[:, 1] - (camera.cx, camera.cy)) / (camera.fx, camera.fy)).T
    disparity = (pixels[:, 0, 0] - pixels[:, 1, 0]) / camera.fx
    effects = camera.fy * np.column_stack([1 + y * y, x, x * y, disparity, disparity * y])[:, causes]
    gaps = pixels[:, 0, 1] - pixels[:, 1, 1]
    left = np.abs(gaps - np.median(gaps))
    for _ in range(20):
        weights = 1 / np.sqrt(np.maximum(left, 0.1)) * (left <= 4 * np.median(left))
        sizes = np.linalg.lstsq(effects * weights[:, None], gaps * weights)[0]
        left = np.abs(gaps - effects @ sizes)
    return sizes, left


def steady_turn(camera: Camera, pairs: list[np.ndarray]) -> tuple[float, float]:
    """The right camera's pitch and roll that best line up all the pairs. Rows say too little of its yaw."""
    pitch, roll = _fit(camera, np.concatenate(pairs), [PITCH, ROLL])[0].tolist()
    return round(pitch, 7), round(roll, 7)  # the same on any machine, as the cache's key needs


def shows_motion(camera: Camera, pairs: list[np.ndarray]) -> bool:
    """Whether a move between each pair's two exposures explains the gaps far better than a camera that has turned."""
    steady = _fit(camera, np.concatenate(pairs), [PITCH, ROLL, YAW])[1]
    moving = np.concatenate([_fit(camera, pixels, [PITCH, ROLL, YAW, RISE, ADVANCE])[1] for pixels in pairs])
    return bool(np.median(moving) < MOTION_SHARE * np.median(steady))
