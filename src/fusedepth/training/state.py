"""What a checkpoint holds beside the weights."""

import zlib
from dataclasses import astuple

import numpy as np
from pydantic import BaseModel, Field

from fusedepth.dataset.pixels import Part
from fusedepth.geometry.view import Lens
from fusedepth.inspection.footage import Footage
from fusedepth.training.material import Amounts
from fusedepth.training.plan import Plan
from fusedepth.training.request import Request
from fusedepth.training.validation import Validation
from fusedepth.training.verdict import Verdict


class Inputs(BaseModel, frozen=True):
    """What a run was started on. Going on with anything else would mix old metres with new ones.

    None is what the checkpoint does not record.
    """

    calibration: list[tuple[Lens, float]] | None = None
    """Each left lens, with its rig's baseline in metres: all that format 1 tells."""
    geometry: list[list[float]] | None = None
    """For each recording in turn, every number of its calibration that decides the metres."""
    masks: int | None = None
    footage: int | None = None
    travels: int | None = None
    """Of one camera's poses and speeds."""

    @classmethod
    def of(cls, footage: list[Footage], parts: list[Part] | None = None) -> "Inputs":
        masks = zlib.crc32(b"".join(mask.tobytes() for one in footage for mask in one.masks))
        frames = zlib.crc32(b"".join(part.records["checksum"].tobytes() for part in parts)) if parts else None
        calibration = [(one.rectification.lenses[0], one.rig.baseline_m) for one in footage]
        logs = [travel for one in footage for travel in one.recording.travels]
        travels = zlib.crc32(b"".join(one.times_s.tobytes() + one.positions_m.tobytes() for one in logs))
        geometry = list(map(_geometry, footage))
        return cls(calibration=calibration, geometry=geometry, masks=masks, footage=frames, travels=travels)

    def differences(self, earlier: "Inputs") -> list[str]:
        if earlier.travels not in (None, self.travels):
            return ["poses or speeds"]  # and with them the made-up baseline
        now, before = self._comparable(), earlier._comparable()
        changed = [name for name in now if None not in (now[name], before[name]) and now[name] != before[name]]
        # Another count of recordings is a change of footage.
        both = self.geometry and earlier.geometry and len(self.geometry) == len(earlier.geometry)
        if both and not np.allclose(np.array(self.geometry), np.array(earlier.geometry), 1e-6, 1e-6):
            return list(dict.fromkeys(["calibration", *changed]))
        return changed

    def _comparable(self) -> dict[str, object]:
        # To six figures, since machines round differently.
        rigs = self.calibration and {
            " ".join(f"{value:.6g}" for value in (*lens.camera.matrix.flat, *lens.coefficients, baseline_m))
            for lens, baseline_m in self.calibration
        }
        return {"calibration": rigs, "masks": self.masks, "footage": self.footage}


def _geometry(footage: Footage) -> list[float]:
    """Without what is measured on the frames: the right view's turn, and an uncalibrated pair's convergence."""
    rectification = footage.rectification
    numbers = [footage.rig.baseline_m, *rectification.rotations[0], *astuple(footage.rig.right)]
    for lens in rectification.lenses:
        numbers += [*astuple(lens.camera), lens.fisheye, *np.resize(lens.coefficients, 14)]
    return [float(number) * footage.is_metric for number in numbers]


class RunState(BaseModel):
    request: Request
    plan: Plan
    amounts: Amounts
    inputs: Inputs
    earlier_sequences: list[str] = []
    """What the model had seen before fine-tuning."""
    step: int = 0
    progress: float = 0.0
    elapsed_s: float = 0.0
    history: list[Validation] = []
    comparable_from: int = 0
    """Validations before this one were made on other frames."""
    saved_step: int = 0
    """The step whose weights the model file holds."""
    verdict: Verdict | None = Field(default=None, exclude=True)
    """Of a run that has just finished. It is not stored."""
