"""Batches on the device. A step's batch depends only on the seed and the step, so a run resumes exactly."""

from collections.abc import Generator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import count
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from fusedepth.dataset.augment import AugmentConfig, Draw, draw_augmentation, recolour, zoom
from fusedepth.dataset.dataset import Dataset
from fusedepth.parallel import parallel_map


class Batch(NamedTuple):
    network_input: Tensor  # (B, 3, H, W) in 0..1: the left view, with its colours changed
    images: Tensor  # (B, 2, 3, H, W) in 0..1: left and right, as the loss compares them
    valid: Tensor  # (B, 2, 1, H, W): 1 where a view holds real picture
    hint_q: Tensor  # (B, 1, H, W): the left view's q from stereo matching; negated for sky; or 0
    extent: Tensor  # (B, 4)
    baseline_m: Tensor  # (B,)
    offset: Tensor  # (B,)


@dataclass(frozen=True)
class HostBatch:
    """Bytes from the cache, waiting to go to the device."""

    indices: Sequence[int]
    images: Tensor  # (B, 2, H, W, 3) uint8
    hints: Tensor  # (B, 2, H, W) float16


class Sampler:
    """Shuffled epochs, end to end."""

    def __init__(self, indices: np.ndarray, seed: int) -> None:
        self.indices = indices
        self._epoch = lru_cache(4)(lambda epoch: np.random.default_rng([seed, 0, epoch]).permutation(indices))

    def take(self, start: int, count: int) -> list[int]:
        places = (divmod(at, len(self.indices)) for at in range(start, start + count))
        return [int(self._epoch(epoch)[place]) for epoch, place in places]


class Loader:
    def __init__(self, dataset: Dataset, device: torch.device) -> None:
        self.dataset, self.device = dataset, device
        self.valid = torch.from_numpy(np.stack([part.valid for part in dataset.parts])).to(device)

    def gather(self, indices: Sequence[int]) -> HostBatch:
        shape = (len(indices), *self.valid.shape[1:])
        pinned = self.device.type == "cuda"
        images = torch.empty((*shape, 3), dtype=torch.uint8, pin_memory=pinned)
        hints = torch.empty(shape, dtype=torch.float16, pin_memory=pinned)
        for slot, index in enumerate(indices):
            part, row = self.dataset.places[index]
            records = self.dataset.parts[part].records
            images.numpy()[slot], hints.numpy()[slot] = records["images"][row], records["hints"][row]
        return HostBatch(indices, images, hints)

    def stream(self, sampler: Sampler, step: int, size: int, rank: int, processes: int) -> Generator[HostBatch]:
        """This process's share of every batch from `step` on, read ahead on threads to hide the disk."""
        indices = (sampler.take((at * processes + rank) * size, size) for at in count(step))
        return parallel_map(self.gather, indices, workers=1 if self.device.type == "cpu" else 4)

    def _sent(self, values: object, dtype: torch.dtype = torch.float32) -> Tensor:
        tensor = torch.tensor(np.array(values), dtype=dtype)
        is_cuda = self.device.type == "cuda"
        return (tensor.pin_memory() if is_cuda else tensor).to(self.device, non_blocking=is_cuda)

    def to_device(self, host: HostBatch, draws: Sequence[Draw] | None = None, recolour_targets: bool = False) -> Batch:
        """Apply each sample's augmentation to its pixels, on the device, and to its rig."""
        draws = draws or [Draw()] * len(host.indices)
        parts = [self.dataset.places[index][0] for index in host.indices]
        rigs = [draw.applied_to(self.dataset.parts[part].rig) for draw, part in zip(draws, parts)]
        baseline_m, offset = self._sent([(rig.baseline_m, rig.offset) for rig in rigs]).unbind(1)
        extents = [rig.left.extent(draw.zoom) for rig, draw in zip(rigs, draws)]

        is_cuda = self.device.type == "cuda"
        mirrored = self._sent([draw.mirror for draw in draws], torch.bool)

        def oriented(maps: Tensor) -> Tensor:  # (B, 2, H, W, ...)
            maps = maps.to(self.device, non_blocking=is_cuda)
            return torch.where(mirrored.view(-1, *[1] * (maps.ndim - 1)), maps.flip(1, 3), maps)

        images = oriented(host.images).permute(0, 1, 4, 2, 3).contiguous() / 255
        valid = oriented(self.valid[self._sent(parts, torch.long)])[:, :, None].float()
        hint_q = oriented(host.hints)[:, :1].float() / baseline_m.view(-1, 1, 1, 1)
        if any(draw.zoom > 1 for draw in draws):
            windows = self._sent([(draw.zoom, *draw.corner) for draw in draws])
            images, valid = zoom(images, windows, "bilinear"), zoom(valid, windows, "nearest")
            hint_q = zoom(hint_q, windows, "nearest") * windows[:, :1, None, None]

        colours = self._sent([(draw.gamma, *draw.gains) for draw in draws])
        if recolour_targets:
            images = recolour(images, colours)
        network_input = images[:, 0] if recolour_targets else recolour(images[:, :1], colours)[:, 0]
        return Batch(network_input, images, valid, hint_q, self._sent(extents), baseline_m, offset)


def draws_for_step(config: AugmentConfig, zooms: bool, seed: int, step: int, size: int, rank: int) -> list[Draw]:
    """The same draws, whether one process takes the joined batch or several take their shares."""
    random = np.random.default_rng([seed, 1, step])
    return [draw_augmentation(config, zooms, random) for _ in range((rank + 1) * size)][-size:]
