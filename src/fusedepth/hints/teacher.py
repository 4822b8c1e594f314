"""Hints from a larger model, which has an answer where matching has none."""

from dataclasses import dataclass, field

import cv2
import numpy as np

from fusedepth.geometry.camera import Camera
from fusedepth.hints.source import Hints, Scene
from fusedepth.hints.stereo import StereoHints
from fusedepth.model.model import Model
from fusedepth.model.routes import CameraChoice

MIN_MATCHED = 0.02  # of a view, to set the teacher's scale by
MAX_RATIO = 2.0  # a match this much farther than the teacher's depth is a reflection, or a false one


@dataclass(frozen=True)
class TeacherHints:
    """Matching where it has an answer, and the teacher, brought to matching's scale, everywhere else."""

    teacher: Model
    teacher_key: str
    stereo: StereoHints
    familiar: list[bool] = field(default_factory=list)
    """For each view so far. The teacher has no say in the others: a street's would put sky on a ceiling."""

    @property
    def key(self) -> tuple[str, str]:
        return self.teacher_key, self.stereo.key

    def __call__(self, scene: Scene, images: np.ndarray, greys: np.ndarray) -> Hints:
        matched = self.stereo(scene, images, greys)
        taught = np.stack(list(map(self._q, images, greys, (scene.rig.left, scene.rig.right))))
        is_taught = scene.valid & np.isfinite(taught)
        for q, known, measured in zip(taught, is_taught & (matched.weight > 0) & ~matched.sky, matched.q):
            if known.mean() > MIN_MATCHED:
                q *= np.median(measured[known] / q[known])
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
