"""The cached pairs of every recording as one set, and its split into training and held-out stretches."""

from dataclasses import dataclass
from itertools import groupby

import numpy as np

from fusedepth.dataset.cache import CachedFootage

MAX_HELD_OUT = 96
MAX_STRETCHES = 4
CONTINUOUS_CHANGE = 0.4  # consecutive frames of a video differ by less, and unrelated stills by more
MAX_GAP = 30


class Dataset:
    def __init__(self, parts: list[CachedFootage]) -> None:
        self.parts = parts
        self.places = [(number, row) for number, part in enumerate(parts) for row in range(len(part.records))]
        self.changes = np.array([change for part in parts for change in part.index.changes])
        self.sequences = [part.footage.recording.pairs[i].sequence for part in parts for i in part.index.pairs]

    def __len__(self) -> int:
        return len(self.places)

    def label(self, index: int) -> str:
        number, row = self.places[index]
        return self.parts[number].footage.recording.label(self.parts[number].index.pairs[row])

    def runs(self) -> list[np.ndarray]:
        """The indices of each sequence, in frame order."""
        groups = groupby(range(len(self)), key=lambda index: (self.places[index][0], self.sequences[index]))
        return [np.array(list(indices)) for _, indices in groups]


@dataclass(frozen=True)
class Split:
    training: np.ndarray
    validation: np.ndarray
    is_held_out: bool
    """If not, `validation` is a sample of the training frames: fit to watch a run by, but not to pick by."""


def split_dataset(dataset: Dataset, share: float) -> Split:
    """Hold out the ends of the longest sequences, and drop the frames that lead into them."""
    everything = np.arange(len(dataset))
    wanted = int(share * len(dataset))
    runs = sorted(dataset.runs(), key=len, reverse=True)
    # Unordered stills may show one place twice, so video is the safer thing to hold out.
    runs = [run for run in runs if np.median(dataset.changes[run]) < CONTINUOUS_CHANGE] or runs
    count = min(MAX_STRETCHES, len(runs), max(1, wanted // 10))
    held, dropped = [], []
    for run in runs[:count] if wanted >= 3 else []:
        length = min(wanted // count, MAX_HELD_OUT * 10 // count, len(run))
        before, stretch = run[: len(run) - length], run[len(run) - length :]
        # The gap ends once the picture has changed as much as from one scene to another.
        travelled = np.cumsum(dataset.changes[run[1 : len(before) + 1]][::-1])
        gap = min(int(np.searchsorted(travelled, 1.0)) + 1, MAX_GAP, len(run) // 4, len(before))
        held.append(stretch)
        dropped.append(before[len(before) - gap :])
    if not held:
        return Split(everything, _spread(everything, 16), is_held_out=False)
    training = np.setdiff1d(everything, np.concatenate(held + dropped))
    return Split(training, _spread(np.concatenate(held), MAX_HELD_OUT), is_held_out=True)


def _spread(indices: np.ndarray, most: int) -> np.ndarray:
    return indices[np.linspace(0, len(indices) - 1, min(most, len(indices))).astype(int)]
