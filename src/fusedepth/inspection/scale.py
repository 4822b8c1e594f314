"""Where one camera's metres come from, and whether the sources agree."""

from dataclasses import dataclass

import numpy as np

from fusedepth.odometry.clocks import clock_fault
from fusedepth.odometry.lengths import TYPICAL_HEIGHTS, Ground, logged_lengths_m, nearness, relative_lengths
from fusedepth.odometry.walk import Step
from fusedepth.recordings.recording import Recording
from fusedepth.recordings.source import Source

MAX_DISAGREEMENT = 0.15
DEPTHS_M = (0.05, 500.0)  # a median depth outside these comes from a wrong unit


@dataclass(frozen=True)
class Scale:
    lengths: np.ndarray
    """(N,) for the steps, NaN where unknown. In metres, or else in the unit asked for."""
    source: str | None
    """None where there are no metres."""
    ground: np.ndarray | None
    fault: str | None = None
    notes: tuple[str, ...] = ()


def settle_scale(steps: list[Step], ground: Ground | None, recording: Recording, source: Source, unit: float) -> Scale:
    """Without metres, the median depth is about `unit`."""
    if not steps:
        return Scale(np.zeros(0), None, None)
    normal, heights = ground or (None, np.full(len(steps), np.nan))
    measures = {one.name: logged_lengths_m(steps, recording.times_s, one) for one in recording.travels}
    if source.height:
        measures[f"a height of {source.height:g} m"] = source.height * heights
    name = next((name for name, lengths in measures.items() if np.isfinite(lengths).any()), next(iter(measures), None))
    if name:
        lengths = measures[name]
    else:
        lengths = unit * (relative_lengths(steps) if normal is None else heights / TYPICAL_HEIGHTS)
    height = _ratio(lengths, heights)
    plane = None if normal is None or np.isnan(height) else normal / height

    offset = source.time_offset or 0
    faults = [
        clock_fault(steps, heights, recording.times_s, one, recording.is_timed, offset) for one in recording.travels
    ]
    faults += [
        f"{name} and {other} disagree: the path is {ratio:.2f} times as long by the first. Check their units, and "
        "that the height is the lens's above the road."
        for other, measured in measures.items()
        if abs(np.log(ratio := _ratio(lengths, measured))) > MAX_DISAGREEMENT
    ]
    depth_m = _ratio(lengths, nearness(steps))
    if name and (depth_m < DEPTHS_M[0] or depth_m > DEPTHS_M[1]):
        faults.append(f"by {name}, the scene would be {depth_m:.4g} m away. Check that it is in metres.")
    unused = [other for other, measured in measures.items() if other != name and np.isnan(_ratio(lengths, measured))]
    notes = tuple(f"{other} measures none of the same footage, so it checks nothing" for other in unused)
    return Scale(lengths, name, plane, next(filter(None, faults), None), notes)


def _ratio(a: np.ndarray, b: np.ndarray) -> float:
    ratios = (a / b)[np.isfinite(a / b)]
    return float(np.median(ratios)) if len(ratios) else np.nan
