"""Footage: a recording whose cameras have been settled, and checked on its frames."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from fusedepth.errors import UserError
from fusedepth.geometry.camera import Rig
from fusedepth.geometry.rectification import Rectification
from fusedepth.geometry.view import View
from fusedepth.odometry.survey import Key
from fusedepth.recordings.recording import Frames, Recording


@dataclass(frozen=True)
class Footage(ABC):
    recording: Recording
    rectification: Rectification
    parallaxes: np.ndarray
    """q * baseline, for many of the scene's features."""
    is_metric: bool
    is_resized: bool
    """The calibration was made at another size."""
    white_level: int | None
    masks: list[np.ndarray]
    """For each view, (H, W) uint8 that is 0 where the frame is to be ignored. Empty if there is none."""
    example: tuple[Frames, np.ndarray]
    """One raw pair, and its matches' (N, 2, 2) rectified pixels."""
    fault: str | None
    notes: tuple[str, ...]
    """What inspection decided, for the user to read."""
    unreadable: tuple[str, ...]
    """One message for each sampled pair that cannot be read."""

    @property
    def rig(self) -> Rig:
        return self.rectification.rig

    def parallax(self, quantile: float) -> float:
        """q * baseline at a quantile of the scene, from far (0) to near (1)."""
        return max(float(np.quantile(self.parallaxes, quantile)), 1e-4)

    @property
    def max_parallax(self) -> float:
        """With room for things nearer than any in the sample."""
        return float(np.clip(2.8 * self.parallax(0.98), 0.04, 0.7))

    @property
    def far_parallax(self) -> float:
        return self.parallax(0.1)

    @property
    def ground(self) -> np.ndarray | None:
        """The plane that one camera drives on, as inverse depth along a ray."""
        return None

    @property
    def unmatched(self) -> list[np.ndarray]:
        """Like `masks`, but these keep only hints away."""
        return []

    def views(self, rig: Rig) -> tuple[View, ...]:
        """One for each real camera, to a resized or cropped copy of the rig."""
        return self.rectification.views(rig)[: 1 if self.recording.is_one_camera else 2]

    @property
    @abstractmethod
    def count(self) -> int:
        """How many pairs there are to learn from."""

    @abstractmethod
    def chosen(self, most: int) -> tuple[list[int], list[Key] | None]:
        """About `most` pairs, evenly over the recording. For one camera, also the keys; the rest are their partners."""

    @abstractmethod
    def matching_scale(self, rig: Rig) -> float:
        """How many times larger than `rig`, the network's, the pictures are that hints are found in."""


def raise_faults(footage: list[Footage]) -> None:
    if faults := [f"{one.recording.name}: {one.fault}" for one in footage if one.fault]:
        raise UserError("\n".join(faults[:5]))
