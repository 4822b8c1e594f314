"""Stereo footage: its rig settled, and checked on a sample of its pairs."""

from dataclasses import dataclass, replace

import numpy as np

from fusedepth.calibration.formats import FrameFacts
from fusedepth.geometry.camera import Rig
from fusedepth.inspection.agreement import Agreement
from fusedepth.inspection.faults import view_fault
from fusedepth.inspection.footage import Footage
from fusedepth.inspection.readings import judge
from fusedepth.inspection.rigs import stated_calibration
from fusedepth.inspection.sample import read_masks, take_sample
from fusedepth.recordings.recording import Recording
from fusedepth.recordings.source import Source

MATCHING_SIDES = (640, 1024)  # its time grows with the cube


@dataclass(frozen=True)
class StereoFootage(Footage):
    agreement: Agreement
    exposure_ratio: float
    """The right view's brightness over the left's."""

    @property
    def count(self) -> int:
        return len(self.recording.pairs)

    def chosen(self, most: int) -> tuple[list[int], None]:
        return self.recording.spread(most), None

    def matching_scale(self, rig: Rig) -> float:
        # Matching on more pixels than the network sees makes the hints finer than its own warping could.
        side = max(rig.left.size)
        wanted = np.clip(1.5 * side, *MATCHING_SIDES) / side
        return max(1.0, min(2.0, self.rig.left.fx / rig.left.fx, float(wanted)))


def inspect_pairs(recording: Recording, source: Source, count: int) -> StereoFootage:
    sample = take_sample(recording, count)
    calibration = stated_calibration([*recording.calibration], source, FrameFacts(sample.size, recording.view_names))
    if calibration and recording.is_reversed_by(calibration):
        recording, sample = replace(recording, swapped=not recording.swapped), sample.swapped()
    masks = read_masks(source.mask, recording, sample.size)
    matches = sample.matches(masks)
    reading = judge(calibration, source, sample.size, matches)
    best = int(np.argmax([len(pixels) for pixels in reading.agreement.pixels]))
    return StereoFootage(
        recording=recording,
        rectification=reading.agreement.rectification,
        parallaxes=reading.agreement.parallax,
        agreement=reading.agreement,
        is_metric=calibration is not None,
        is_resized=calibration is not None and calibration.was_resized,
        white_level=sample.white_level,
        masks=masks,
        exposure_ratio=sample.exposure_ratio(matches),
        example=(sample.pairs[best], reading.agreement.on_row(reading.agreement.pixels[best])),
        fault=view_fault(recording, matches) or reading.fault,
        notes=reading.notes,
        unreadable=tuple(sample.unreadable),
    )
