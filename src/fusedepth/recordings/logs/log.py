"""What the readers give: a travel that is still on its own clock."""

from dataclasses import dataclass

import numpy as np

from fusedepth.errors import UserError

MAX_SPEED_M_S = 150.0


@dataclass(frozen=True, eq=False)
class Log:
    name: str
    times_s: np.ndarray | None
    """None where it has one entry for each frame."""
    positions_m: np.ndarray
    """NaN where tracking was lost."""
    rotations: np.ndarray | None = None
    is_frames_clock: bool = False
    """One machine stamped both, so no other alignment is tried."""
    notes: tuple[str, ...] = ()


def log_of_poses(name: str, times_s: np.ndarray, positions_m: np.ndarray, quaternions: np.ndarray) -> Log:
    """From (M, 4) quaternions as x, y, z, w. Sources that know only the position leave them all zero."""
    lengths = np.linalg.norm(quaternions, axis=1)
    if not np.nansum(lengths):
        return Log(name, times_s, positions_m)
    is_turn = np.abs(lengths - 1) < 0.02
    if is_turn.mean() < 0.5:
        raise UserError(f"{name}: its quaternions do not have a length of 1. Expected: time x y z qx qy qz qw.")
    x, y, z, w = np.where(is_turn[:, None], quaternions / np.where(is_turn, lengths, 1)[:, None], 0).T
    cross = np.cross(np.eye(3), np.column_stack([x, y, z])[:, None])
    rotations = np.eye(3) + 2 * w[:, None, None] * cross + 2 * cross @ cross
    return Log(name, times_s, np.where(is_turn[:, None], positions_m, np.nan), rotations)


def log_of_speeds(name: str, times_s: np.ndarray, speeds_m_s: np.ndarray) -> Log:
    if len(speeds_m_s) and np.quantile(np.abs(speeds_m_s), 0.9) > MAX_SPEED_M_S:
        raise UserError(f"{name}: its speeds are past the limit of {MAX_SPEED_M_S:g} m/s. Check their unit.")
    return log_of_steps(name, times_s, np.diff(times_s) * (speeds_m_s[1:] + speeds_m_s[:-1]) / 2)


def log_of_steps(name: str, times_s: np.ndarray, steps_m: np.ndarray) -> Log:
    return Log(name, times_s, np.outer(np.cumsum([0, *steps_m])[: len(times_s)], [1, 0, 0]))
