"""The ways to read a calibration, and which of them the matched features bear out."""

from dataclasses import dataclass, replace

import numpy as np

from fusedepth.calibration.formats import Calibration
from fusedepth.geometry.camera import Camera, Rig, Size
from fusedepth.geometry.rectification import Rectification
from fusedepth.inspection.agreement import Agreement
from fusedepth.inspection.faults import geometry_fault
from fusedepth.recordings.source import Source


@dataclass(frozen=True)
class Verdict:
    agreement: Agreement
    fault: str | None = None
    notes: tuple[str, ...] = ()


def judge(listed: Calibration | None, source: Source, size: Size, matches: list[np.ndarray]) -> Verdict:
    calibration, notes, fault = listed, [], None
    if listed and listed.is_reversed:
        calibration = replace(listed, rectification=listed.rectification.swapped())
        notes.append("The calibration lists the right camera first, so it was reordered.")

    def reading(calibration: Calibration | None, matches: list[np.ndarray]) -> Agreement:
        if calibration is None:
            return uncalibrated_reading(size, matches)
        return best_reading(calibration, matches, source.focal)

    agreement = reading(calibration, matches)
    if not agreement.is_good:
        if reading(calibration, [found[:, ::-1] for found in matches]).is_good:
            fault = "left and right are swapped. Exchange them, or pass --swap."
            if notes:
                fault += " Or else the sign of the calibration's baseline is wrong: change it."
        elif listed and listed.is_reversed and reading(_with_sign_changed(listed), matches).is_good:
            fault = "the sign of the calibration's baseline contradicts the images. Change the translation's sign."
        else:
            fault = geometry_fault(agreement, calibration is not None)
    elif calibration and calibration.rectification.is_needed and not agreement.rectification.is_needed:
        notes.append("The frames are rectified already, so they are left as they are.")
        if not calibration.states_rectified and source.focal is None:
            fault = (
                "the frames are rectified already, but the calibration describes only the raw cameras. "
                "Pass the rectified frames' focal length with --focal."
            )
    return Verdict(agreement, fault, tuple(notes))


def _with_sign_changed(calibration: Calibration) -> Calibration:
    listed = calibration.rectification
    rig = replace(listed.rig, baseline_m=-listed.rig.baseline_m)
    return replace(calibration, rectification=replace(listed, rig=rig))


def best_reading(calibration: Calibration, matches: list[np.ndarray], focal_px: float | None) -> Agreement:
    """The frames as raw or as rectified already, whichever lines the rows up."""
    rectification = calibration.rectification
    rig = rectification.rig
    if focal_px is not None:
        camera = replace(rig.left, fx=focal_px, fy=focal_px * rig.left.fy / rig.left.fx)
        return Agreement.measure(Rectification.unneeded(replace(rig, left=camera)), matches)
    raw = Agreement.measure(rectification, matches)
    if not rectification.is_needed or rig.left.size != rectification.frame_size:
        return raw
    plain = Agreement.measure(Rectification.unneeded(rig), matches)
    # Noise alone must not skip a rectification that also removes distortion.
    return plain if plain.rows_agree and plain.row_error_px < 0.7 * raw.row_error_px else raw


def uncalibrated_reading(size: Size, matches: list[np.ndarray]) -> Agreement:
    """A nominal rig with a baseline of 1, under which q is the disparity."""
    camera = Camera.centred(size, size[0])
    nominal = Agreement.measure(Rectification.unneeded(Rig(camera, camera.cx, 1.0)), matches)
    if not nominal.rows_agree or not 0.02 < nominal.share_behind < 0.5:
        return nominal
    # Stereo made for viewing converges on the scene, so its background has negative disparity.
    shift_px = -1.2 * float(np.quantile(nominal.parallax, 0.01)) * size[0]
    return Agreement.measure(Rectification.unneeded(Rig(camera, camera.cx + shift_px, 1.0)), matches)
