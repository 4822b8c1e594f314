"""Calibrating a rig from footage of a checkerboard."""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np

from fusedepth.errors import UserError
from fusedepth.geometry.camera import Camera, Size
from fusedepth.geometry.view import Lens
from fusedepth.media.images import eight_bit, grey
from fusedepth.parallel import parallel_map
from fusedepth.progress import track
from fusedepth.recordings import open_recordings
from fusedepth.recordings.recording import Frames, attempt
from fusedepth.recordings.source import Source

MAX_PAIRS, MIN_PAIRS = 60, 8
MIN_TILT_SPREAD = 0.1  # radians; a board seen from one direction leaves the focal length undetermined


def _corners(load: Callable[[], Frames], board: Size) -> tuple[Size, np.ndarray] | None:
    """The frames' size and both views' (2, N, 1, 2) corners, if the whole board is in both."""
    frames = attempt(load)
    if isinstance(frames, str):
        return None
    found = [cv2.findChessboardCornersSB(grey(eight_bit(frame, None)), board) for frame in frames]
    if not all(is_found for is_found, _ in found):
        return None
    left, right = (corners.reshape(-1, 1, 2) for _, corners in found)
    # A board looks the same upside down, so the views may have started from opposite corners.
    if np.sum((left[-1] - left[0]) * (right[-1] - right[0])) < 0:
        right = right[::-1]
    return frames[0].shape[1::-1], np.stack([left, right])


@dataclass(frozen=True)
class Fit:
    error_px: float
    lenses: tuple[Lens, Lens]
    rotation_vector: np.ndarray
    translation_m: np.ndarray
    board_turns: list[np.ndarray]
    """The board's rotation vector in each pair that was used."""

    @property
    def baseline_m(self) -> float:
        return float(np.linalg.norm(self.translation_m))


def calibrate_rig(source: Source, board: Size, square_m: float, fisheye: bool) -> Fit:
    # With a stated rig, no calibration is looked for: an old or broken one has no bearing here.
    recordings = open_recordings(source.model_copy(update={"focal": 1.0, "baseline": 1.0}))
    if len(recordings) > 1:
        raise UserError(f"{source.data}: holds {len(recordings)} recordings. Name the one that shows the board.")
    recording = recordings[0]
    indices = recording.spread(MAX_PAIRS)
    found = parallel_map(lambda load: _corners(load, board), recording.read(indices))
    views = list(filter(None, track(found, "Finding the board", len(indices))))
    if len(views) < MIN_PAIRS:
        raise UserError(
            f"{source.data}: the whole board is in both views of only {len(views)} pairs, and {MIN_PAIRS} are needed. "
            "Check that --board counts inner corners, not squares."
        )
    size = views[0][0]
    points = np.insert(np.mgrid[: board[0], : board[1]].T.reshape(-1, 1, 2) * square_m, 2, 0, axis=2)
    sides = [[corners[side] for _, corners in views] for side in (0, 1)]
    try:
        fit = (_fisheye if fisheye else _pinhole)([points] * len(views), sides, size)
    except cv2.error:
        raise UserError(
            f"{source.data}: the calibration did not converge. Record the board from more angles."
        ) from None

    normals = np.array([cv2.Rodrigues(turn)[0][:2, 2] for turn in fit.board_turns])
    if normals.std(axis=0).max() < MIN_TILT_SPREAD:
        raise UserError(f"{source.data}: the board always faces one way. Tilt it by 30 degrees in several directions.")
    if not fit.error_px < max(1.0, size[0] / 1280):
        raise UserError(
            f"{source.data}: the fit is off by {fit.error_px:.2f} px. Keep the board flat and move it slowly; check "
            "--time-offset for two videos, and --fisheye for wide lenses."
        )
    if fit.translation_m[0] > 0:
        raise UserError(f"{source.data}: left and right are swapped. Exchange them, or pass --swap.")
    return fit


def _fit(values: tuple, size: Size, fisheye: bool, board_turns: list[np.ndarray]) -> Fit:
    """From what OpenCV's `stereoCalibrate` returns."""
    left, right = (Lens(Camera.from_matrix(size, values[at]), values[at + 1], fisheye) for at in (1, 3))
    return Fit(values[0], (left, right), cv2.Rodrigues(values[5])[0], values[6].ravel(), board_turns)


def _pinhole(points: list[np.ndarray], sides: list[list[np.ndarray]], size: Size) -> Fit:
    points = [board.astype(np.float32) for board in points]
    alone = [cv2.calibrateCamera(points, side, size, None, None) for side in sides]
    fit = cv2.stereoCalibrate(points, *sides, *alone[0][1:3], *alone[1][1:3], size, flags=cv2.CALIB_USE_INTRINSIC_GUESS)
    return _fit(fit, size, False, alone[0][3])


def _fisheye(points: list[np.ndarray], sides: list[list[np.ndarray]], size: Size) -> Fit:
    names = cv2.fisheye if hasattr(cv2.fisheye, "CALIB_FIX_SKEW") else cv2  # OpenCV 5 moved them
    flags = names.CALIB_RECOMPUTE_EXTRINSIC | names.CALIB_FIX_SKEW | names.CALIB_FIX_K3 | names.CALIB_FIX_K4
    points, *sides = (
        [array.astype(float).reshape(1, -1, array.shape[-1]) for array in one] for one in (points, *sides)
    )
    alone = [cv2.fisheye.calibrate(points, side, size, None, None, flags=flags) for side in sides]
    fit = cv2.fisheye.stereoCalibrate(
        points, *sides, *alone[0][1:3], *alone[1][1:3], size, flags=names.CALIB_FIX_INTRINSIC
    )
    return _fit(fit, size, True, alone[0][3])
