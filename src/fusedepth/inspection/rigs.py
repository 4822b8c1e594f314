"""Settling which rig took a recording, from its calibration and the user's options."""

from dataclasses import replace

import numpy as np

from fusedepth.calibration import names_of, read_calibration
from fusedepth.calibration.fitting import check_focal, fitted_to_frames
from fusedepth.calibration.formats import Calibration, Document, FrameFacts
from fusedepth.errors import UserError
from fusedepth.geometry.camera import Camera, Rig
from fusedepth.geometry.rectification import Rectification
from fusedepth.recordings.source import Source

MAX_BASELINE_M = 10.0


def stated_calibration(documents: list[Document], source: Source, frames: FrameFacts) -> Calibration | None:
    """The files and options together, in metres and at the frames' size. None if there is neither."""
    if source.baseline is not None and source.baseline <= 0:
        raise UserError(
            f"--baseline is {source.baseline:g}, but must be the positive distance between the cameras, in "
            "metres. If left and right are swapped, pass --swap."
        )
    if source.fisheye is not None and (not documents or source.focal is not None):
        raise UserError(f"{source.data}: --fisheye and --no-fisheye apply only to a calibration of raw frames.")
    if not documents:
        if source.focal is None and source.baseline is None:
            return None
        if source.focal is None or source.baseline is None:
            raise UserError(f"{source.data}: has no calibration, so metres need both --focal and --baseline.")
        camera = Camera.centred(frames.size, source.focal)
        calibration = Calibration(Rectification.unneeded(Rig(camera, camera.cx, source.baseline)))
        names = "--baseline"
    else:
        names = names_of(documents)
        calibration = fitted_to_frames(read_calibration(list(documents), frames), frames.size, names, source.resized)
        stated = calibration.rectification
        if source.fisheye and not (stated.lenses[0].fisheye or stated.with_other_lens_model()):
            raise UserError(f"{names}: --fisheye does not apply, since it has no lenses with four coefficients.")

    rig = calibration.rectification.rig
    check_focal(source.focal or calibration.rectification.lenses[0].camera.fx, frames.size)
    if source.baseline is not None:
        rig = replace(rig, baseline_m=float(np.copysign(source.baseline, rig.baseline_m or 1)))
    elif abs(rig.baseline_m) < 1e-4:
        raise UserError(
            f"{names}: the baseline is zero. Calibrate the two cameras together or, if they are parallel, pass the "
            "distance between them in metres with --baseline."
        )
    elif not calibration.states_unit:
        raise UserError(
            f"{names}: does not state its length unit (the baseline is {abs(rig.baseline_m):.6g} of them). "
            "Pass the distance between the cameras in metres with --baseline."
        )
    if abs(rig.baseline_m) > MAX_BASELINE_M:
        raise UserError(
            f"{names}: a baseline of {abs(rig.baseline_m):g} m is past the limit of {MAX_BASELINE_M:g} m. "
            "Is it in millimetres? Pass it in metres with --baseline."
        )
    if rig.baseline_m < 0 and not calibration.numbered:
        raise UserError(
            f"{names}: the baseline is {rig.baseline_m:.4f} m, which puts the right camera on the left. Change "
            "the sign of its x translation (negative, in OpenCV's convention), or swap its two cameras."
        )
    return replace(calibration, rectification=replace(calibration.rectification, rig=rig))
