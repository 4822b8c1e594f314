"""Calibrating a rig or one camera from footage of a checkerboard."""

from dataclasses import dataclass
from functools import partial

import cv2
import numpy as np

from fusedepth.errors import UserError
from fusedepth.geometry.camera import Camera, Size
from fusedepth.geometry.view import Lens
from fusedepth.inspection.board_views import MIN_PAIRS, board_views, corners_in
from fusedepth.media.layout import Layout, split_frame
from fusedepth.progress import warn
from fusedepth.recordings import open_frames
from fusedepth.recordings.recording import Recording
from fusedepth.recordings.shapes import LAYOUTS
from fusedepth.recordings.source import Source

LAYOUT_FRAMES = 12
K3_GAIN = 0.95
MIN_REACH = 0.65  # of the way from the middle of the picture to a corner
MIN_TILT_SPREAD = 0.1  # radians; a board seen from one direction leaves the focal length undetermined


def _layout(board: Size, recording: Recording, source: Source) -> Layout | None:
    """Frames hold both views if they show the board twice. Its squares would fool a comparison of the halves."""
    for (frame,) in recording.sample(LAYOUT_FRAMES):
        for layout in LAYOUTS:
            if corners_in(split_frame(frame, layout), board):
                return layout
    return None


@dataclass(frozen=True)
class Fit:
    error_px: float
    lenses: tuple[Lens, ...]
    board_turns: list[np.ndarray]
    """The board's rotation vector in each pair that was used."""
    pose: tuple[np.ndarray, np.ndarray] | None = None
    """For a rig, the right camera's rotation vector and its translation in metres."""

    @property
    def baseline_m(self) -> float | None:
        return float(np.linalg.norm(self.pose[1])) if self.pose else None


def calibrate_rig(source: Source, board: Size, square_m: float, fisheye: bool) -> Fit:
    recordings = open_frames(source, partial(_layout, board), search=False)  # an old calibration has no bearing here
    if len(recordings) > 1:
        raise UserError(f"{source.data}: holds {len(recordings)} recordings. Name the one that shows the board.")
    recording = recordings[0]
    if recording.is_one_camera and source.time_offset is not None:
        raise UserError(f"{source.data}: --time-offset does not apply to calibrating one camera.")
    views = board_views(recording, board, source.time_offset)
    size = max(sizes := [size for size, _ in views], key=sizes.count, default=(0, 0))
    views = [view for view in views if view[0] == size]  # a phone turns some photos upright
    if len(views) < MIN_PAIRS:
        where = f"only {len(views)} frames" if recording.is_one_camera else f"both views of only {len(views)} pairs"
        raise UserError(
            f"{source.data}: the whole board is in {where}, and {MIN_PAIRS} are needed. "
            "Check that --board counts inner corners, not squares."
        )
    points = np.insert(np.mgrid[: board[0], : board[1]].T.reshape(-1, 1, 2) * square_m, 2, 0, axis=2)
    sides = [[corners[side] for _, corners in views] for side in range(len(views[0][1]))]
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
            f"{source.data}: the fit is off by {fit.error_px:.2f} px. Keep the board flat and move it slowly. "
            "Wide lenses need --fisheye."
        )
    if fit.pose and fit.pose[1][0] > 0:
        raise UserError(f"{source.data}: left and right are swapped. Exchange them, or pass --swap.")
    reach = min(np.linalg.norm(2 * np.array(side) - size, axis=-1).max() for side in sides) / np.hypot(*size)
    if reach < MIN_REACH and not fisheye:  # whose picture may have no corners
        warn(
            f"The board went only {reach:.0%} of the way to the picture's corners, so the lens is a guess beyond that. "
            "For better depth there, record it again nearer the corners."
        )
    return fit


def _fit(values: tuple, size: Size, fisheye: bool, board_turns: list[np.ndarray]) -> Fit:
    """From what OpenCV's `stereoCalibrate` returns."""
    left, right = (Lens(Camera.from_matrix(size, values[at]), values[at + 1], fisheye) for at in (1, 3))
    return Fit(values[0], (left, right), board_turns, (cv2.Rodrigues(values[5])[0], values[6].ravel()))


def _fit_alone(values: tuple, size: Size, fisheye: bool) -> Fit:
    """From what OpenCV's `calibrateCamera` returns."""
    return Fit(values[0], (Lens(Camera.from_matrix(size, values[1]), values[2], fisheye),), values[3])


def _pinhole(points: list[np.ndarray], sides: list[list[np.ndarray]], size: Size) -> Fit:
    points = [board.astype(np.float32) for board in points]
    plain, full = (
        [cv2.calibrateCamera(points, side, size, None, None, flags=flags) for side in sides]
        for flags in (cv2.CALIB_FIX_K3, 0)
    )
    # A k3 that the board does not call for fits only noise, and bends the picture beyond where the board went.
    needs_k3 = any(with_k3[0] < K3_GAIN * without[0] for with_k3, without in zip(full, plain))
    alone, flags = (full, 0) if needs_k3 else (plain, cv2.CALIB_FIX_K3)
    if len(alone) == 1:
        return _fit_alone(alone[0], size, False)
    fit = cv2.stereoCalibrate(
        points, *sides, *alone[0][1:3], *alone[1][1:3], size, flags=flags | cv2.CALIB_USE_INTRINSIC_GUESS
    )
    return _fit(fit, size, False, alone[0][3])


def _fisheye(points: list[np.ndarray], sides: list[list[np.ndarray]], size: Size) -> Fit:
    names = cv2.fisheye if hasattr(cv2.fisheye, "CALIB_FIX_SKEW") else cv2  # OpenCV 5 moved them
    flags = names.CALIB_RECOMPUTE_EXTRINSIC | names.CALIB_FIX_SKEW | names.CALIB_FIX_K3 | names.CALIB_FIX_K4
    points, *sides = (
        [array.astype(float).reshape(1, -1, array.shape[-1]) for array in one] for one in (points, *sides)
    )
    alone = [cv2.fisheye.calibrate(points, side, size, None, None, flags=flags) for side in sides]
    if len(alone) == 1:
        return _fit_alone(alone[0], size, True)
    fit = cv2.fisheye.stereoCalibrate(
        points, *sides, *alone[0][1:3], *alone[1][1:3], size, flags=names.CALIB_FIX_INTRINSIC
    )
    return _fit(fit, size, True, alone[0][3])
