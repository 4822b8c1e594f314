"""Depth from one camera's motion: matched with one partner frame, then sharpened and checked on them all."""

from functools import partial

import cv2
import numpy as np

from fusedepth.geometry.camera import Camera, ray_map
from fusedepth.geometry.motion import Motion
from fusedepth.geometry.thin import filled
from fusedepth.hints.epipolar import match_moved
from fusedepth.hints.source import Scene, Shot
from fusedepth.hints.traffic import is_traffic

ROUNDS = 3
NOISE = 6.0  # the variance of `_detail` between two views of one thing
MAX_DOUBT = 0.15  # of the frame's median inverse depth
MAX_MISFIT, MAX_UNMATCHED_MISFIT = 0.6, 0.3  # 1 is no likeness at all

_near = partial(cv2.GaussianBlur, ksize=(0, 0), sigmaX=1.5)


def q_from_motion(scene: Scene, shot: Shot) -> tuple[np.ndarray, np.ndarray]:
    """(1, h, w) q at the size for matching, NaN where unsure, and its standard error."""
    valid = scene.matching_valid[0]
    camera = scene.rig.left.resized(valid.shape[::-1])
    per_parallax = 1 / (scene.rig.baseline_m * camera.relative_focal)
    found = match_moved(shot.greys[:2], valid, camera, shot.motions[0], scene.max_parallax * per_parallax)
    if not (known := np.isfinite(found)).any():
        return found[None], found[None]
    typical = max(float(np.median(found[known])), 0.002 * per_parallax)
    start = cv2.medianBlur(filled(found, known), 3)
    if scene.ground is not None:  # a road's slant defeats matching, but its plane is a start that the pixels can check
        floor = ray_map(camera) @ scene.ground.astype(np.float32)
        start = np.where(~known & (floor > 0.75 * start), floor, start)
    inverse, doubt, misfit = _refined(start, typical, shot, camera, valid)
    # A limit that followed the pixel's own depth would keep the errors towards near, and drop those towards far.
    known = valid & (doubt < MAX_DOUBT * typical) & (misfit < np.where(known, MAX_MISFIT, MAX_UNMATCHED_MISFIT))
    if scene.ground is not None:
        known &= ~is_traffic(inverse, known, camera, scene.ground)
    return np.where(known, inverse, np.nan)[None] * camera.relative_focal, doubt[None] * camera.relative_focal


def _detail(grey: np.ndarray) -> np.ndarray:
    """The same at any exposure."""
    values = 100 * np.log(grey + np.float32(12))
    return values - cv2.GaussianBlur(values, (0, 0), 3)


def _refined(
    inverse: np.ndarray, typical: float, shot: Shot, camera: Camera, valid: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Lucas-Kanade along the epipolar lines. Gives (H, W) inverse depth, its standard error, and the misfit left."""
    own, *others = map(_detail, shot.greys)
    across, down = cv2.Sobel(own, -1, 1, 0, scale=camera.fx / 8), cv2.Sobel(own, -1, 0, 1, scale=camera.fy / 8)

    def seen_from(motion: Motion) -> np.ndarray:
        projection = np.column_stack([motion.rotation, motion.shift])
        return cv2.transform(cv2.merge([ray_map(camera), inverse]), projection)

    def slope(motion: Motion) -> np.ndarray:
        """How a partner's brightness here changes with the inverse depth."""
        (x, y, z), shift = cv2.split(seen_from(motion)), motion.shift.tolist()
        z = np.maximum(z, 0.05)
        return (across * (shift[0] - x / z * shift[2]) + down * (shift[1] - y / z * shift[2])) / z

    slopes = list(map(slope, shot.motions))
    strengths = [_near(one * one) for one in slopes]
    for _ in range(ROUNDS):
        pull, strength, misfit, views = np.zeros((4, *own.shape), np.float32)
        for other, motion, change, power in zip(others, shot.motions, slopes, strengths):
            *at, inside = camera.pixels_of(seen_from(motion))
            inside &= cv2.remap(valid.view(np.uint8), *at, cv2.INTER_NEAREST) > 0
            warped = cv2.remap(other, *at, cv2.INTER_LINEAR)
            error = _near((own - warped) ** 2)
            weight = inside / (error + NOISE)  # so a partner in which the pixel is hidden has little say
            pull += weight * _near(change * (own - warped + change * inverse))
            strength += weight * power
            misfit += inside * error / (_near(own * own + warped * warped) + NOISE)
            views += inside
        prior = (0.15 * np.abs(inverse) + 0.01 * typical) ** -2
        inverse = (pull + prior * inverse) / (strength + prior)
    return inverse, (strength + 1e-12) ** -0.5, misfit / np.maximum(views, 1)
