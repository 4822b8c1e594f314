"""Finding the sky. Nothing in it can be matched, so a network left to itself gives it the depth of the roofs."""

import cv2
import numpy as np

from fusedepth.geometry.camera import Camera, shrunk_to
from fusedepth.geometry.view import resize
from fusedepth.hints.matching import nearest_resized

WORKING_PIXELS = 320 * 96
MIN_AREA, MIN_LARGEST_AREA = 0.003, 0.015  # of the image; lamps are smaller
MIN_RIM_PIXELS = 20
MIN_RIM_M = 12.0  # most of what borders the sky is farther than this
MAX_CEILING_M = 15.0  # from the camera
MAX_WALL_M, BLUE = 25.0, 25  # white above or below something this near may be a wall; levels by which blue exceeds red
FLAT = 0.06  # a rim whose depths are this near to one plane's is the edge of a surface


def find_sky(image: np.ndarray, q: np.ndarray, valid: np.ndarray, camera: Camera) -> np.ndarray:
    """(H, W) mask, from an RGB image, its matches' q (0 where there are none) and its real pixels.

    Sky is smooth, bright, not warm in colour, and joined to the top edge. So is a ceiling, a white wall or a
    blown-out window. What tells them apart is their rim: theirs is near, or lies in one plane.
    """
    small = camera.resized(shrunk_to(camera.size, WORKING_PIXELS))
    image, (q, valid) = resize(image, small.size), nearest_resized(np.stack([q, valid]), small.size)
    red, blue = image[..., 0].astype(int), image[..., 2].astype(int)
    roughness = cv2.morphologyEx(image, cv2.MORPH_GRADIENT, np.ones((2, 2), np.uint8)).max(axis=2)
    candidates = (roughness < 12) & (blue >= max(170, np.quantile(blue, 0.7))) & (blue >= red - 4)
    _, labels, boxes, _ = cv2.connectedComponentsWithStats(candidates.astype(np.uint8), connectivity=4)

    sky = np.zeros(labels.shape, np.uint8)
    for label, box in enumerate(boxes):
        if label and box[cv2.CC_STAT_TOP] == 0 and box[cv2.CC_STAT_AREA] > MIN_AREA * labels.size:
            piece = (labels == label) & (valid > 0)
            sky |= piece & (2 * np.count_nonzero(q[piece]) < piece.sum() and _is_open(piece, q, small))
    sky &= (blue > red + BLUE) | ~_may_be_wall(q, small)
    sky &= bool(np.bincount(labels[sky > 0], minlength=1).max() > MIN_LARGEST_AREA * labels.size)
    return cv2.resize(sky, camera.size, interpolation=cv2.INTER_NEAREST_EXACT) > 0


def _may_be_wall(q: np.ndarray, camera: Camera) -> np.ndarray:
    """A blown-out wall can run into the sky with no edge between. Its windows and its foot give it away."""
    near = cv2.morphologyEx((q > camera.relative_focal / MAX_WALL_M).view(np.uint8), cv2.MORPH_OPEN, np.ones((2, 2)))
    near = cv2.dilate(near, np.ones((1, 5), np.uint8)) > 0
    rows = np.where(near | (q > 0), np.arange(len(q))[:, None], len(q) - 1)
    next_below = np.minimum.accumulate(rows[::-1], axis=0)[::-1]
    return np.logical_or.accumulate(near, axis=0) | np.take_along_axis(near, next_below, axis=0)


def _is_open(piece: np.ndarray, q: np.ndarray, camera: Camera) -> bool:
    rows, columns = np.nonzero(cv2.dilate(piece.astype(np.uint8), np.ones((7, 7), np.uint8)) & (q > 0))
    inverse_m = q[rows, columns] / camera.relative_focal
    if len(rows) < MIN_RIM_PIXELS or np.median(inverse_m) > 1 / MIN_RIM_M:
        return False
    # On a plane, inverse depth is the ray times the plane's normal over its distance.
    rays = camera.rays_at(columns, rows)
    plane = np.linalg.lstsq(rays, inverse_m, rcond=None)[0]
    is_flat = np.median(np.abs(rays @ plane / inverse_m - 1)) < FLAT
    return not (is_flat and np.linalg.norm(plane) > 1 / MAX_CEILING_M)
