"""Fitting a `Familiarity` to an encoder's features."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from fusedepth.network.familiarity import LIKE_SHARE, Familiarity, looks_of, patches_of, regions_of, unit_features
from fusedepth.network.layers import bilinear

CELLS_PER_VIEW = 64
WOBBLE_WEIGHT = 30  # beside the variance of single features, which a patch averages away

type Seen = tuple[Tensor, Tensor]
"""(B, C, h, w) features, with their picture's (B, 1, H, W) `valid`."""


class Sample(NamedTuple):
    looks: Tensor  # (N, 6, C)
    cells: Tensor  # (M, C): some single features, from real picture


def sample_of(seen: Iterable[Seen]) -> Sample:
    looks, cells, random = [], [], torch.Generator().manual_seed(0)
    for features, valid in seen:
        looks.append(looks_of(features, regions_of(valid)))
        real = features.permute(0, 2, 3, 1)[_is_real(features, valid)]
        cells.append(unit_features(real[torch.randperm(len(real), generator=random)[: CELLS_PER_VIEW * len(valid)]]))
    return Sample(torch.cat(looks), torch.cat(cells))


def _is_real(features: Tensor, valid: Tensor) -> Tensor:
    return bilinear(valid.float(), features.shape[-2:])[:, 0] > 0.5


def wobble_of(views: Iterable[tuple[Seen, ...]], span: int) -> Tensor:
    """(C, C): how patches move with the light, and with a cover elsewhere. Each view is plain, lit and covered."""
    lit: list[Tensor] = []
    covered: list[Tensor] = []
    for (plain, valid), *changed in views:
        for moves, (features, _) in zip((lit, covered), changed):
            moves.append((patches_of(features, span) - patches_of(plain, span))[_is_real(plain, valid)])
    by_light, by_cover = torch.cat(lit), torch.cat(covered)
    by_cover = by_cover[by_cover.norm(dim=1).argsort()[: len(by_cover) // 2]]  # the other half lies under the cover
    return by_cover.T @ by_cover / len(by_cover) + by_light.T @ by_light / len(by_light) / 3


def fitted(
    training: Sample, overturned: Sample, held_out: list[Seen], span: int, wobble: Tensor | float = 0
) -> Familiarity:
    """With no limit to its strangeness yet. `overturned` is of the first training views."""
    channels = training.cells.shape[1]
    variances, axes = torch.linalg.eigh((training.cells.T.cov() + WOBBLE_WEIGHT * wobble).double())
    forgiven = min(3 * channels // 4, max(128, channels // 3))
    rest = variances[:-forgiven].mean().clamp(min=1e-3 * variances.mean() + 1e-12)
    summary = Familiarity(channels, span)
    summary.usual_share.copy_(torch.cat([valid.float().mean((1, 2, 3)) for _, valid in held_out]).median())
    summary.mean.copy_(training.cells.mean(0))
    summary.whitening.copy_(axes * (rest / variances.clamp(min=rest)).sqrt())

    # Fisher's discriminant: 0 for the footage as it is, and 1 upside down.
    change = (overturned.looks - training.looks[: len(overturned.looks)]).mean(0)
    direction = change @ summary.whitening @ summary.whitening.T
    summary.overturned.copy_(direction / (direction * change).sum(1, keepdim=True).clamp(min=1e-12))
    summary.upright.copy_((summary.overturned * training.looks.mean(0)).sum(1))
    # Footage with no up and down, as from a camera that faces the ground, raises this limit out of reach.
    limit = max(0.5, 2 * float(summary.turn(torch.cat([training.looks, sample_of(held_out).looks])).max()))
    summary.overturned /= limit
    summary.upright /= limit
    return summary


def limited(summary: Familiarity, held_out: list[Seen], hard: Iterable[Seen], margin: float, least: float) -> None:
    """Sets how strange a frame may be. Nearly all of the `hard` ones will pass."""

    def needed(seen: Iterable[Seen]) -> list[float]:
        return [
            float(strangeness[0, is_real].quantile(LIKE_SHARE))
            for features, valid in seen
            for strangeness, is_real in zip(summary.strangeness(features), _is_real(features, valid))
            if is_real.any()
        ]

    new = needed(held_out)
    hardest = np.quantile(needed(hard) or new, 0.95)
    summary.whitening /= max(margin * np.median(new), 1.2 * max(new), 1.15 * hardest, least, 1e-9) ** 0.5
