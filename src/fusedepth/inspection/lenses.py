"""Fisheye or pinhole: where the coefficients fit both models, the matches choose."""

import numpy as np

from fusedepth.calibration.formats import Calibration
from fusedepth.geometry.rectification import Rectification

TRUE_MATCH_PX = 2.0  # further off its row under both readings, a match is false
TELLING_PX = 0.3  # a match votes only if the readings differ on it by more than its noise
MIN_VOTES = 20
CLEAR_ODDS, DOUBTFUL_ODDS = 4.0, 2.0


def _row_errors_px(rectification: Rectification, matches: np.ndarray) -> np.ndarray:
    """In the raw frames' pixels, since the two models magnify them differently."""

    def rows(pixels: np.ndarray) -> np.ndarray:
        return rectification.project(pixels)[..., 1]

    at, step = rows(matches), 0.5
    magnification = np.hypot(*(rows(matches + step * axis) - at for axis in np.eye(2))).mean(axis=1) / step
    errors = (at[:, 0] - at[:, 1]) / np.maximum(magnification, 1e-3)
    return np.abs(errors - np.median(errors))  # a rig that has sagged says nothing about its lenses


def odds(challenger: Rectification, holder: Rectification, matches: list[np.ndarray]) -> float:
    """How many matches favour `challenger` for each that favours `holder`. With few votes it stays near 1."""
    if len(every := np.concatenate(matches)) < MIN_VOTES:
        return 1.0
    new, old = _row_errors_px(challenger, every), _row_errors_px(holder, every)
    gains = (old - new)[np.minimum(new, old) < TRUE_MATCH_PX]
    start = MIN_VOTES / CLEAR_ODDS
    return float((np.sum(gains > TELLING_PX) + start) / (np.sum(gains < -TELLING_PX) + start))


def settle_lens_model(
    calibration: Calibration, fisheye: bool | None, matches: list[np.ndarray]
) -> tuple[Rectification, str | None]:
    """The reading to use, and the fault if it is in doubt. `fisheye` is the user's word."""
    held, other = calibration.rectification, calibration.rectification.with_other_lens_model()
    if other is None:
        return held, None
    if fisheye == other.lenses[0].fisheye:
        held, other = other, held
    for_other = odds(other, held, matches)
    if for_other >= CLEAR_ODDS:
        fix = "Leave out --fisheye." if fisheye else "Leave out --no-fisheye."
        return other, None if fisheye is None else f"the frames show that the lenses are {model_name(other)}s. {fix}"
    is_upheld = for_other < DOUBTFUL_ODDS if calibration.states_lens_model else for_other <= 1 / CLEAR_ODDS
    if is_upheld or fisheye is not None:
        return held, None
    return held, (
        "the calibration's distortion coefficients could be a fisheye's or a pinhole's, and the frames do not settle "
        "which. Pass --fisheye or --no-fisheye."
    )


def model_name(rectification: Rectification) -> str:
    return "fisheye" if rectification.lenses[0].fisheye else "pinhole"
