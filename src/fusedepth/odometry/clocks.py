"""Whether a log of poses or speeds tells of the same moments as the frames."""

import numpy as np

from fusedepth.odometry.lengths import chained, runs_of, travelled
from fusedepth.odometry.walk import Step
from fusedepth.recordings.travel import Travel

SPAN = 5  # steps over which a change of speed is compared
TURN_NOISE, PACE_NOISE = np.radians(0.5), 0.12
MIN_STEPS, MIN_COVERED = 8, 0.25
MAX_OFFSET_FRAMES = 3600
CLEARLY_BETTER, MIN_GAIN, MAX_MISFIT = 0.6, 0.05, 0.7


def clock_fault(steps: list[Step], times_s: np.ndarray, travel: Travel, is_timed: bool, offset: float) -> str | None:
    """Turns and changes of pace show in both, whatever the axes. `offset` is what the user has added already."""
    turns, chain = np.array([step.motion.turn for step in steps]), chained(steps)
    spans = [(at, min(at + SPAN, run.stop - 1)) for run in runs_of(steps) for at in range(run.start, run.stop - 1)]
    start, end = np.array(spans, int).reshape(-1, 2).T

    def misfit(shift_s: float) -> float:
        """From 0, where all agrees, to 1. NaN where the log covers too little."""
        lengths_m, logged = travelled(steps, times_s - shift_s, travel)
        if np.isfinite(lengths_m).sum() < max(MIN_STEPS, MIN_COVERED * len(steps)):
            return np.nan
        scale = np.log(np.maximum(lengths_m, 1e-6)) - chain
        # A log that stands while the frames move has a steady scale too.
        gaps = [np.where(lengths_m[start] < 1e-4, 1, np.abs(scale[end] - scale[start]) / (3 * PACE_NOISE))]
        gaps += [] if logged is None else [np.abs(logged - turns) / (2 * TURN_NOISE + 0.1 * turns)]
        known = [one[np.isfinite(one)].clip(max=1) for one in gaps]
        return max((float(one.mean()) for one in known if len(one)), default=np.nan)

    if np.isnan(given := misfit(0)):
        return None
    frame_s = float(np.median(np.diff(times_s)))
    reach = np.unique(np.geomspace(1, min(MAX_OFFSET_FRAMES, len(times_s)), 120).round())
    shifts = np.array([0, *reach, *-reach])
    best = shifts[np.nanargmin([misfit(shift * frame_s) for shift in shifts])]
    shifts = best + np.linspace(-1, 1, 21) * max(1, 0.06 * abs(best))
    shifts = shifts if is_timed else np.unique(shifts.round())
    misfits = [misfit(shift * frame_s) for shift in shifts]
    least, shift_s = np.nanmin(misfits), shifts[np.nanargmin(misfits)] * frame_s
    if least < min(CLEARLY_BETTER * given, given - MIN_GAIN) and abs(shift_s) >= frame_s / 2:
        side = "early" if shift_s > 0 else "late"
        amount = f"{abs(shift_s):.2f} s" if is_timed else f"{abs(shift_s):.0f} frame(s)"
        fix = (
            f"Pass --time-offset {offset + shift_s:.2f}." if is_timed else "Give it one line for each frame, in order."
        )
        return f"{travel.name} is out of step with the frames: it tells of each moment {amount} {side}. {fix}"
    if given > MAX_MISFIT:
        return (
            f"{travel.name} is out of step with the frames: its turns and changes of speed are not theirs. Check that "
            "it is this recording's, and align its clock with --time-offset."
        )
    return None
