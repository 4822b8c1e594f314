"""Dense matching between two frames of one moving camera.

Both are resampled so that each row is one half-plane through the two viewpoints, and each column one angle from the
line between them. Rows then match as a stereo pair's do, whether the camera went forwards or sideways.
"""

import cv2
import numpy as np

from fusedepth.geometry.camera import Camera, ray_map
from fusedepth.geometry.motion import Motion, unit
from fusedepth.hints.matching import match_densely

ROW_DENSITY = 0.6  # of the picture's own; more finds no more poles
MAX_PARALLAX = 0.5  # radians


def match_moved(greys: np.ndarray, valid: np.ndarray, camera: Camera, motion: Motion, max_inverse: float) -> np.ndarray:
    """The (H, W) inverse depth in the first of two grey frames, in the unit of the motion. NaN where unsure."""
    length = float(np.linalg.norm(motion.shift))
    pole = motion.heading / length
    across = unit(np.cross(pole, np.cross([1e-4, 2e-4, 1], pole)))  # towards the picture, and so away from the seam
    axes = np.stack([across, np.cross(pole, across), pole])
    x, y, z = cv2.split(cv2.transform(ray_map(camera), axes))
    off_axis = cv2.magnitude(x, y)
    around, along = np.arctan2(y, x), np.arctan2(off_axis, z)

    # From the second viewpoint, everything lies further from the pole, and so to the left, as in a right view.
    reach = min(MAX_PARALLAX, float(np.sin(along).max()) * length * max_inverse)
    column_step, row_step = 1 / camera.fx, 1 / (ROW_DENSITY * camera.fx * float(np.sin(along).mean()))
    last = float(along.max()) + reach * bool(pole[2] < 0.7) + 0.02
    columns = np.arange(last, along.min() - column_step, -column_step, dtype=np.float32)
    rows = np.arange(around.min(), around.max() + row_step, row_step, dtype=np.float32)[:, None]
    grid = cv2.merge([np.sin(columns) * np.cos(rows), np.sin(columns) * np.sin(rows), np.cos(columns) + 0 * rows])
    views, seen = [], []
    for grey, turn in zip(greys, (axes.T, motion.rotation @ axes.T)):
        *at, inside = camera.pixels_of(cv2.transform(grid, turn))
        views.append(cv2.remap(grey, *at, cv2.INTER_LINEAR))
        seen.append(inside & (cv2.remap(valid.view(np.uint8), *at, cv2.INTER_NEAREST) > 0))

    span = len(columns) * column_step
    found = match_densely(np.stack(views), np.stack(seen), (-2 / len(columns), reach / span))[0] * span
    parallax = cv2.remap(found, (last - along) / column_step, (around - rows[0]) / row_step, cv2.INTER_NEAREST)
    # The sine rule gives the distance along the ray.
    return np.sin(parallax) / np.maximum(np.sin(along + parallax), 1e-3) / length * cv2.magnitude(off_axis, z)
