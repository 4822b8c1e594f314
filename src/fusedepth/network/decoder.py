"""The convolutional decoder, fed by the fused skips."""

import torch
from torch import Tensor, nn

from fusedepth.network.config import NetworkConfig
from fusedepth.network.coordconv import CoordConv
from fusedepth.network.layers import ACTIVATIONS, conv, enlarged


class DecoderLevel(nn.Module):
    """Upsample, convolve, join the skip and its coordinates, convolve."""

    def __init__(self, level: int, config: NetworkConfig) -> None:
        super().__init__()
        width = config.decoder_widths[level]
        coarser_width = (*config.decoder_widths, config.fused_widths[-1])[level + 1]
        self.up = conv(coarser_width, width)
        self.join = CoordConv(width + config.fused_widths[level], width, config.coordconv)
        self.activation = ACTIVATIONS[config.activation](inplace=True)

    def forward(self, coarser: Tensor, skip: Tensor, coordinates: Tensor) -> Tensor:
        features = self.activation(self.up(enlarged(coarser, skip)))
        return self.activation(self.join(torch.cat([features, skip], dim=1), coordinates))
