"""The cached pairs of every recording as one set, and the hints for those that a run uses."""

import math
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from fusedepth.dataset.pixels import Part
from fusedepth.dataset.store import Records, Store, key_of
from fusedepth.dataset.variety import looks_of, repeats
from fusedepth.geometry.camera import Size
from fusedepth.hints.source import HintSource
from fusedepth.parallel import parallel_map

WEIGHT_STEPS = 16  # a stored weight counts sixteenths


@dataclass(frozen=True)
class Pair:
    part: Part
    row: int

    @property
    def record(self) -> np.void:
        return self.part.records[self.row]

    @property
    def sequence(self) -> str:
        return self.part.footage.recording.pairs[self.part.pairs[self.row]].sequence

    @property
    def label(self) -> str:
        return self.part.footage.recording.label(self.part.pairs[self.row])


def readable_rows(part: Part) -> list[int]:
    """The records that can be learnt from."""
    rows = np.flatnonzero(part.records["problem"] == b"").tolist()
    return rows if part.keys is None else [row for row in rows if row in part.keys]


def readable_pairs(parts: list[Part], thin: bool) -> list[Pair]:
    """In the order taken. `thin` leaves out those that repeat the one before."""
    pairs: list[Pair] = []
    for part in parts:
        thumbnails, last = np.array(part.records["thumbnail"]), None
        for row in readable_rows(part):
            if not (thin and last is not None and repeats(thumbnails[row], thumbnails[last])):
                pairs.append(Pair(part, row))
                last = row
    return pairs


def looks(pairs: list[Pair]) -> np.ndarray:
    return looks_of(np.array([pair.record["thumbnail"] for pair in pairs]))


def sequences(pairs: list[Pair]) -> list[np.ndarray]:
    """The indices of each stretch of `pairs` that belongs to one sequence."""
    groups = groupby(range(len(pairs)), key=lambda index: (pairs[index].part.key, pairs[index].sequence))
    return [np.array(list(indices)) for _, indices in groups]


def hints_type(size: Size) -> np.dtype:
    shape = (2, *size[::-1])
    return np.dtype([("q", np.float16, shape), ("weight", np.uint8, shape), ("sky", bool, shape)])


@dataclass(frozen=True)
class Examples:
    pairs: list[Pair]
    hints: np.ndarray | None
    """One `hints_type` record for each pair. None for a recipe that only warps."""
    key: str = ""


def with_hints(
    pairs: list[Pair], source: HintSource, store: Store, most: int, deadline_s: float = math.inf, least: int = 1
) -> Examples:
    """The first pairs, as many as `Store.records` allows."""
    scenes = {pair.part.key: pair.part.scene for pair in pairs}.values()
    facts = [fact for one in scenes for fact in (one.rig, one.max_parallax, one.far_m, one.matching_valid, one.ground)]
    facts += [motion.shift for pair in pairs if pair.part.keys for _, motion in pair.part.keys[pair.row].partners]
    key = key_of(source.key, [(pair.part.key, pair.row) for pair in pairs], *facts)

    def record(pair: Pair) -> tuple:
        hints = source(pair.part.scene, pair.part.shot(pair.row))
        return hints.q, np.rint(hints.weight * WEIGHT_STEPS), hints.sky

    def make_from(start: int) -> Records:
        return parallel_map(record, pairs[start:most])

    dtype = hints_type(pairs[0].part.scene.rig.left.size)
    hints = store.records(key, dtype, min(most, len(pairs)), make_from, "Finding hints", deadline_s, least)
    return Examples(pairs[: len(hints)], hints, key)
