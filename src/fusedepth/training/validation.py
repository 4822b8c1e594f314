"""Judging a network without labels, against stereo matching and by how well it rebuilds the left view."""

from collections.abc import Iterator

import numpy as np
import torch
from pydantic import BaseModel
from torch import Tensor

from fusedepth.dataset.batches import Batch, Loader
from fusedepth.geometry.warp import columns_from_shift, disparity_from_q, sample_columns, seen_from_right
from fusedepth.training.learner import Learner
from fusedepth.training.losses import appearance, masked_mean

MIN_MATCH_PX = 0.5  # a smaller disparity is mostly noise
SETTLING_STEPS = 300  # a network trained from nothing stays flat for a while
NOISE = 1.05  # a later checkpoint this near to the best wins: it has seen more, at a lower rate


class Validation(BaseModel, ser_json_inf_nan="constants"):
    step: int
    loss: float
    """The mean training loss since the last validation."""
    failed_steps: float
    """The share of those steps that were not finite."""
    match_error: float
    """Abs Rel against left-right-checked stereo matching."""
    reconstruction: float
    spread: float
    """The standard deviation of log depth within an image."""
    saturated: float
    """The share of pixels at either end of the network's range."""

    @property
    def score(self) -> float:
        """Lower is better. The geometric mean weighs equal relative gains in the two errors equally."""
        return (self.match_error * self.reconstruction) ** 0.5


def predictions(learner: Learner, loader: Loader, indices: np.ndarray) -> Iterator[tuple[Batch, Tensor]]:
    """Unaugmented batches, each with its (B, 1, H, W) q."""
    size = learner.config.batch_size or 1
    for start in range(0, len(indices), size):
        batch = loader.to_device(loader.gather(indices[start : start + size].tolist()))
        learner.network.eval()
        with torch.no_grad(), learner.autocast():
            q = learner.network(batch.network_input, batch.extent)[0][:, :1]
        learner.network.train()
        yield batch, q


def matched_pixels(batch: Batch) -> Tensor:
    return batch.hint_q * batch.baseline_m.view(-1, 1, 1, 1) * batch.hint_q.shape[-1] >= MIN_MATCH_PX


def match_errors(batch: Batch, q: Tensor) -> Tensor:
    # Capped, so that a few false matches cannot decide between checkpoints.
    return masked_mean((batch.hint_q / q - 1).abs().clamp(max=1), matched_pixels(batch).float())


def validate(learner: Learner, loader: Loader, indices: np.ndarray, step: int, losses: Tensor) -> Validation:
    rows = []
    for batch, q in predictions(learner, loader, indices):
        columns = columns_from_shift(-disparity_from_q(q, batch.baseline_m, batch.offset))
        mask = batch.valid[:, 0] * sample_columns(batch.valid[:, 1], columns) * seen_from_right(columns)
        rebuilt = sample_columns(batch.images[:, 1], columns)
        share = q / learner.network.max_q
        saturated = ((share > 0.98) | (share < 1e-3)).float().mean((1, 2, 3))
        figures = (
            match_errors(batch, q),
            appearance(batch.images[:, 0], rebuilt, mask),
            q.log().std((1, 2, 3)),
        )
        rows.append(torch.stack([*figures, saturated], dim=1))
    match_error, reconstruction, spread, saturated_share = torch.cat(rows).mean(0).tolist()
    return Validation(
        step=step,
        loss=float(losses.nanmean()),
        failed_steps=float(losses.isnan().float().mean()),
        match_error=match_error,
        reconstruction=reconstruction,
        spread=spread,
        saturated=saturated_share,
    )


def is_best(history: list[Validation]) -> bool:
    return history[-1].score <= NOISE * min(one.score for one in history)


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
