"""Things that move along the road match as well as still ones do, but at a depth where they cannot stand.

A car that goes the camera's way seems too far, and so sunk into the ground. One that comes towards it seems too near,
and so floats. Either is left without hints, and parked cars teach what its depth is.
"""

import cv2
import numpy as np

from fusedepth.geometry.camera import Camera, ray_map
from fusedepth.geometry.thin import filled

SUNK, FLOATING = 1.3, 1.55  # ratios of inverse depth to the ground's
SLOPE = 0.02  # radians by which the road ahead may rise or fall
TALL = 2.0  # camera heights
MIN_WIDTH = 0.015  # of the picture


def is_traffic(inverse: np.ndarray, known: np.ndarray, camera: Camera, ground: np.ndarray) -> np.ndarray:
    """(H, W), from inverse depth and the ground's plane in one unit."""
    if not known.any():
        return known
    per_height = float(np.linalg.norm(ground))
    floor = ray_map(camera) @ ground.astype(np.float32)
    slack, inverse = SLOPE * per_height, filled(inverse, known)
    gap = max(2, camera.height // 24)
    below = np.roll(np.where(np.abs(inverse - floor) < 0.15 * floor + slack, floor, np.inf), -gap, axis=0)
    block = np.ones((2, max(3, round(MIN_WIDTH * camera.width))), np.uint8)

    def standing_on(feet: np.ndarray) -> np.ndarray:
        """The ground's inverse depth at the nearest foot beneath each pixel, up to a vehicle's height."""
        feet = cv2.dilate(cv2.morphologyEx(feet.view(np.uint8), cv2.MORPH_OPEN, block), block) > 0
        foot = np.maximum.accumulate(np.where(feet, floor, 0)[::-1], axis=0)[::-1]
        return np.where((foot > 0) & (floor > (1 - TALL) * foot), foot, np.nan)

    sunk = standing_on(known & (SUNK * np.maximum(inverse, 0) < floor - slack))
    floating = standing_on((floor > 2 * slack) & (inverse > FLOATING * below + slack))
    return (1.1 * inverse < sunk) | (inverse > 1.25 * floating)
