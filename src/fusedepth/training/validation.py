"""Judging a network without labels, against matching and by how well it rebuilds the left view."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

import numpy as np
import torch
from pydantic import BaseModel
from torch import Tensor

from fusedepth.dataset.batches import Batch
from fusedepth.dataset.dataset import Pair
from fusedepth.errors import UserError
from fusedepth.network.layers import bilinear
from fusedepth.training.config import LossConfig
from fusedepth.training.learner import Learner
from fusedepth.training.losses import hints_like, shrunk, warping_error

MIN_MATCH_PX = 2.0  # at the size for matching; a smaller disparity is mostly noise
# Above the 90% promised: matching finds the easier pixels, and held-out frames are less new than a user's.
STEREO_SHARE, MOTION_SHARE = 0.91, 0.93
SETTLING_STEPS = 300  # a network trained from nothing stays flat for a while
MAX_STRETCH = 1.1
STRETCH_DOUBT = 4  # frames; so few earn half of the stretch that they ask for
MIN_NOISE, FRAME_NOISE = 0.05, 0.3  # shares by which a score varies by chance: at the least, and on one frame


class Validation(BaseModel):
    step: int
    loss: float
    """The mean training loss since the last validation."""
    failed_steps: float
    """The share of those steps that were not finite."""
    match_error: float
    """Abs Rel against the hints that the footage measures."""
    reconstruction: float
    """0 for one camera, which has no other view to rebuild from."""
    spread: float
    """The standard deviation of log depth within an image."""
    saturated: float
    """The share of pixels at either end of the network's range."""

    @property
    def score(self) -> float:
        """Lower is better. The geometric mean weighs equal relative gains in the two errors equally."""
        return (self.match_error * (self.reconstruction or self.match_error)) ** 0.5


class Judged(NamedTuple):
    """One validation frame, at the size of the network's finest map."""

    pair: Pair
    image: np.ndarray
    truth_m: np.ndarray
    """From matching; 0 where there is none."""
    depth_m: np.ndarray
    spread: np.ndarray
    """The error in log depth that the network expects, before calibration. 1 if it has no such head."""
    reconstruction: float
    saturated: float

    def error(self, depth_m: np.ndarray | float) -> float:
        known = self.truth_m > 0
        return abs_rel(self.pair, np.broadcast_to(depth_m, known.shape)[known] / self.truth_m[known])


def unit_of(pair: Pair, ratios: np.ndarray) -> float:
    """From ratios of depth to the truth. One camera with no metres has a unit that drifts, which no model can know."""
    footage = pair.part.footage
    return (
        float(np.median(ratios)) if footage.recording.is_one_camera and not footage.is_metric and ratios.size else 1.0
    )


def abs_rel(pair: Pair, ratios: np.ndarray) -> float:
    return float(np.abs(ratios / unit_of(pair, ratios) - 1).mean())


@dataclass(frozen=True)
class Validator:
    pairs: list[Pair]
    batches: Callable[[], Iterable[Batch]]
    """Of those pairs, in order and unaugmented."""
    is_held_out: bool

    def frames(self, learner: Learner) -> list[Judged]:
        """Those in which matching found something."""
        pairs, frames = iter(self.pairs), []
        for batch in self.batches():
            maps = learner.predict(batch)
            q = maps.q[0][:, :1]
            hint_q, weight = hints_like(q, batch)
            log_spread = torch.zeros_like(q) if maps.log_spread is None else bilinear(maps.log_spread, q.shape[-2:])
            share = q / learner.network.max_q
            results = (
                (shrunk(batch.images, q)[:, 0].permute(0, 2, 3, 1) * 255).round().byte(),
                (hint_q * (weight > 0))[:, 0],
                q[:, 0],
                log_spread[:, 0].exp(),
                warping_error(q, batch, LossConfig(), 1.0),
                ((share > 0.98) | (share < 1e-3)).float().mean((1, 2, 3)),
            )
            frames += [_judged(next(pairs), *one) for one in zip(*(result.cpu().numpy() for result in results))]
        if not (frames := [one for one in frames if one.truth_m.any()]):
            name = self.pairs[0].part.footage.recording.name
            raise UserError(f"{name}: matching finds nothing near enough to measure. Check the rig and the light.")
        return frames


