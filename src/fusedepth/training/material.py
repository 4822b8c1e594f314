"""What a run learns from and is judged by: checked footage, cached, split, and given its hints."""

import math
import time
from dataclasses import dataclass

import numpy as np
from pydantic import BaseModel

from fusedepth.dataset import dataset
from fusedepth.dataset.dataset import Examples, Pair, hints_type, readable_pairs, with_hints
from fusedepth.dataset.framing import network_rigs, whole_picture
from fusedepth.dataset.holdout import MAX_JUDGED, hold_out, varied_sample
from fusedepth.dataset.pixels import PairReader, Part
from fusedepth.dataset.store import Store
from fusedepth.dataset.variety import most_varied_first
from fusedepth.errors import UserError
from fusedepth.geometry.camera import Rig, Size
from fusedepth.hints.stereo import StereoHints
from fusedepth.inspection.footage import Footage, inspect_source, raise_faults
from fusedepth.inspection.summary import summary_text
from fusedepth.parallel import CORES
from fusedepth.progress import say, say_some
from fusedepth.recordings.source import Source
from fusedepth.training.config import Config
from fusedepth.training.request import Request

PAIRS_PER_CORE_MINUTE, MIN_SAMPLED = 100, 200  # what a timed run can read while leaving most of its time for training
MAX_VALIDATION_PAIRS = 4 * MAX_JUDGED
HINTS_TIME = 0.17  # of what is left of a timed run
WATCHED = 16  # training frames that stand in where nothing is held out


class Amounts(BaseModel, frozen=True):
    """How much of the footage a run takes in, which can depend on the machine. None is as much as there is."""

    sampled: int | None = None
    hinted: int | None = None


@dataclass(frozen=True)
class Recordings:
    training: list[Footage]
    """The largest first: it decides the network's shape, and is the model's first camera."""
    validation: list[Footage]

    def rigs(self, config: Config) -> list[Rig]:
        everything = self.training + self.validation
        return [whole_picture(one.rectification) if config.whole_picture else one.rig for one in everything]


@dataclass(frozen=True)
class Material:
    parts: list[Part]
    """The training footage."""
    training: Examples
    validation: Examples
    is_held_out: bool
    """If not, `validation` is a sample of the training frames: fit to watch a run by, but not to pick by."""
    amounts: Amounts


def checked_recordings(request: Request) -> Recordings:
    training = sorted(inspect_source(request.source), key=lambda one: -len(one.recording.pairs))
    validation = inspect_source(_validation_source(request)) if request.validation else []
    footage = training + validation
    raise_faults(footage)
    say(summary_text(footage))
    if len({one.is_metric for one in footage}) > 1:
        name = next(one.recording.name for one in footage if not one.is_metric)
        raise UserError(f"{name}: has no calibration, but other recordings do. Give it one, or leave it out.")
    trained_on = {path.resolve() for one in training for path in one.recording.files} if validation else set()
    if shared := [path for one in validation for path in one.recording.files if path.resolve() in trained_on]:
        raise UserError(f"{shared[0]}: is in the training footage too. Give --validation footage of its own.")
    return Recordings(training, validation)


def _validation_source(request: Request) -> Source:
    """The same rig's footage, unless a manifest describes it."""
    assert request.validation is not None
    if request.validation.suffix.lower() == ".toml":
        return Source(data=request.validation)
    return request.source.model_copy(
        update={"data": request.validation} | dict.fromkeys(("right", "list", "time_offset"))
    )


def first_amounts(config: Config) -> Amounts:
    if not config.minutes:
        return Amounts()
    return Amounts(sampled=max(MIN_SAMPLED, int(config.minutes * CORES * PAIRS_PER_CORE_MINUTE)))


def gather(recordings: Recordings, config: Config, size: Size, amounts: Amounts, end_s: float = math.inf) -> Material:
    """At most `amounts`, and less if the run must be over by `end_s` on the monotonic clock."""
    store, count = Store(config.cache_gb), len(recordings.training)
    footage = recordings.training + recordings.validation
    readers = list(map(PairReader, footage, network_rigs(recordings.rigs(config), size)))
    pair_bytes = max(reader.dtype.itemsize for reader in readers) + hints_type(size).itemsize * bool(config.loss.hints)
    judged_bytes = MAX_VALIDATION_PAIRS * pair_bytes + MAX_JUDGED * hints_type(size).itemsize
    fitting = max(store.free_bytes - judged_bytes, 0.6 * store.free_bytes) // pair_bytes
    parts = _cached(readers[:count], min(amounts.sampled or math.inf, fitting), store)
    pairs = readable_pairs(parts, config.thin)
    if repeats := sum(int((part.records["problem"] == b"").sum()) for part in parts) - len(pairs):
        say(f"Left out {repeats} near-identical pairs.")

    looks = dataset.looks(pairs)
    kept, held = hold_out(looks, dataset.sequences(pairs), 0 if recordings.validation else config.holdout)
    judged = [pairs[index] for index in (held if len(held) else varied_sample(looks, WATCHED))]
    if recordings.validation:
        judged = readable_pairs(_cached(readers[count:], MAX_VALIDATION_PAIRS, store), thin=False)
        judged = [judged[index] for index in varied_sample(dataset.looks(judged), MAX_JUDGED)]
    validation = with_hints(judged, StereoHints(), store, len(judged))

    training = Examples(_most_varied_first([pairs[index] for index in kept], looks[kept]), None)
    if config.loss.hints:
        now_s, source = time.monotonic(), StereoHints(config.loss.thin_weight)
        deadline_s = now_s + HINTS_TIME * (end_s - now_s)
        training = with_hints(training.pairs, source, store, amounts.hinted or len(kept), deadline_s, len(parts))
    taken = Amounts(sampled=amounts.sampled, hinted=len(training.pairs))
    return Material(parts, training, validation, bool(len(held) or recordings.validation), taken)


def _most_varied_first(pairs: list[Pair], looks: np.ndarray) -> list[Pair]:
    """One from each recording leads, so that every rig is trained on however few pairs there is time for."""
    leaders = sorted({pair.part.key: index for index, pair in enumerate(pairs)}.values())
    return [pairs[index] for index in most_varied_first(looks, leaders)[0]]


def _cached(readers: list[PairReader], most: float, store: Store) -> list[Part]:
    """Past `most` pairs, each recording is sampled evenly."""
    recordings = [reader.footage.recording for reader in readers]
    paired = sum(len(recording.pairs) for recording in recordings)
    share = min(1.0, most / paired)
    parts = [reader.cached(max(1, int(share * len(one.pairs))), store) for reader, one in zip(readers, recordings)]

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
    if tried < paired:
        say(f"Sampled {tried} of {paired} pairs evenly, to fit --cache-gb and --minutes.")
    return parts
