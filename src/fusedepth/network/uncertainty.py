"""How far to trust each pixel. It only reads the decoder, so it cannot change the depth."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fusedepth.network.config import NetworkConfig
from fusedepth.network.layers import bilinear, conv, residual_branch

START = -2.5  # the logarithm of an untrained head's spread
WIDTH = 16


class UncertaintyHead(nn.Module):
    """Gives the logarithm of the expected error in log depth, at stride 4."""

    scale: Tensor
    """Turns that error into the bound that 90% of the pixels keep. Set from held-out footage."""

    def __init__(self, config: NetworkConfig) -> None:
        super().__init__()
        self.local = residual_branch((config.decoder_widths[1] + 2, WIDTH, 1), nn.ReLU)
        self.wide = nn.Sequential(conv(config.decoder_widths[2], WIDTH, 1), nn.ReLU(), conv(WIDTH, 1, 1))
        self.register_buffer("scale", torch.tensor(1.0))

    def forward(self, features: list[Tensor], logits: Tensor) -> Tensor:
        """From the decoder's maps, and depth's (B, 1, h, w) logits at stride 4."""
        logits = logits.detach()
        step = F.max_pool2d(logits, 3, 1, 1) + F.max_pool2d(-logits, 3, 1, 1)  # large at an outline
        local = self.local(torch.cat([features[1].detach(), logits, step], dim=1)).float()
        return (local + bilinear(self.wide(features[2].detach()).float(), local.shape[-2:]) + START).clamp(-6, 1)

    def bound(self, log_spread: Tensor) -> Tensor:
        """u, such that the truth lies between depth / (1 + u) and depth * (1 + u)."""
        return (self.scale * log_spread.exp()).clamp(max=5).exp() - 1
