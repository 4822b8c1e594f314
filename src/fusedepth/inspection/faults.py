"""What is wrong with footage, in words that name the cause and the fix."""

import numpy as np

from fusedepth.inspection.agreement import MIN_MATCHES, Agreement
from fusedepth.recordings.recording import Recording


def view_fault(recording: Recording, matches: list[np.ndarray]) -> str | None:
    if max(map(len, matches)) < 2 * MIN_MATCHES:
        hint = "If these are one camera's frames, name the other's with --right. " if recording.layout else ""
        return f"the two views have almost nothing in common. {hint}Check that they show one lit scene at one time."
    shifts = np.abs(np.diff(np.concatenate(matches), axis=1)).max(axis=(1, 2))
    if np.quantile(shifts, 0.8) < 0.3:
        return "the two views are identical, so they hold no depth. Give the left and the right camera's frames."
    return None


def geometry_fault(agreement: Agreement, is_calibrated: bool) -> str:
    if agreement.rows_agree:
        return (
            f"{agreement.share_behind:.0%} of the matched points would lie beyond infinity. Left and right may "
            "be swapped (pass --swap), or the calibration's principal points do not fit these frames."
        )
    fix = "the calibration does not fit them" if is_calibrated else "pass --calibration"
    return (
        f"rows are {agreement.row_error_px:.2f} px apart, and the limit is {agreement.row_limit_px:.2f} px. "
        f"Either the frames are not rectified ({fix}), or the cameras are out of step (for videos and bags, "
        "set --time-offset)."
    )
