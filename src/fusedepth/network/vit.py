"""Vision transformers as encoders: trained with the rest, or frozen so that their output can be cached."""

import math
from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fusedepth.network.config import NetworkConfig
from fusedepth.network.encoders import TimmEncoder, level_size
from fusedepth.network.layers import bilinear, conv, halved

TOKEN_WIDTH = 128  # channels that a frozen ViT's tokens are projected to; twice as many gain nothing
PICTURE_PX = 8  # for each token, in the picture that a frozen ViT's stem and decoder work on


class ViT(TimmEncoder):
    telling_span = 3  # each token has seen the whole picture already

    def __init__(self, backbone: Any, stem_widths: list[int], min_tokens: int) -> None:
        super().__init__(backbone, stem_widths)
        self.min_tokens, self.patch_px = min_tokens, backbone.patch_embed.patch_size[0]
        self.layers = [len(backbone.blocks) * quarter // 4 - 1 for quarter in (1, 2, 3, 4)]

    def grid(self, size: Sequence[int], token_px: int) -> tuple[int, int]:
        """The rows and columns of tokens: one for each `token_px`, or more if the image is small."""
        height, width = size
        token_px = min(token_px, math.ceil(math.sqrt(height * width / self.min_tokens)))
        return -(-height // token_px), -(-width // token_px)

    def layer_maps(self, normalised: Tensor, grid: tuple[int, int]) -> list[Tensor]:
        """Four evenly spaced layers' (B, rows, columns, C) tokens."""
        resized = bilinear(normalised, (grid[0] * self.patch_px, grid[1] * self.patch_px))
        layers = self.backbone.forward_intermediates(
            resized, indices=self.layers, norm=True, output_fmt="NLC", intermediates_only=True
        )
        return [tokens.unflatten(1, grid) for tokens in layers]


class TunedViT(ViT):
    """Its layers are projected to strides 8, 16 and 32."""

    def __init__(self, backbone: Any, config: NetworkConfig) -> None:
        super().__init__(backbone, [16, 32], config.min_tokens)
        self.channels = [16, 32, 64, 192, 192]
        width = backbone.embed_dim
        self.to_8 = nn.Sequential(conv(2 * width, 4 * 64, 1), nn.PixelShuffle(2))
        self.to_16 = conv(2 * width, 192, 1)
        self.to_32 = conv(width, 192, 1)
        if backbone.pos_embed is not None:
            backbone.pos_embed.requires_grad_(False)  # resized for every image; MPS lacks that gradient

    def freeze(self, blocks: int) -> None:
        if blocks:
            self.backbone.requires_grad_(False)
            self.backbone.blocks[blocks:].requires_grad_(True)

    def forward(self, image: Tensor) -> list[Tensor]:
        image = self.normalised(image)
        maps = [one.permute(0, 3, 1, 2) for one in self.layer_maps(image, self.grid(image.shape[-2:], 16))]
        return [
            *self.fine_levels(image),
            bilinear(self.to_8(torch.cat(maps[:2], dim=1)), level_size(image, 8)),
            bilinear(self.to_16(torch.cat(maps[2:], dim=1)), level_size(image, 16)),
            halved(bilinear(self.to_32(maps[3]), level_size(image, 16))),
        ]


class TokenBlock(nn.Module):
    """A residual step on (B, h, w, C) tokens that looks at their neighbours."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm, self.gather, self.spread = nn.LayerNorm(width), conv(width, width // 2), nn.Linear(width // 2, width)
        nn.init.zeros_(self.spread.weight)

    def forward(self, tokens: Tensor) -> Tensor:
        gathered = self.gather(self.norm(tokens).permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
        return tokens + self.spread(F.gelu(gathered))


class FrozenViT(ViT):
    """`encode` never changes, so training runs it once a view. `forward` is what learns.

    The pyramid's strides are those of a smaller picture, in which the tokens lie at stride 8.
    """

    token_mean: Tensor
    token_gain: Tensor

    def __init__(self, backbone: Any, config: NetworkConfig) -> None:
        super().__init__(backbone.requires_grad_(False), [8, 16], config.min_tokens)
        width = TOKEN_WIDTH
        self.channels = [8, 32, width, width, width]
        self.adapter = nn.Sequential(nn.Linear(4 * backbone.embed_dim, width), TokenBlock(width), TokenBlock(width))
        self.to_4 = nn.Sequential(conv(width, 4 * 16, 1), nn.PixelShuffle(2))
        self.register_buffer("token_mean", torch.zeros(4 * backbone.embed_dim))
        self.register_buffer("token_gain", torch.ones(4 * backbone.embed_dim))

    @property
    def is_standardised(self) -> bool:
        return bool(self.token_mean.any())

    def standardise(self, tokens: Tensor) -> None:
        """From (N, C) raw tokens of the footage. Their large means would turn dropout into a bias in depth."""
        self.token_mean.copy_(tokens.mean(0))
        self.token_gain.copy_(1 / (tokens.std(0) + 0.05))

    def encode(self, image: Tensor) -> tuple[Tensor, Tensor]:
        """A (B, 3, H, W) image -> its (B, 3, 8h, 8w) picture and (B, h, w, C) tokens."""
        rows, columns = self.grid(image.shape[-2:], self.patch_px)
        tokens = torch.cat(self.layer_maps(self.normalised(image), (rows, columns)), dim=3)
        picture = bilinear(image, (rows * PICTURE_PX, columns * PICTURE_PX))
        return picture, (tokens - self.token_mean) * self.token_gain

    def forward(self, picture: Tensor, tokens: Tensor) -> list[Tensor]:
        at_8 = self.adapter(tokens).permute(0, 3, 1, 2)
        at_2, at_4 = self.fine_levels(self.normalised(picture))
        at_16 = halved(at_8)
        return [at_2, torch.cat([at_4, self.to_4(at_8)], dim=1), at_8, at_16, halved(at_16)]