def min_q_of(pair: Pair) -> float:
    """The smallest that matching can measure."""
    scene = pair.part.scene
    return MIN_MATCH_PX / (scene.matching_valid.shape[2] * scene.rig.baseline_m)


def _judged(
    pair: Pair, image: np.ndarray, hint_q: np.ndarray, q: np.ndarray, spread: np.ndarray, *figures: float
) -> Judged:
    focal, min_q = pair.part.scene.rig.left.relative_focal, min_q_of(pair)
    truth_m = focal / np.where(hint_q >= min_q, hint_q, np.inf)
    depth_m, known = focal / np.maximum(q, min_q), truth_m > 0
    truth_m *= unit_of(pair, depth_m[known] / truth_m[known])
    return Judged(pair, image, truth_m, depth_m, spread, *map(float, figures))


def stretch_for(frames: list[Judged]) -> float:
    """A loss that leans to the near side puts new scenes too near. This factor on depth takes the excess back."""
    factors = np.linspace(1, MAX_STRETCH, 21)
    ratios = [one.depth_m[known] / one.truth_m[known] for one in frames for known in [one.truth_m > 0]]
    errors = np.mean([np.abs(np.outer(factors, ratio[::7]) - 1).mean(1) for ratio in ratios], 0)
    return float(factors[errors.argmin()]) ** (len(frames) / (len(frames) + STRETCH_DOUBT))


def stretched(frame: Judged, factor: float) -> Judged:
    farthest_m = frame.pair.part.scene.rig.left.relative_focal / min_q_of(frame.pair)
    return frame._replace(depth_m=np.minimum(frame.depth_m * factor, farthest_m))


def summarised(frames: list[Judged], step: int, losses: Tensor) -> Validation:
    return Validation(
        step=step,
        loss=float(losses.nanmean()),
        failed_steps=float(losses.isnan().float().mean()),
        match_error=fmean(one.error(one.depth_m) for one in frames),
        reconstruction=fmean(one.reconstruction for one in frames),
        spread=fmean(np.log(one.depth_m).std() for one in frames),
        saturated=fmean(one.saturated for one in frames),
    )


def bound_scale(frames: list[Judged]) -> float:
    """For `UncertaintyHead.scale`."""
    errors = [
        np.abs(np.log(one.depth_m[known] / one.truth_m[known])) / one.spread[known]
        for one in frames
        for known in [one.truth_m > 0]
    ]
    is_motion = any(one.pair.part.footage.recording.is_one_camera for one in frames)
    return float(np.quantile(np.concatenate(errors), MOTION_SHARE if is_motion else STEREO_SHARE))


def has_learnt(frames: list[Judged]) -> bool:
    """Clearly better than the one depth that fits these frames best, which is all that an untrained network gives."""
    candidates_m = np.quantile(np.concatenate([one.truth_m[one.truth_m > 0][::16] for one in frames]), [0.2, 0.35, 0.5])
    flat = min(fmean(one.error(depth_m) for one in frames) for depth_m in candidates_m)
    return fmean(one.error(one.depth_m) for one in frames) < 0.9 * flat


def is_best(history: list[Validation], frames: int) -> bool:
    """A later checkpoint within chance of the best wins: it has seen more, at a lower rate."""
    return history[-1].score <= (1 + max(MIN_NOISE, FRAME_NOISE / frames**0.5)) * min(one.score for one in history)


def diagnose(history: list[Validation]) -> str | None:
    """What has gone wrong with the run, and the likely cause, if anything has."""
    last = history[-1]
    too_fast = "The learning rate is probably too high: lower learning_rate in --config, and pass --overwrite."
    if last.failed_steps > 0.5 or not np.isfinite(last.score):
        return f"diverged: the loss is not finite. {too_fast}"
    if last.saturated > 0.8:
        return f"collapsed: nearly every pixel is at the end of the disparity range. {too_fast}"
    if last.step >= SETTLING_STEPS and last.spread < 0.005:
        return f"collapsed to one depth everywhere. {too_fast} Or the footage has too little texture."
    best = min(one.match_error for one in history)
    if len(history) > 2 and all(one.match_error > max(2 * best, 0.5) for one in history[-2:]):
        return f"diverged: the validation error rose from {best:.2f} to {last.match_error:.2f}. {too_fast}"
    return None
