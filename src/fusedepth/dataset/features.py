"""Views as a frozen encoder sees them: encoded once, cached, and cropped anew for each step."""

import math
import time
import zlib
from collections.abc import Callable, Generator, Iterable, Iterator
from copy import deepcopy
from dataclasses import replace

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fusedepth.dataset.augment import AugmentConfig, Draw, draw_augmentation
from fusedepth.dataset.batches import Batch, PairLoader, Sampler, Share, host_tensor, read_ahead
from fusedepth.dataset.dataset import Examples
from fusedepth.dataset.store import Records, Store, key_of
from fusedepth.geometry.camera import Size
from fusedepth.hardware import lanes, uses_bfloat16
from fusedepth.network.vit import PICTURE_PX, FrozenViT
from fusedepth.parallel import parallel_map

ZOOMED_SHARE = 0.75  # of the views after each pair's first
CROP_TOKENS = 272
PROBE_GRID = 16
STANDARDISING_PAIRS = 12


class ViewEncoder:
    def __init__(self, encoder: FrozenViT, device: torch.device, precision: str) -> None:
        self.device, self.bfloat16 = device, uses_bfloat16(device, precision)
        self.original = encoder
        self.encoder = deepcopy(encoder).to(device).eval()
        if self.bfloat16:
            for layer in self.encoder.modules():
                if isinstance(layer, nn.Conv2d | nn.Linear):
                    layer.bfloat16()
            if device.type == "cpu":
                self.encoder.unfuse_attention()

    def __call__(self, batch: Batch) -> Batch:
        """With its tokens, and everything else at the size of their picture."""
        picture, tokens = self._encode(batch.network_input)

        def shrunk(maps: Tensor, mode: str) -> Tensor:
            return F.interpolate(maps.flatten(1, -3), picture.shape[-2:], mode=mode).unflatten(1, maps.shape[1:-2])

        nearest = {name: shrunk(getattr(batch, name), "nearest-exact") for name in ("valid", "hint_q", "hint_weight")}
        return batch._replace(network_input=picture, tokens=tokens, images=shrunk(batch.images, "bilinear"), **nearest)

    @property
    def key(self) -> tuple:
        encoder = self.original
        tensors = *encoder.backbone.state_dict().values(), encoder.token_mean, encoder.token_gain
        return [zlib.crc32(one.cpu().contiguous().numpy().data) for one in tensors], encoder.min_tokens, self.bfloat16

    def standardise(self, examples: Examples) -> None:
        """By the first pairs, unless the encoder has been trained on before."""
        if not self.original.is_standardised:
            batches = self.each(Examples(examples.pairs[:STANDARDISING_PAIRS], None))
            tokens = torch.cat([batch.tokens.flatten(0, 2) for batch in batches]).float()
            for encoder in (self.original, self.encoder):
                encoder.standardise(tokens)

    def each(self, examples: Examples) -> list[Batch]:
        """Every pair once, as it is."""
        return list(self.map(self, PairLoader(examples, AugmentConfig(), Share(0, 1), self.device).plain_batches()))

    def map[T, R](self, function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
        """One view to a core is quicker than all cores on one, and gives the same tokens on any number of them."""
        with lanes(self.device, torch.get_num_threads()) as count:
            yield from parallel_map(function, items, count) if count > 1 else map(function, items)

    @torch.no_grad()
    def _encode(self, image: Tensor) -> tuple[Tensor, Tensor]:
        with torch.autocast(self.device.type, torch.bfloat16, self.bfloat16):
            picture, tokens = self.encoder.encode(image)
        return picture, tokens.half()

    def views_per_s(self, tokens: np.ndarray) -> np.ndarray:
        """For each count of tokens, from timing this machine on a small picture."""
        side, seconds = PROBE_GRID * self.encoder.patch_px, []
        image = torch.zeros(1 if self.device.type == "cpu" else 16, 3, side, side, device=self.device)
        with lanes(self.device, torch.get_num_threads()) as count:
            for _ in range(3):
                started_s = time.monotonic()
                self._encode(image)[1].sum().item()
                seconds.append((time.monotonic() - started_s) / len(image) / count)
        # Attention, which grows with the square, costs as much as the rest at about three tokens a channel.
        even = 3 * self.encoder.backbone.embed_dim
        return PROBE_GRID**2 * (even + PROBE_GRID**2) / (tokens * (even + tokens)) / min(seconds)

    def record_type(self, size: Size) -> np.dtype:
        grid = self.encoder.grid(size[::-1], self.encoder.patch_px)
        shape = grid[0] * PICTURE_PX, grid[1] * PICTURE_PX
        return np.dtype(
            [
                ("tokens", np.float16, (*grid, 4 * self.encoder.backbone.embed_dim)),
                ("picture", np.uint8, (*shape, 3)),
                ("maps", np.float16, (*shape, 3)),  # valid, and the hints' q and weight
                ("extent", np.float32, 4),
                ("rig", np.float32, 2),  # baseline_m and offset
            ]
        )


def view_draw(number: int, pairs: int, augment: AugmentConfig) -> Draw:
    """View `number` is of pair `number % pairs`, whose four turns show each side plain and mirrored.

    It does not depend on the run's seed, so that runs share their cache.
    """
    turn, index = divmod(number, pairs)
    random = np.random.default_rng([2, number])
    draw = draw_augmentation(augment, turn > 0 and random.random() < ZOOMED_SHARE, random)
    swap, mirror = (index + turn) % 2, (index // 2 + turn + turn // 2) % 2
    return replace(draw, swap=bool(swap and augment.mirror), mirror=bool(mirror and augment.mirror))


def cached_views(
    examples: Examples, encoder: ViewEncoder, augment: AugmentConfig, store: Store, most: int, deadline_s: float
) -> np.ndarray:
    """`ViewEncoder.record_type` records, within the store's limit and before the monotonic deadline."""
    pairs, device = len(examples.pairs), encoder.device
    dtype = encoder.record_type(examples.pairs[0].part.scene.rig.left.size)
    least = min(most, len({pair.part.key for pair in examples.pairs}))
    most = max(least, min(most, int(store.free_bytes // dtype.itemsize)))
    loader, size = PairLoader(examples, augment, Share(0, 1), device, views=1), 1 if device.type == "cpu" else 8

    def records(start: int) -> list[tuple]:
        numbers = range(start, min(start + size, most))
        batch = encoder(loader.batch([n % pairs for n in numbers], [view_draw(n, pairs, augment) for n in numbers]))
        picture = (batch.network_input * 255).round().byte()
        maps = torch.cat([batch.valid[:, 0], batch.hint_q, batch.hint_weight], dim=1).half()
        rig = torch.stack([batch.baseline_m, batch.offset], dim=1)
        fields = batch.tokens, picture.permute(0, 2, 3, 1), maps.permute(0, 2, 3, 1), batch.extent, rig
        return list(zip(*(field.cpu().numpy() for field in fields)))

    def make_from(start: int) -> Records:
        for batch in encoder.map(records, range(start, most, size)):
            yield from batch

    encoder.standardise(examples)
    key = key_of(examples.key, pairs, encoder.key, augment.model_dump(exclude={"feature_dropout"}))
    return store.records(key, dtype, most, make_from, "Encoding views", deadline_s, least)


def crop_columns(views: np.ndarray) -> tuple[int, int]:
    """How many columns of tokens a crop has, and how many a whole view. Crops keep every row: the ground matters."""
    rows, columns = views["tokens"].shape[1:3]
    return min(columns, max(12, 4 * round(CROP_TOKENS / rows / 4))), columns


class CropLoader:
    def __init__(self, views: np.ndarray, augment: AugmentConfig, share: Share, device: torch.device) -> None:
        self.views, self.dropout, self.share, self.device = views, augment.feature_dropout, share, device
        self.sampler = Sampler(len(views), share.seed)

    def batches(self, step: int, zooms: bool) -> Generator[Batch]:
        cropped, whole = crop_columns(self.views)
        columns = cropped if zooms else whole
        count = 2 * math.ceil(self.share.size * cropped / columns / 2)  # whole views come fewer at a time

        def gather(step: int) -> list[Tensor]:
            samples = [self._crop(place, columns, whole) for place in self.share.places(step)[:count]]
            return [host_tensor(field, self.device) for field in zip(*samples)]

        for tokens, picture, maps, extent, rig, kept in read_ahead(gather, step, self.device):
            picture = picture.permute(0, 3, 1, 2) / 255
            valid, q, weight = maps.permute(3, 0, 1, 2)[:, :, None].float().contiguous()
            tokens = tokens.mul_(kept[:, None, None])
            yield Batch(picture, picture[:, None], valid[:, None], q, weight, extent, rig[:, 0], rig[:, 1], tokens)

    def _crop(self, place: int, columns: int, whole: int) -> tuple[np.ndarray, ...]:
        view, random = self.views[self.sampler[place]], self.share.random(place)
        # Drawn from beyond the edges too, or else the outermost columns would seldom be in a crop.
        first = int(np.clip(random.integers(-columns // 3, whole - columns + 1 + columns // 3), 0, whole - columns))
        pixels = slice(first * PICTURE_PX, (first + columns) * PICTURE_PX)
        left, right, top, bottom = view["extent"]
        edges = left + (right - left) * np.array([first, first + columns]) / whole
        kept = (random.random(view["tokens"].shape[2]) >= self.dropout) / (1 - self.dropout)
        return (
            view["tokens"][:, first : first + columns],
            view["picture"][:, pixels],
            view["maps"][:, pixels],
            np.array([*edges, top, bottom], np.float32),
            view["rig"],
            kept.astype(np.float16),
        )
