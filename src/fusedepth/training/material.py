"""What a run learns from and is judged by: checked footage, cached, split, and given its hints."""

import math
import time
from dataclasses import dataclass

import numpy as np
import torch
from pydantic import BaseModel

from fusedepth.dataset import dataset
from fusedepth.dataset.dataset import Examples, Pair, hints_type, readable_pairs, readable_rows, with_hints
from fusedepth.dataset.features import ViewEncoder, cached_views
from fusedepth.dataset.framing import network_rigs
from fusedepth.dataset.holdout import MAX_JUDGED, hold_out, varied_sample
from fusedepth.dataset.pixels import PairReader, Part
from fusedepth.dataset.store import GB, Store
from fusedepth.dataset.variety import most_varied_first
from fusedepth.errors import UserError
from fusedepth.geometry.camera import Size
from fusedepth.hints.measured import MeasuredHints
from fusedepth.parallel import CORES
from fusedepth.progress import say, say_some
from fusedepth.training.config import Config
from fusedepth.training.footage import Recordings
from fusedepth.training.teaching import hint_source

PAIRS_PER_CORE_MINUTE, MIN_SAMPLED = 100, 200  # what a timed run can read while leaving most of its time for training
MAX_VALIDATION_PAIRS = 4 * MAX_JUDGED
MAX_SAMPLED = 12_000  # to choose a frozen encoder's views from
MIN_VIEWS, VIEWS_PER_STEP = 8, 2  # a short run would not get to see more
HINTS_TIME, TAUGHT_HINTS_TIME, ENCODING_TIME = 0.15, 0.3, 0.4  # each of what is then left of a timed run
WATCHED = 16  # training frames that stand in where nothing is held out


class Amounts(BaseModel, frozen=True):
    """How much of the footage a run takes in, which can depend on the machine. None is as much as there is."""

    sampled: int | None = None
    hinted: int | None = None
    views: int | None = None

    @classmethod
    def at_most(cls, config: Config) -> "Amounts":
        timed = config.minutes and max(MIN_SAMPLED, config.minutes * CORES * PAIRS_PER_CORE_MINUTE)
        if not config.network.frozen:
            return cls(sampled=int(timed) if timed else None)
        views = config.views or (config.steps and max(MIN_VIEWS, VIEWS_PER_STEP * config.steps))
        return cls(sampled=int(timed or MAX_SAMPLED), hinted=views, views=views)


@dataclass(frozen=True)
class Material:
    parts: list[Part]
    """The training footage."""
    training: Examples
    validation: Examples
    is_held_out: bool
    """If not, `validation` is a sample of the training frames: fit to watch a run by, but not to pick by."""
    views: np.ndarray | None
    """The training pairs as a frozen encoder sees them."""
    amounts: Amounts


def gather(
    recordings: Recordings,
    config: Config,
    size: Size,
    device: torch.device,
    encoder: ViewEncoder | None,
    amounts: Amounts,
    end_s: float = math.inf,
) -> Material:
    """At most `amounts`, and less if the run must be over by `end_s` on the monotonic clock."""
    store, count = Store(config.cache_gb), len(recordings.training)
    readers = list(
        map(PairReader, recordings.training + recordings.validation, network_rigs(recordings.rigs(config), size))
    )
    parts = _cached(readers[:count], min(amounts.sampled or math.inf, _fitting(readers, config)), store)
    chosen = _cached(readers[count:], MAX_VALIDATION_PAIRS, store) if recordings.validation else []
    pairs, judged, is_held_out = _split(parts, chosen, config)
    validation = with_hints(judged, MeasuredHints(), store, len(judged))

    training, views = Examples(pairs, None), None
    if config.loss.hints:
        most = max(len(parts), amounts.hinted or _most_views(len(pairs), encoder))
        with hint_source(config, device) as source:
            deadline_s = _after(TAUGHT_HINTS_TIME if config.teacher else HINTS_TIME, end_s)
            training = with_hints(pairs, source, store, most, deadline_s, len(parts))
    if encoder:
        usual = config.views or _most_views(len(training.pairs), encoder)
        most = max(len(parts), min(amounts.views or usual, usual))
        views = cached_views(training, encoder, config.augment, store, most, _after(ENCODING_TIME, end_s))
    taken = Amounts(sampled=amounts.sampled, hinted=len(training.pairs), views=None if views is None else len(views))
    return Material(parts, training, validation, is_held_out, views, taken)


def _after(share: float, end_s: float) -> float:
    return (1 - share) * time.monotonic() + share * end_s


def _most_views(pairs: int, encoder: ViewEncoder | None) -> int:
    if encoder is None:
        return pairs
    return min(16 * pairs, max(4 * pairs, 1200), 3000 if encoder.device.type == "cpu" else 10_000)


def _fitting(readers: list[PairReader], config: Config) -> float:
    """How many pairs leave room in the cache for their hints, the validation frames, and any encoded views."""
    room = config.cache_gb * GB * (0.4 if config.network.frozen else 1)
    hint_bytes = hints_type(readers[0].scene.rig.left.size).itemsize
    pair_bytes = max(reader.dtype.itemsize for reader in readers) + hint_bytes * bool(config.loss.hints)
    return max(room - MAX_VALIDATION_PAIRS * pair_bytes - MAX_JUDGED * hint_bytes, 0.6 * room) // pair_bytes


def _split(parts: list[Part], chosen: list[Part], config: Config) -> tuple[list[Pair], list[Pair], bool]:
    """The pairs to train on, the most varied first; those to judge by; and whether the two are apart."""
    pairs = readable_pairs(parts, config.thin)
    if repeats := sum(len(readable_rows(part)) for part in parts) - len(pairs):
        say(f"Left out {repeats} near-identical pairs.")
    looks = dataset.looks(pairs)
    kept, held = hold_out(looks, dataset.sequences(pairs), 0 if chosen else config.holdout)
    if chosen:
        judged = readable_pairs(chosen, thin=False)
        judged = [judged[index] for index in varied_sample(dataset.looks(judged), MAX_JUDGED)]
    else:
        judged = [pairs[index] for index in (held if len(held) else varied_sample(looks, WATCHED))]

    # One from each recording leads, so that every rig is trained on however few pairs there is time for.
    leaders = sorted({pairs[index].part.key: place for place, index in enumerate(kept)}.values())
    order = kept[most_varied_first(looks[kept], leaders)[0]]
    return [pairs[index] for index in order], judged, bool(len(held) or chosen)


def _cached(readers: list[PairReader], most: float, store: Store) -> list[Part]:
    """Past `most` pairs, each recording is sampled evenly."""
    recordings = [reader.footage.recording for reader in readers]
    paired = sum(reader.count for reader in readers)
    share = min(1.0, most / paired)
    parts = [reader.cached(max(1, int(share * reader.count)), store) for reader in readers]

    unpaired = [message for recording in recordings for message in recording.skipped]
    unreadable = [text.decode(errors="replace") for part in parts for text in part.records["problem"] if text]
    say_some([f"Skipped {message}" for message in unreadable + unpaired], most=100)
    tried = sum(len(part.records) for part in parts)
    bad = len(unpaired) + round(len(unreadable) * paired / tried)
    if bad > (paired + len(unpaired)) / 2:
        raise UserError(
            f"{recordings[0].name}: more than half of the frames ({bad} of {paired + len(unpaired)}) are "
            "missing or unreadable. Check the paths, and that the copy is complete."
        )
    if share < 1:
        say(f"Sampled {tried} of {paired} pairs evenly, to fit --cache-gb and --minutes.")
    return parts
