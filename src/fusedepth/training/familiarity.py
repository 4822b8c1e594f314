"""Summarising what the training footage looks like, so that the model can withhold depth for other frames."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import batched
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from fusedepth.dataset.batches import Batch, PairLoader, Share
from fusedepth.dataset.features import view_draw
from fusedepth.hints.measured import OPEN_AIR_M
from fusedepth.model.file import read_model, write_model
from fusedepth.network.depth_network import DepthNetwork
from fusedepth.network.familiarity import LIKE_SHARE, Familiarity, detail_of, looks_of, regions_of, unit_features
from fusedepth.network.layers import bilinear
from fusedepth.network.vit import ViT
from fusedepth.training.run import Run

VIEWS, MIN_VIEWS, MIN_HELD_OUT = 192, 20, 3
CELLS_PER_VIEW = 64
BATCH = 8
BLANK_SHARE = 0.1  # of the usual detail


class Limits(NamedTuple):
    indoors: float
    """How many times as strange as held-out footage a frame may be."""
    outdoors: float
    """The same. Two roads can differ as much as two kinds of room do, and every room is far from both."""
    least: float
    """The strangeness that is always allowed, since narrow footage says little of its kind."""
    extra_views: int
    """How many more pictures of each kind the encoder has time for."""
    tries_hard_frames: bool
    """The margin is too slim to leave room for other light and covers, so held-out frames are tried with them."""


VIT_LIMITS, CONVOLUTION_LIMITS = Limits(2.9, 5.2, 0.11, 8, False), Limits(2.0, 2.0, 0.0, 32, True)

Seen = tuple[Tensor, Tensor]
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


def fitted(training: Sample, overturned: Sample, held_out: list[Seen], span: int) -> Familiarity:
    """With no limit to its strangeness yet. `overturned` is of the first training views."""
    channels = training.cells.shape[1]
    variances, axes = torch.linalg.eigh(training.cells.T.cov().double())
    forgiven = min(3 * channels // 4, max(128, channels // 3))
    rest = variances[:-forgiven].mean().clamp(min=1e-3 * variances.mean() + 1e-12)
    summary = Familiarity(channels, span)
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
    summary.whitening /= max(margin * np.median(new), 1.3 * max(new), 1.15 * hardest, least, 1e-9) ** 0.5


@torch.no_grad()
def summarise(run: Run, network: DepthNetwork | None) -> Familiarity:
    """With no network, or with too little to judge by, the summary only finds blank frames."""
    material, plan = run.material, run.state.plan
    count = VIEWS if material.views is None else len(material.views)
    is_enough = min(count, len(material.training.pairs)) >= MIN_VIEWS and len(run.validator.pairs) >= MIN_HELD_OUT
    summary = Familiarity()
    if network and plan.pretrained and material.is_held_out and is_enough:
        summary = _by_features(run, network, count)
    batch = next(_batches(run, range(BATCH)))
    detail = detail_of(batch.images[:, 0], regions_of(batch.valid[:, 0]))
    summary.min_detail.fill_(BLANK_SHARE * float(detail.median()))
    return summary


def first_summary(run: Run) -> Familiarity:
    """For the models saved along the way. A frozen encoder's features are final already."""
    return summarise(run, run.learner.network if run.state.plan.network.frozen else None)


def add_final_summary(run: Run) -> None:
    """An encoder that learns is summarised once, with the weights that were saved."""
    if not run.state.plan.network.frozen:
        network, info = read_model(run.folder.model)
        summary = summarise(run, network.to(run.team.device).eval())
        write_model(run.folder.model, network, info, summary)


def _by_features(run: Run, network: DepthNetwork, count: int) -> Familiarity:
    limits, views = VIT_LIMITS if isinstance(network.encoder, ViT) else CONVOLUTION_LIMITS, run.material.views
    numbers = np.random.default_rng(0).permutation(count if views is not None else 4 * len(run.material.training.pairs))
    numbers = numbers[:VIEWS].tolist()

    def seen(batch: Batch) -> Seen:
        with run.learner.autocast():
            tokens = batch.tokens if batch.tokens.numel() else None
            return network.telling_features(batch.network_input, tokens).cpu(), batch.valid[:, 0].cpu()

    def cached(view: np.ndarray) -> Seen:
        valid, tokens = torch.tensor(view["maps"][None, None, ..., 0]), torch.tensor(view["tokens"][None])
        return network.telling_features(valid, tokens.to(run.team.device)).cpu(), valid

    def overturned(batch: Batch) -> Batch:
        return batch._replace(network_input=batch.network_input.flip(2), valid=batch.valid.flip(3))

    training = map(seen, _batches(run, numbers)) if views is None else (cached(views[one]) for one in numbers)
    turned = sample_of(seen(overturned(batch)) for batch in _batches(run, numbers[: limits.extra_views]))
    held_out = list(map(seen, run.validator.batches()))
    hard = (
        seen(batch._replace(network_input=image))
        for number, batch in enumerate(run.validator.batches() if limits.tries_hard_frames else ())
        for image in made_harder(batch.network_input, number)
    )
    summary = fitted(sample_of(training), turned, held_out, network.encoder.telling_span)
    is_indoors = all(0 < part.scene.far_m <= OPEN_AIR_M for part in run.material.parts)
    limited(summary, held_out, hard, limits.indoors if is_indoors else limits.outdoors, limits.least)
    return summary


def made_harder(images: Tensor, turn: int) -> tuple[Tensor, Tensor]:
    """(B, 3, H, W) images at half or double the brightness, and with something near over one half or another."""
    height, width = images.shape[-2:]
    covered = images.clone()
    for number, image in enumerate(covered, turn):
        halves = image[..., : width // 2], image[:, height // 2 :], image[..., width // 4 : -width // 4]
        near = image[None, :, height // 2 : 3 * height // 4, width // 3 : width // 2]
        halves[number % 3].copy_(bilinear(near, halves[number % 3].shape[-2:])[0])
    return (images * (0.5, 2)[turn % 2]).clamp(max=1), covered


def _batches(run: Run, numbers: Sequence[int]) -> Iterator[Batch]:
    """The training views of these numbers, as `cached_views` draws them."""
    examples, augment = run.material.training, run.state.plan.augment
    loader, pairs = PairLoader(examples, augment, Share(0, 1), run.team.device, views=1), len(examples.pairs)
    for chosen in batched(numbers, BATCH):
        yield loader.batch([one % pairs for one in chosen], [view_draw(one, pairs, augment) for one in chosen])
