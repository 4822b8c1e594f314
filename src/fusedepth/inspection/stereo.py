"""Footage: a recording whose rig has been settled and checked on a sample of its pairs."""

from dataclasses import dataclass, replace

import numpy as np

from fusedepth.calibration.formats import FrameFacts
from fusedepth.errors import UserError
from fusedepth.geometry.camera import Rig
from fusedepth.geometry.rectification import Rectification
from fusedepth.inspection.agreement import Agreement
from fusedepth.inspection.faults import view_fault
from fusedepth.inspection.readings import judge
from fusedepth.inspection.rigs import stated_calibration
from fusedepth.inspection.sample import read_masks, take_sample
from fusedepth.recordings import open_recordings
from fusedepth.recordings.recording import Frames, Recording
from fusedepth.recordings.source import Source, expand_manifest

SAMPLED_PAIRS = 16  # over all recordings, though never fewer than three from each


@dataclass(frozen=True)
class Footage:
    recording: Recording
    agreement: Agreement
    is_metric: bool
    is_resized: bool
    """The calibration was made at another size."""
    white_level: int | None
    masks: list[np.ndarray]
    """For each view, (H, W) uint8 that is 0 where the frame is to be ignored. Empty if there is none."""
    exposure_ratio: float
    """The right view's brightness over the left's."""
    example: tuple[Frames, np.ndarray]
    """One raw pair, and its matches' rectified pixels."""
    fault: str | None
    notes: tuple[str, ...]
    """What inspection decided, for the user to read."""
    unreadable: tuple[str, ...]
    """One message for each sampled pair that cannot be read."""

    @property
    def rectification(self) -> Rectification:
        return self.agreement.rectification

    @property
    def rig(self) -> Rig:
        return self.rectification.rig

    def parallax(self, quantile: float) -> float:
        """q * baseline at a quantile of the scene, from far (0) to near (1)."""
        return max(float(np.quantile(self.agreement.parallax, quantile)), 1e-4)

    @property
    def max_parallax(self) -> float:
        """With room for things nearer than any in the sample."""
        return float(np.clip(2.8 * self.parallax(0.98), 0.04, 0.7))


def inspect_source(source: Source) -> list[Footage]:
    opened = [(one, open_recordings(one)) for one in expand_manifest(source)]
    count = max(3, min(10, SAMPLED_PAIRS // sum(len(recordings) for _, recordings in opened)))
    footage = []
    for one, recordings in opened:
        inspected = [inspect_recording(recording, one, count) for recording in recordings]
        if one.resized and not any(each.is_resized for each in inspected):
            raise UserError(f"{one.data}: --resized does not apply, since it has no calibration for another size.")
        footage += inspected
    return footage


def raise_faults(footage: list[Footage]) -> None:
    if faults := [f"{one.recording.name}: {one.fault}" for one in footage if one.fault]:
        raise UserError("\n".join(faults[:5]))


def inspect_recording(recording: Recording, source: Source, count: int) -> Footage:
    if recording.is_one_camera:
        raise UserError(f"{recording.name}: these are one camera's frames. Name the other's with --right.")
    sample = take_sample(recording, count)
    calibration = stated_calibration([*recording.calibration], source, FrameFacts(sample.size, recording.view_names))
    if calibration and calibration.is_reversed and (recording.numbered or calibration.names_views):
        recording, sample = replace(recording, swapped=not recording.swapped), sample.swapped()
    masks = read_masks(source.mask, recording, sample.size)
    matches = sample.matches(masks)
    reading = judge(calibration, source, sample.size, matches)
    best = int(np.argmax([len(pixels) for pixels in reading.agreement.pixels]))
    return Footage(
        recording=recording,
        agreement=reading.agreement,
        is_metric=calibration is not None,
        is_resized=calibration is not None and calibration.was_resized,
        white_level=sample.white_level,
        masks=masks,
        exposure_ratio=sample.exposure_ratio(matches),
        example=(sample.pairs[best], reading.agreement.pixels[best]),
        fault=view_fault(recording, matches) or reading.fault,
        notes=reading.notes,
        unreadable=tuple(sample.unreadable),
    )
