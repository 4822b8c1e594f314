"""What is wrong with footage, in words that name the cause and the fix."""

import numpy as np

from fusedepth.inspection.agreement import CLEAR_SLOPE, MIN_MATCHES, Agreement
from fusedepth.recordings.recording import Recording

SWAPPED = "left and right are swapped. Exchange them, or pass --swap."


def view_fault(recording: Recording, matches: list[np.ndarray]) -> str | None:
    if max(map(len, matches)) < 2 * MIN_MATCHES:
        hint = "If these are one camera's frames, name the other's with --right. " if recording.layout else ""
        return f"the two views have almost nothing in common. {hint}Check that they show one lit scene at one time."
    shifts = np.abs(np.diff(np.concatenate(matches), axis=1)).max(axis=(1, 2))
    if np.quantile(shifts, 0.8) < 0.3:
        return "the two views are identical, so they hold no depth. Give the left and the right camera's frames."
    return None


def order_fault(agreement: Agreement, swapped: Agreement | None, is_calibrated: bool) -> str:
    """For rows that agree, with points beyond infinity. `swapped` is the other order, if that is good."""
    if swapped and swapped.slope > CLEAR_SLOPE:
        return SWAPPED
    fix = "give the right principal points" if is_calibrated else "give a rig file"
    return (
        f"{agreement.share_behind:.0%} of the matched points would lie beyond infinity. Either left and right are "
        f"swapped (pass --swap), or the views converge, as in 3D photos and films ({fix}, where right_cx - cx is how "
        "far right of its place in the left view a distant thing lies in the right one). In the right order, the "
        "nearer a thing is, the further left it moves in the right view."
    )


def row_fault(agreement: Agreement, is_calibrated: bool) -> str:
    excess = f"and the limit is {agreement.row_limit_px:.2f} px"
    if agreement.row_error_px <= agreement.row_limit_px:
        excess = "in a pattern that is not noise"
    fix = "the calibration does not fit them" if is_calibrated else "pass --calibration"
    return (
        f"rows are {agreement.row_error_px:.2f} px apart, {excess}. Either the frames are not rectified ({fix}), or "
        "the cameras are out of step (for videos and bags, set --time-offset)."
    )
