"""Hints from a larger model, which has an answer where matching has none."""

from dataclasses import dataclass, field

import cv2
import numpy as np

from fusedepth.geometry.camera import Camera
from fusedepth.hints.measured import MeasuredHints
from fusedepth.hints.source import Hints, Scene, Shot
from fusedepth.model.model import Model
from fusedepth.model.routes import CameraChoice

MIN_MATCHED = 0.02  # of a view, to set the teacher's scale by
MAX_RATIO = 2.0  # a match this much farther than the teacher's depth is a reflection, or a false one


@dataclass(frozen=True)
class TeacherHints:
    """Matching where it has an answer, and the teacher, brought to matching's scale, everywhere else."""

    teacher: Model
    teacher_key: str
    measured: MeasuredHints
    familiar: list[bool] = field(default_factory=list)
    """For each view so far. The teacher has no say in the others: a street's would put sky on a ceiling."""

    @property
    def key(self) -> tuple[str, str]:
        return self.teacher_key, self.measured.key

    def __call__(self, scene: Scene, shot: Shot) -> Hints:
        matched = self.measured(scene, shot)
        taught = np.stack(list(map(self._q, shot.images, shot.greys, (scene.rig.left, scene.rig.right))))
        is_taught = scene.valid[: len(taught)] & np.isfinite(taught)
        for q, known, found in zip(taught, is_taught & (matched.weight > 0) & ~matched.sky, matched.q):
            if known.mean() > MIN_MATCHED:
                q *= np.median(found[known] / q[known])
            elif not (scene.far_m and self.teacher.info.is_metric):
                q[:] = np.nan  # the two have no unit in common
        is_taught &= ~matched.sky & (matched.q * MAX_RATIO < taught)
        return Hints(np.where(is_taught, taught, matched.q), np.where(is_taught, 1, matched.weight), matched.sky)

    def _q(self, image: np.ndarray, grey: np.ndarray, camera: Camera) -> np.ndarray:
        # The student's picture is small. Its colours over the larger grey one give the teacher its detail back.
        size = grey.shape[::-1]
        detailed = cv2.cvtColor(cv2.resize(image, size), cv2.COLOR_RGB2YCrCb)
        detailed[..., 0] = grey
        seen = self.teacher.estimate_for(
            cv2.cvtColor(detailed, cv2.COLOR_YCrCb2RGB), CameraChoice(camera.resized(size))
        )
        self.familiar.append(seen.is_familiar)
        return cv2.resize(camera.relative_focal / seen.distance, camera.size, interpolation=cv2.INTER_NEAREST_EXACT)
