"""Neighbour feature fusion: section 3.2 of the paper."""

import torch
from torch import Tensor, nn

from fusedepth.network.config import NetworkConfig
from fusedepth.network.coordconv import CoordConv
from fusedepth.network.layers import ACTIVATIONS, conv, enlarged, halved


class FusedLevel(nn.Module):
    """Joins one level with its neighbours. Each gets a quarter of the channels, and the level the rest."""

    def __init__(self, channels: list[int], level: int, config: NetworkConfig) -> None:
        super().__init__()
        self.level = level
        width = config.fused_widths[level]
        has_finer = config.fusion and level > 0
        has_coarser = config.fusion and level < len(channels) - 1
        self.finer = conv(channels[level - 1], width // 4, 1) if has_finer else None
        self.coarser = conv(channels[level + 1], width // 4, 1) if has_coarser else None
        self.own = conv(channels[level], width - width // 4 * (has_finer + has_coarser), 1)
        self.mix = CoordConv(width, width, config.coordconv)
        self.activation = ACTIVATIONS[config.activation](inplace=True)

    def forward(self, pyramid: list[Tensor], coordinates: Tensor) -> Tensor:
        own = pyramid[self.level]
        parts = [self.own(own)]
        # Projection and resizing commute, so each projection runs at the smaller size.
        if self.finer is not None:
            parts.append(self.finer(halved(pyramid[self.level - 1])))
        if self.coarser is not None:
            parts.append(enlarged(self.coarser(pyramid[self.level + 1]), own))
        return self.activation(self.mix(torch.cat(parts, dim=1), coordinates))
