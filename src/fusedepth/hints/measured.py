"""Hints that the footage itself measures, by stereo matching or by one camera's motion."""

from dataclasses import dataclass

import numpy as np

from fusedepth.geometry.thin import stands_out
from fusedepth.hints.matching import match_densely, nearest_resized
from fusedepth.hints.motion import q_from_motion
from fusedepth.hints.sky import find_sky
from fusedepth.hints.source import Hints, Scene, Shot

OPEN_AIR_M = 25.0  # footage that seldom sees this far has lamps and windows, whose rims match badly, but no sky
FLOOR_PX = 0.25  # less disparity than this cannot be told from infinity
MIN_THIN_PX, MIN_THIN_DOUBTS = 3.0, 12.0  # with less, noise alone makes things stand out


@dataclass(frozen=True)
class MeasuredHints:
    thin_weight: float = 1.0

    @property
    def key(self) -> str:
        return repr(self)

    def __call__(self, scene: Scene, shot: Shot) -> Hints:
        rig, width = scene.rig, shot.greys.shape[2]
        span = -rig.offset, scene.max_parallax - rig.offset
        q_per_px = 1 / (width * rig.baseline_m)
        min_thin_q: np.ndarray | float = MIN_THIN_PX * q_per_px
        if shot.motions:
            q, doubt = q_from_motion(scene, shot)
            min_thin_q = np.maximum(min_thin_q, MIN_THIN_DOUBTS * nearest_resized(doubt, rig.left.size))
        else:
            q = rig.q_from_disparity(match_densely(shot.greys, scene.matching_valid, span))
        q = nearest_resized(np.nan_to_num(np.maximum(q, FLOOR_PX * q_per_px)), rig.left.size)

        sky = np.zeros(q.shape, bool)
        if scene.far_m > OPEN_AIR_M:
            sky = np.stack([find_sky(*view, rig.left) for view in zip(shot.images, q, scene.valid)])
            sky &= scene.valid[: len(q)]
        q[sky] = FLOOR_PX * q_per_px
        return Hints(q, thin_weighted(q, self.thin_weight, min_thin_q), sky)


def thin_weighted(q: np.ndarray, thin_weight: float, min_q: np.ndarray | float) -> np.ndarray:
    """(V, H, W) weights for q, which is 0 where unknown. Poles have too few pixels to be learnt without more."""
    weight = (q > 0).astype(np.float32)
    if thin_weight != 1:
        weight[np.stack([stands_out(view) for view in q]) & (q > min_q)] = thin_weight
    return weight
