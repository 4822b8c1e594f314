"""A test frame, and how a prediction for it is scored."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fusedepth.evaluation.metrics import Scores, d1_all, depth_scores
from fusedepth.geometry.camera import Rig
from fusedepth.geometry.view import Lens

MIN_DEPTH_M = 1e-3


@dataclass(frozen=True)
class Truth:
    depth_m: np.ndarray  # (H, W); 0 where unknown or left out by the protocol
    rig: Rig | None = None
    cap_m: float = np.inf
    nominal_baseline_m: float | None = None
    """Set where depth is defined from disparity with this baseline rather than the true one."""
    image: np.ndarray | None = None
    """The frame that the truth was matched from, which need not be a file of its own."""
    lens: Lens | None = None
    """What took that frame, if it is known."""

    def as_scored(self, depth_m: np.ndarray) -> np.ndarray:
        """A prediction in the protocol's own metres, before clamping."""
        if self.rig is None or self.nominal_baseline_m is None:
            return depth_m
        return depth_m * (self.nominal_baseline_m / self.rig.baseline_m)

    def score(self, depth_m: np.ndarray, valid: np.ndarray) -> Scores:
        """`depth_m` is (H, W), from `as_scored`."""
        truth, predicted = self.depth_m[valid], depth_m[valid]
        scores = depth_scores(truth, predicted.clip(MIN_DEPTH_M, self.cap_m))
        if self.rig and self.nominal_baseline_m:
            focal_baseline = self.rig.left.fx * self.nominal_baseline_m
            scores["d1_all"] = d1_all(focal_baseline / truth, focal_baseline / predicted)
        return scores


@dataclass(frozen=True)
class Prediction:
    """Maps of the truth's size. None is what the subject does not say."""

    depth_m: np.ndarray
    uncertainty: np.ndarray | None = None
    is_familiar: bool | None = None


@dataclass(frozen=True)
class Frame:
    image: Path
    truth: Callable[[], Truth]
    sequence: str | None
    """None where the layout does not say which footage the frame comes from."""
    position: int
    """Its place in the list or among the sorted names, counting frames that have no truth."""
