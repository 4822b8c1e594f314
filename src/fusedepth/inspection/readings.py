"""The ways to read a calibration, and which of them the matched features bear out."""

from dataclasses import dataclass, replace

import numpy as np

from fusedepth.calibration.formats import Calibration
from fusedepth.geometry.camera import Camera, Rig, Size
from fusedepth.geometry.rectification import Rectification
from fusedepth.inspection.agreement import CLEAR_SLOPE, FALSE_SHARE, Agreement
from fusedepth.inspection.faults import SWAPPED, order_fault, row_fault
from fusedepth.inspection.lenses import CLEAR_ODDS, model_name, odds, settle_lens_model
from fusedepth.inspection.row_errors import shows_motion, steady_turn
from fusedepth.recordings.source import Source

MAX_CORRECTION = 3.0  # in row limits; a rig that is further out has probably turned sideways too, which rows hide


@dataclass(frozen=True)
class Reading:
    agreement: Agreement
    fault: str | None = None
    notes: tuple[str, ...] = ()


def judge(listed: Calibration | None, source: Source, size: Size, matches: list[np.ndarray]) -> Reading:
    """The best reading, with the cause of any misfit."""

    def read(calibration: Calibration | None, matches: list[np.ndarray]) -> Reading:
        return _calibrated(calibration, source, matches) if calibration else _uncalibrated(size, matches)

    is_reordered = listed is not None and listed.is_reversed
    calibration = listed and listed.left_first()
    reading = read(calibration, matches)
    if is_reordered:
        note = "The calibration lists the right camera first, so it was reordered."
        reading = replace(reading, notes=(note, *reading.notes))
    agreement = reading.agreement
    if agreement.is_good and (calibration or agreement.share_behind < FALSE_SHARE):
        return reading

    swapped = read(calibration, [found[:, ::-1] for found in matches]).agreement
    if swapped.is_good and (not swapped.rectification.lenses[0].is_ideal or not agreement.rows_agree):
        fault = SWAPPED  # raw lenses leave no convergence to mistake it for
        if is_reordered:
            fault += " Or else the sign of the calibration's baseline is wrong: change it."
    elif listed and is_reordered and read(_with_sign_changed(listed), matches).agreement.is_good:
        fault = "the sign of the calibration's baseline contradicts the images. Change the translation's sign."
    elif agreement.rows_agree:
        fault = order_fault(agreement, swapped if swapped.is_good else None, calibration is not None)
    else:
        fault = row_fault(agreement, calibration is not None)
    return replace(reading, fault=fault)


def _with_sign_changed(calibration: Calibration) -> Calibration:
    listed = calibration.rectification
    rig = replace(listed.rig, baseline_m=-listed.rig.baseline_m)
    return replace(calibration, rectification=replace(listed, rig=rig))


def _calibrated(calibration: Calibration, source: Source, matches: list[np.ndarray]) -> Reading:
    """The frames as raw or as rectified already, whichever lines the rows up."""
    rectification, fault = settle_lens_model(calibration, source.fisheye, matches)
    raw, rig = Agreement.measure(rectification, matches), rectification.rig
    if source.focal is not None:
        camera = replace(rig.left, fx=source.focal, fy=source.focal * rig.left.fy / rig.left.fx)
        plain = Agreement.measure(Rectification.unneeded(replace(rig, left=camera)), matches)
        if rectification.is_needed and odds(rectification, plain.rectification, matches) >= CLEAR_ODDS:
            return Reading(raw, "the frames are raw, and --focal is for rectified ones. Leave it out.")
        return _levelled(Reading(plain), matches)
    plain = Agreement.measure(Rectification.unneeded(rig), matches)
    closest_px = min(raw.row_error_px, plain.row_error_px)
    if calibration.was_resized and rectification.is_needed and closest_px > raw.noise_px:
        # Only the rows can expose a crop, so they get no correction and no latitude.
        return Reading(
            raw, f"rows are {closest_px:.2f} px apart, so the frames may be cropped. Calibrate at this size."
        )
    is_comparable = rectification.is_needed and rig.left.size == rectification.frame_size
    if is_comparable and _is_rectified_already(plain, raw, matches):
        fault = (
            "the frames are rectified already, but the calibration describes only the raw cameras. "
            "Pass the rectified frames' focal length with --focal."
        )
        note = "The frames are rectified already, so they are left as they are."
        return _levelled(Reading(plain, None if calibration.states_rectified else fault, (note,)), matches)
    is_inferred = rectification != calibration.rectification or not calibration.states_lens_model
    notes = [f"The lenses fit the frames as {model_name(rectification)}s."]
    return _levelled(Reading(raw, fault, tuple(notes) if is_inferred and not fault else ()), matches)


def _is_rectified_already(plain: Agreement, raw: Agreement, matches: list[np.ndarray]) -> bool:
    """Neither noise nor a steady row error must skip a rectification that also removes distortion."""
    if plain.row_error_px > plain.noise_px:
        plain, raw = (_levelled(Reading(one), matches).agreement for one in (plain, raw))
    return plain.rows_agree and plain.row_error_px < 0.7 * raw.row_error_px


def _uncalibrated(size: Size, matches: list[np.ndarray]) -> Reading:
    """A nominal rig with a baseline of 1, under which q is the disparity."""

    def shifted(shift_px: float) -> Reading:
        camera = Camera.centred(size, size[0])
        rectification = Rectification.unneeded(Rig(camera, camera.cx + shift_px, 1.0))
        return _levelled(Reading(Agreement.measure(rectification, matches)), matches)

    parallel = shifted(0)
    nominal = parallel.agreement
    if not nominal.rows_agree or nominal.share_behind <= 0.02:
        return parallel
    # Stereo made for viewing converges on the scene, so its background has negative disparity. So has a swapped
    # pair, but its ground is tipped over; and so has a rig that is upside down, but it has nothing in front.
    is_converged = nominal.slope > CLEAR_SLOPE and nominal.share_behind < 1 - FALSE_SHARE
    if not is_converged and nominal.share_behind >= FALSE_SHARE:
        return parallel
    return shifted(-1.2 * float(np.quantile(nominal.parallax, 0.01)) * size[0])


def _levelled(reading: Reading, matches: list[np.ndarray]) -> Reading:
    """Takes out a small, steady row error. A rig as good as its matches can show is left exactly as it is."""
    before = reading.agreement
    if not before.noise_px < before.row_error_px <= MAX_CORRECTION * before.row_limit_px:
        return reading
    camera = before.rectification.rig.left
    after = Agreement.measure(before.rectification.with_right_turned(*steady_turn(camera, before.telling)), matches)
    if not after.rows_agree or after.row_error_px > 0.9 * before.row_error_px or shows_motion(camera, after.telling):
        return reading
    note = f"A steady row error was taken out: it was {before.row_error_px:.2f} px."
    return replace(reading, agreement=after, notes=(*reading.notes, note))
