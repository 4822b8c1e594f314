"""Summarising what the training footage looks like, so that the model can withhold depth for other frames."""

import math
from collections.abc import Iterator, Sequence
from itertools import batched
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from fusedepth.dataset.batches import Batch, PairLoader, Share
from fusedepth.dataset.dataset import looks
from fusedepth.dataset.features import view_draw
from fusedepth.dataset.variety import variety_of
from fusedepth.hints.measured import OPEN_AIR_M
from fusedepth.model.file import read_model, write_model
from fusedepth.network.depth_network import DepthNetwork
from fusedepth.network.familiarity import Familiarity, detail_of, regions_of
from fusedepth.network.layers import bilinear
from fusedepth.network.vit import ViT
from fusedepth.training.familiarity_fit import Seen, fitted, limited, sample_of, wobble_of
from fusedepth.training.run import Run

VIEWS, MIN_VIEWS, MIN_HELD_OUT = 192, 20, 3
HARD_FRAMES, VARIED_PAIRS = 96, 500
BATCH = 8
BLANK_SHARE = 0.1  # of the usual detail


class Limits(NamedTuple):
    indoors: float
    """How many times as strange as held-out footage a frame may be."""
    outdoors: float
    """The same. Two roads can differ as much as two kinds of room do, and every room is far from both."""
    least: float
    """The strangeness that is always allowed."""
    ample_variety: float
    """Narrower footage says less of its kind of place, so its limit grows."""
    extra_views: int
    """How many more pictures of each kind the encoder has time for."""
    tries_hard_frames: bool
    """The margin is too slim for other light and covers, so it learns to forgive them, and is tried on them."""


VIT_LIMITS, CONVOLUTION_LIMITS = Limits(2.9, 5.2, 0.11, 30, 8, False), Limits(1.5, 1.5, 0.0, 60, 32, True)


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
    span, random = network.encoder.telling_span, np.random.default_rng(0)
    wobble: Tensor | float = 0
    hard: list[Seen] = []
    if limits.tries_hard_frames:
        plain = _batches(run, numbers[:HARD_FRAMES])
        wobble = wobble_of((tuple(map(seen, (batch, *made_harder(batch, random)))) for batch in plain), span)
        rounds = math.ceil(HARD_FRAMES / len(run.validator.pairs))
        batches = (batch for _ in range(rounds) for batch in run.validator.batches())
        hard = [seen(one) for batch in batches for one in made_harder(batch, random)]
    summary = fitted(sample_of(training), turned, held_out, span, wobble)
    is_indoors = all(0 < part.scene.far_m <= OPEN_AIR_M for part in run.material.parts)
    limited(summary, held_out, hard, limits.indoors if is_indoors else limits.outdoors, limits.least)
    variety = variety_of(looks(run.material.training.pairs[:VARIED_PAIRS]))
    summary.whitening /= max(1, limits.ample_variety / variety) ** 0.125  # strangeness is its square
    return summary


def made_harder(batch: Batch, random: np.random.Generator) -> tuple[Batch, Batch]:
    """At half or double the brightness; and with a piece of another picture, as if near, over one half or another."""
    images, covered = batch.network_input, batch.network_input.clone()
    size = height, width = images.shape[-2:]
    for image, other in zip(covered, images.roll(1, 0)):
        middle = image[:, height // 7 : -height // 7, width // 7 : -width // 7]
        halves = *image.chunk(2, 2), image[:, height // 2 :], image[..., width // 4 : -width // 4], middle
        half, (rows, columns) = halves[random.integers(len(halves))], 1 + np.array(size) * random.integers(11) // 40
        top, left = random.integers(height - rows), random.integers(width - columns)
        half.copy_(bilinear(other[None, :, top : top + rows, left : left + columns], half.shape[-2:])[0])
    gains = images.new_tensor(random.choice([0.5, 2], (len(images), 1, 1, 1)))
    return batch._replace(network_input=(images * gains).clamp(max=1)), batch._replace(network_input=covered)


def _batches(run: Run, numbers: Sequence[int]) -> Iterator[Batch]:
    """The training views of these numbers, as `cached_views` draws them."""
    examples, augment = run.material.training, run.state.plan.augment
    loader, pairs = PairLoader(examples, augment, Share(0, 1), run.team.device, views=1), len(examples.pairs)
    for chosen in batched(numbers, BATCH):
        yield loader.batch([one % pairs for one in chosen], [view_draw(one, pairs, augment) for one in chosen])
