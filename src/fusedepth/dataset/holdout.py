"""Which frames to keep back from training, to judge it by."""

import numpy as np

from fusedepth.dataset.variety import SAME_VIEW, distinct_in_turn, most_varied_first

MIN_WANTED, MAX_JUDGED = 3, 64
MIN_SPARING_VIEWS = 10  # a sequence with fewer needs them all
MAX_GAP = 30


def hold_out(looks: np.ndarray, sequences: list[np.ndarray], share: float) -> tuple[np.ndarray, np.ndarray]:
    """The indices to train on, and those to judge by: the last views of every sequence that can spare some.

    Views are counted, not frames, so a camera that stands still at the end gives one.
    """
    held, dropped = [np.zeros(0, int)], []
    for frames in sequences if share * len(looks) >= MIN_WANTED else []:
        views = distinct_in_turn(looks[frames])
        if len(views) < MIN_SPARING_VIEWS:
            continue
        views = views[-min(max(round(share * len(views)), 1 + (len(views) >= 20)), 10 * MAX_JUDGED) :]
        # The frames leading into them go too, until the picture has changed as much as from one scene to another.
        leading = looks[frames[views[0] :: -1]]
        travelled = np.cumsum(1 - (leading[1:] * leading[:-1]).sum(axis=1))
        gap = min(int(np.searchsorted(travelled, 0.6)), MAX_GAP, views[0] // 4)
        held.append(frames[views])
        dropped.append(frames[views[0] - gap :])

    everything, candidates = np.arange(len(looks)), np.concatenate(held)
    training = np.setdiff1d(everything, np.concatenate(held + dropped))
    is_new = [1 - (looks[training] @ looks[index]).max() > SAME_VIEW for index in candidates]
    candidates = candidates[np.array(is_new, bool)]
    if not len(candidates):
        return everything, candidates
    return training, candidates[varied_sample(looks[candidates], MAX_JUDGED)]


def varied_sample(looks: np.ndarray, most: int) -> np.ndarray:
    """At most `most` indices, in order, of which no two show one view."""
    order, changes = most_varied_first(looks, [len(looks) - 1])
    return np.sort(order[:most][changes[:most] > SAME_VIEW])
