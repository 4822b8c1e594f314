"""Whether a log of poses or speeds tells of the same moments as the frames."""

import numpy as np

from fusedepth.odometry.lengths import chained, runs_of, travelled
from fusedepth.odometry.walk import Step
from fusedepth.recordings.travel import Travel

SPAN = 5  # steps over which a change of speed is compared
TURN_NOISE, PACE_NOISE = np.radians(0.5), 0.12
MIN_STEPS, MIN_COVERED = 8, 0.25
MAX_OFFSET_FRAMES = 3600
MAX_MISFITS = np.array([0.7, 0.7, 0.45])  # of pace, turns and ground. A car's own log has up to about 0.15 of each
CLEARLY_BETTER, MIN_GAIN, GOOD_FIT = 0.6, 0.07, 0.55


def clock_fault(
    steps: list[Step], heights: np.ndarray, times_s: np.ndarray, travel: Travel, is_timed: bool, offset: float
) -> str | None:
    """Turns and changes of pace show in both, whatever the axes.

    `heights` is each step's length in camera heights, or NaN. `offset` is what the user has added already.
    """
    turns, chain = np.array([step.motion.turn for step in steps]), chained(steps)
    spans = [(at, min(at + SPAN, run.stop - 1)) for run in runs_of(steps) for at in range(run.start, run.stop - 1)]
    start, end = np.array(spans, int).reshape(-1, 2).T

    def covered(shift_s: float) -> np.ndarray:
        return np.isfinite(travelled(steps, times_s - shift_s, travel)[0])

    def misfits(shift_s: float, among: np.ndarray | bool = True, least: float = MIN_STEPS) -> np.ndarray:
        """(3,): 0 where all agrees, and over 1 for another recording. Infinite where the log covers too little."""
        lengths_m, logged = travelled(steps, times_s - shift_s, travel)
        pace = np.where(among, np.log(np.maximum(lengths_m, 1e-6)), np.nan)
        if np.isfinite(pace).sum() < least:
            return np.full(3, np.inf)
        scale, height = pace - chain, (pace - np.log(heights))[np.isfinite(pace + heights)]
        gaps = (
            # A log that stands while the frames move has a steady scale too.
            np.where(lengths_m[start] < 1e-4, 1, (scale[end] - scale[start]) / (3 * PACE_NOISE)),
            np.zeros(0) if logged is None else ((logged - turns) / (2 * TURN_NOISE + 0.1 * turns))[np.isfinite(pace)],
            # A car's speed changes little within a span, but the ground compares places that are minutes apart.
            (height - np.median(height)) / (3 * PACE_NOISE) if len(height) else height,
        )
        known = [np.abs(one[np.isfinite(one)]).clip(max=1) for one in gaps]
        return np.array([one.sum() / max(1, len(one)) for one in known]) / MAX_MISFITS

    if np.isinf(given := misfits(0)).any():
        return None
    least = max(MIN_STEPS, min(MIN_COVERED * len(steps), 0.8 * covered(0).sum()))
    frame_s = float(np.median(np.diff(times_s)))

    def best_of(shifts: np.ndarray) -> float:
        return min(shifts, key=lambda shift: misfits(shift * frame_s, least=least).sum())

    reach = np.unique(np.geomspace(1, min(MAX_OFFSET_FRAMES, len(times_s)), 120).round())
    best = best_of(np.array([0, *reach, *-reach]))
    shifts = best + np.linspace(-1, 1, 21) * max(1, 0.06 * abs(best))
    shift_s = best_of(shifts if is_timed else np.unique(shifts.round())) * frame_s
    # On the same steps, since a shift can also win by leaving the hard ones out.
    before, after = (misfits(one, covered(0) & covered(shift_s)) for one in (0, shift_s))
    is_better = (after < np.minimum(CLEARLY_BETTER * before, before - MIN_GAIN)).any() or given.max() > 1
    if is_better and misfits(shift_s).max() < GOOD_FIT and abs(shift_s) >= frame_s / 2:
        side = "early" if shift_s > 0 else "late"
        amount = f"{abs(shift_s):.2f} s" if is_timed else f"{abs(shift_s):.0f} frame(s)"
        fix = f"pass --time-offset {offset + shift_s:.2f}" if is_timed else "give it one line for each frame, in order"
        return (
            f"{travel.name} is out of step with the frames: it tells of each moment {amount} {side}. If it is this "
            f"recording's, {fix}."
        )
    if given.max() > 1:
        return (
            f"{travel.name} is out of step with the frames: its turns and changes of speed are not theirs. Check that "
            "it is this recording's, and align its clock with --time-offset."
        )
    return None
