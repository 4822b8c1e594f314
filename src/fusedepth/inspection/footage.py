"""Footage: a recording whose cameras have been settled, and checked on its frames."""

from dataclasses import dataclass

import numpy as np

from fusedepth.errors import UserError
from fusedepth.geometry.camera import Rig
from fusedepth.geometry.rectification import Rectification
from fusedepth.recordings.recording import Frames, Recording


@dataclass(frozen=True)
class Footage:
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


def raise_faults(footage: list[Footage]) -> None:
    if faults := [f"{one.recording.name}: {one.fault}" for one in footage if one.fault]:
        raise UserError("\n".join(faults[:5]))
