"""Batches on the device. A step's batch depends only on the seed and the step, so a run resumes exactly."""

from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import batched, count
from typing import NamedTuple, Protocol

import cv2
import numpy as np
import torch
from torch import Tensor

from fusedepth.dataset.augment import AugmentConfig, Draw, draw_augmentation, recolour, zoom
from fusedepth.dataset.dataset import WEIGHT_STEPS, Examples
from fusedepth.parallel import parallel_map


class Batch(NamedTuple):
    network_input: Tensor  # (B, 3, H, W) in 0..1: the left view, with its colours changed
    images: Tensor  # (B, V, 3, H, W) in 0..1: the left view as the loss sees it, and the right one if it warps
    valid: Tensor  # (B, V, 1, H, W): 1 where a view holds real picture
    hint_q: Tensor  # (B, 1, H, W), for the left view
    hint_weight: Tensor  # (B, 1, H, W): 0 where there is no hint
    extent: Tensor  # (B, 4)
    baseline_m: Tensor  # (B,)
    offset: Tensor  # (B,)
    tokens: Tensor = torch.empty(0)  # (B, h, w, C) from a frozen encoder, which `network_input` then no longer needs


@dataclass(frozen=True)
class Share:
    """One process's part of each step's batch. Together, the processes take what one alone would."""

    seed: int
    size: int
    rank: int = 0
    processes: int = 1

    def places(self, step: int) -> range:
        start = (step * self.processes + self.rank) * self.size
        return range(start, start + self.size)

    def random(self, place: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, 1, place])


class Loader(Protocol):
    def batches(self, step: int, zooms: bool) -> Generator[Batch]:
        """Every batch from `step` on: of zoomed or cropped pictures, or else of whole ones."""


class Sampler:
    """Shuffled epochs, end to end."""

    def __init__(self, length: int, seed: int) -> None:
        self.length = length
        self._epoch = lru_cache(4)(lambda epoch: np.random.default_rng([seed, 0, epoch]).permutation(length))

    def __getitem__(self, place: int) -> int:
        return int(self._epoch(place // self.length)[place % self.length])


def host_tensor(values: object, device: torch.device) -> Tensor:
    """Stacked in memory from which `device` can take it without waiting."""
    tensor = torch.from_numpy(np.asarray(values))
    return tensor.pin_memory() if device.type == "cuda" else tensor


def read_ahead(gather: Callable[[int], list[Tensor]], step: int, device: torch.device) -> Generator[list[Tensor]]:
    """Each step's tensors, gathered on threads to hide the disk."""
    for tensors in parallel_map(gather, count(step), workers=1 if device.type == "cpu" else 4):
        yield [tensor.to(device, non_blocking=device.type == "cuda") for tensor in tensors]


class PairLoader:
    """Augments the cached pixels anew for each step."""

    def __init__(
        self, examples: Examples, augment: AugmentConfig, share: Share, device: torch.device, views: int = 2
    ) -> None:
        self.examples, self.augment, self.share, self.device, self.views = examples, augment, share, device, views
        self.sampler = Sampler(len(examples.pairs), share.seed)

    def batches(self, step: int, zooms: bool) -> Generator[Batch]:
        def gather(step: int) -> list[Tensor]:
            places = self.share.places(step)
            draws = [draw_augmentation(self.augment, zooms, self.share.random(place)) for place in places]
            return self._gather([self.sampler[place] for place in places], draws)

        for tensors in read_ahead(gather, step, self.device):
            yield self._augmented(tensors, zooms and self.augment.max_zoom > 1)

    def plain_batches(self) -> Iterator[Batch]:
        """Every pair once, in order and as it is."""
        for chosen in batched(range(len(self.examples.pairs)), self.share.size):
            yield self.batch(chosen, [Draw()] * len(chosen))

    def batch(self, indices: Sequence[int], draws: Sequence[Draw]) -> Batch:
        tensors = [tensor.to(self.device) for tensor in self._gather(indices, draws)]
        return self._augmented(tensors, any(draw.zoom > 1 for draw in draws))

    def _gather(self, indices: Sequence[int], draws: Sequence[Draw]) -> list[Tensor]:
        samples = zip(*map(self._sample, indices, draws))
        return [host_tensor(field, self.device) for field in samples]

    def _sample(self, index: int, draw: Draw) -> tuple[np.ndarray, ...]:
        pair, hints = self.examples.pairs[index], self.examples.hints
        sides = ([1, 0] if draw.swap and pair.part.keys is None else [0, 1])[: self.views]

        def oriented(maps: np.ndarray, count: int = 2) -> np.ndarray:
            # OpenCV flips many times as fast as NumPy copies backwards, but only knows integers of every width.
            bits = maps.view(f"u{maps.itemsize}")
            chosen = [bits[side % len(bits)] for side in sides[:count]]
            turned = [cv2.flip(one, 1) if draw.mirror else one for one in chosen]
            return np.stack(turned).view(maps.dtype)

        valid, rig = oriented(pair.part.scene.valid), draw.applied_to(pair.part.scene.rig)
        if hints is None:
            q, weight = (np.zeros(valid[:1].shape, kind) for kind in (np.float16, np.uint8))
        else:
            q, weight = (oriented(hints[index][name], 1) for name in ("q", "weight"))
        numbers = rig.left.extent(draw.zoom), (rig.baseline_m, rig.offset), (draw.zoom, *draw.corner), draw.colours
        return oriented(pair.record["images"]), valid, q, weight, *(np.array(one, np.float32) for one in numbers)

    def _augmented(self, tensors: list[Tensor], zooms: bool) -> Batch:
        images, valid, q, weight, extent, rigs, windows, colours = tensors
        images = images.permute(0, 1, 4, 2, 3).contiguous() / 255
        valid, q, weight = valid[:, :, None].float(), q.float(), weight / WEIGHT_STEPS
        if zooms:
            images = zoom(images, windows, "bilinear")
            q, weight, valid = zoom(torch.cat([q, weight, valid[:, :, 0]], 1), windows, "nearest").tensor_split(
                [1, 2], 1
            )
            q, valid = q * windows[:, :1, None, None], valid[:, :, None]
        if self.augment.recolour_targets:
            images = recolour(images, colours)
        network_input = images[:, 0] if self.augment.recolour_targets else recolour(images[:, :1], colours)[:, 0]
        return Batch(network_input, images, valid, q, weight, extent, *rigs.unbind(1))
