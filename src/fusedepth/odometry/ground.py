"""The ground ahead of a camera that moves along it.

A plane is the vector p for which p . ray is a point's inverse depth: its normal, over its distance from the camera.
"""

import cv2
import numpy as np

from fusedepth.geometry.camera import Camera, ray_map
from fusedepth.geometry.motion import Motion, unit

HALF_WIDTH, REACH = 1.1, 9.0  # of the patch that is taken for ground, in camera heights
SAMPLES, MIN_SAMPLES = 2000, 300
STEPS = np.geomspace(0.02, 1.8, 72, dtype=np.float32)  # a step's length, in camera heights
MIN_LIKENESS, MIN_LEAD = 0.4, 0.08  # correlations: of the best plane, and over those a third nearer or farther


def ground_plane(images: np.ndarray, valid: np.ndarray, camera: Camera, motion: Motion) -> np.ndarray | None:
    """From two `levelled` images, in the first one's frame and in the unit of the motion's shift, of length 1.

    Roads have few corners, and flow falls short on their slant. So whole planes are tried on the pixels.
    """
    # The view in front is searched, since the one behind holds all of its ground.
    if motion.heading[2] <= 0:
        return _searched(images, valid, camera, motion)
    plane = _searched(images[::-1], valid, camera, motion.reversed())
    return None if plane is None else motion.rotation.T @ plane


def _searched(images: np.ndarray, valid: np.ndarray, camera: Camera, motion: Motion) -> np.ndarray | None:
    heading = motion.heading
    down = unit(np.array([0, 1, 0]) - heading * heading[1])
    right = unit(np.cross(down, [0, 0, 1]))
    every = max(1, round(np.sqrt(valid.size / SAMPLES / 12)))
    rays = ray_map(camera)[::every, ::every]
    drop, aside = rays @ down.astype(np.float32), rays @ right.astype(np.float32)
    chosen = (drop > 1 / REACH) & (np.abs(aside) < HALF_WIDTH * drop) & valid[::every, ::every]
    if chosen.sum() < MIN_SAMPLES or abs(heading[1]) > 0.7:
        return None
    some = np.linspace(0, chosen.sum() - 1, min(SAMPLES, chosen.sum())).astype(int)
    rays, own = rays[chosen][some], images[0, ::every, ::every][chosen][some].astype(np.float32)
    turned, shift = (rays @ motion.rotation.T).T.astype(np.float32), motion.shift.astype(np.float32)
    own -= own.mean()

    def likeness(planes: np.ndarray) -> np.ndarray:
        points = turned[:, None] + shift[:, None, None] * (planes.astype(np.float32) @ rays.T)
        columns, rows, inside = camera.pixels_of(np.moveaxis(points, 0, -1))
        other = (cv2.remap(images[1], columns, rows, cv2.INTER_LINEAR) - np.float32(128)) * inside
        other -= other.mean(axis=1, keepdims=True)
        return other @ own / (np.linalg.norm(other, axis=1) * np.linalg.norm(own) + 1e-6)

    coarse = likeness(STEPS[:, None] * down)
    best = int(coarse.argmax())
    plane, tilt = STEPS[best] * down, np.cross(down, heading)
    offsets = np.indices((5, 5)).reshape(2, -1).T - 2
    for fineness in (0.03, 0.01):
        planes = plane + fineness * STEPS[best] * offsets @ np.stack([down, 1.5 * tilt])
        scores = likeness(planes)
        plane = planes[scores.argmax()]
    rivals = coarse[np.abs(np.log(STEPS / STEPS[best])) > 0.3]
    is_clear = scores.max() > max(MIN_LIKENESS, rivals.max() + MIN_LEAD) and 0 < best < len(STEPS) - 1
    return plane if is_clear else None
