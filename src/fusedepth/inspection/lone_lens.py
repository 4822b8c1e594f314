"""Settling one camera's lens: from its calibration, from the options, or from the footage itself."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from fusedepth.calibration import names_of, read_camera
from fusedepth.calibration.fitting import check_focal, fitted_to_frames
from fusedepth.calibration.formats import Calibration, Document
from fusedepth.errors import UserError
from fusedepth.geometry.camera import Size
from fusedepth.geometry.view import Lens
from fusedepth.odometry.focal import (
    GUESSED_FOV,
    MIN_STEPS,
    Moves,
    bent_lens,
    fit_lens,
    focal_of_fov,
    fov_of,
    lens_misfit,
)
from fusedepth.recordings.recording import Recording
from fusedepth.recordings.source import Source

Tracker = Callable[[Lens], Moves]
"""Tracks some of the footage as if through a lens."""

CLEARLY_BETTER = 0.85


@dataclass(frozen=True)
class SettledLens:
    lens: Lens
    origin: str
    is_known: bool = True
    is_resized: bool = False


def stated_camera(recording: Recording, source: Source, size: Size) -> Calibration | None:
    """What the calibration says of this recording's camera. None if there is none, or the options replace it."""
    if source.baseline is not None:
        raise UserError(f"{recording.name}: --baseline does not apply, since these are one camera's frames.")
    is_stated = source.focal is not None or source.fov is not None
    if is_stated and source.calibration:
        raise UserError(f"{recording.name}: give either --calibration, or --focal or --fov, not both.")
    if is_stated or not recording.calibration:
        return None
    documents = list(recording.calibration)
    calibration = read_camera(documents, size, recording.view_names)
    return fitted_to_frames(calibration, size, names_of(documents), source.resized)


def settle_lens(recording: Recording, source: Source, size: Size, moves: Tracker) -> SettledLens:
    if calibration := stated_camera(recording, source, size):
        return _calibrated(calibration, list(recording.calibration), source, moves)
    if source.fisheye is not None:
        raise UserError(f"{source.data}: --fisheye and --no-fisheye apply only to a calibration of raw frames.")

    fov = source.fov or GUESSED_FOV
    bend = float(fov > 125)  # no such lens keeps lines straight
    start = bent_lens(size, source.focal or focal_of_fov(size[0], fov, bend), bend)
    check_focal(start.camera.fx, size)
    fit = fit_lens(moves(start), start, source.focal, source.fov)
    shape = f"{fov_of(fit.lens):.0f}° across" + (", with barrel distortion found in the footage" * fit.lens.fisheye)
    is_stated = source.focal or source.fov
    origin = "from the options" if is_stated else "estimated from the footage" if fit.is_known else "only a guess"
    return SettledLens(fit.lens, f"{origin} ({shape})", fit.is_known)


def _calibrated(calibration: Calibration, documents: list[Document], source: Source, moves: Tracker) -> SettledLens:
    names, size = names_of(documents), calibration.rectification.frame_size
    lens, origin = calibration.rectification.lenses[0], f"from {', '.join(one.path.name for one in documents)}"
    check_focal(lens.camera.fx, size)
    has_four = not lens.is_ideal and len(lens.distortion) <= 4
    if source.fisheye is not None:
        if source.fisheye and not has_four:
            raise UserError(f"{names}: --fisheye does not apply, since it has no lens with four coefficients.")
        return SettledLens(replace(lens, fisheye=source.fisheye), origin, is_resized=calibration.was_resized)

    # Files mislabel their lens model, and frames get rectified after calibrating. Both bend the metres.
    rivals = {replace(lens, fisheye=not lens.fisheye): ", as the other lens model fits the frames"} if has_four else {}
    rectified = calibration.rectification.rig.left
    if not lens.is_ideal and calibration.states_rectified and rectified.size == size:
        rivals[Lens(rectified)] = ", for frames that are rectified already"
    found = moves(lens) if rivals else []
    misfits = {one: lens_misfit(found, one) for one in (lens, *rivals)} if len(found) >= MIN_STEPS else {lens: 0.0}
    best, *rest = sorted(misfits, key=misfits.__getitem__)
    is_clear = bool(rest) and misfits[best] < CLEARLY_BETTER * misfits[rest[0] if best == lens else lens]
    if has_four and not calibration.states_lens_model and not is_clear:
        raise UserError(
            f"{names}: its four distortion coefficients could be a fisheye's or a pinhole's, and the frames do not "
            "tell. Pass --fisheye or --no-fisheye."
        )
    best = best if is_clear else lens
    return SettledLens(best, origin + rivals.get(best, ""), is_resized=calibration.was_resized)
