"""Where a camera was at each moment, by a source other than its pictures."""

from dataclasses import dataclass

import numpy as np

MAX_GAP_S, MAX_GAP_STEPS = 1.0, 5  # a gap longer than both is not bridged
ROUNDING_S = 1e-3


@dataclass(frozen=True, eq=False)
class Travel:
    name: str
    times_s: np.ndarray
    """(M,), strictly ascending, on the frames' clock. There are at least two."""
    positions_m: np.ndarray
    """(M, 3), in any axes. Speeds give the distance travelled, along x."""
    rotations: np.ndarray | None = None
    """(M, 3, 3), from the moving body's axes to those of the positions."""

    def at(self, times_s: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        """(N, 3) positions and (N, 3, 3) rotations. They are NaN outside the span, and within long gaps."""
        times_s = np.asarray(times_s, dtype=float)
        steps_s = np.diff(self.times_s)
        before = np.clip(np.searchsorted(self.times_s, times_s, "right") - 1, 0, len(steps_s) - 1)
        since_s, step_s = times_s - self.times_s[before], steps_s[before]
        is_bridged = (since_s >= 0) & (since_s <= step_s) & (step_s <= longest_gap_s(self.times_s))
        is_known = is_bridged | (np.minimum(np.abs(since_s), np.abs(step_s - since_s)) <= ROUNDING_S)
        share = np.where(is_known, np.clip(since_s / step_s, 0, 1), 0)[:, None]

        positions_m = (1 - share) * self.positions_m[before] + share * self.positions_m[before + 1]
        positions_m[~is_known] = np.nan
        if self.rotations is None:
            return positions_m, None
        share = share[..., None]
        u, _, vt = np.linalg.svd((1 - share) * self.rotations[before] + share * self.rotations[before + 1])
        return positions_m, np.where(is_known[:, None, None], u @ vt, np.nan)  # the rotation nearest to the blend


def longest_gap_s(times_s: np.ndarray) -> float:
    return max(MAX_GAP_S, MAX_GAP_STEPS * float(np.median(np.diff(times_s))))
