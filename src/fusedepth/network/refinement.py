"""From decoder features to logits at four scales: section 3.4 of the paper.

Both heads take the decoder's maps at strides 2, 4, 8 and 16, and give float32 logits at strides 1, 2, 4, 8.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fusedepth.network.config import NetworkConfig
from fusedepth.network.layers import ACTIVATIONS, bilinear, in_float32, residual_branch


class Refinement(nn.Module):
    """A first map at stride 16, super-resolved four times with residuals added in logit space."""

    def __init__(self, config: NetworkConfig) -> None:
        super().__init__()
        maps, hidden = 1 + config.right_view, config.refinement_widths
        widths, activation = config.decoder_widths[:4], ACTIVATIONS[config.activation]
        self.first = residual_branch((widths[3], maps), activation)
        # The half-size features alone feed the last step, and there are no full-size ones to add.
        inputs = [widths[0], *(width + maps for width in widths[1:])]
        self.super_resolve = nn.ModuleList(residual_branch((n, *hidden, 4 * maps), activation) for n in inputs)
        self.residual = nn.ModuleList(residual_branch((width, maps), activation) for width in widths[:3])
        self.polish = nn.ModuleList(residual_branch((maps, hidden[-1], maps), activation) for _ in range(3))

    def forward(self, features: list[Tensor], size: tuple[int, ...]) -> list[Tensor]:
        with in_float32(features[3].device):
            logits = self.first(features[3].float())
        scales = []
        for level in (2, 1, 0):
            coarser = features[level + 1]
            detail = self.super_resolve[level + 1](torch.cat([coarser, logits.to(coarser.dtype)], dim=1))
            logits = _enlarged(logits, detail, features[level].shape[-2:])
            logits = logits + self.residual[level](features[level])
            logits = logits + self.polish[level](logits)
            scales.append(logits)
        scales.append(_enlarged(logits, self.super_resolve[0](features[0]), size))
        return scales[::-1]


def _enlarged(logits: Tensor, detail: Tensor, size: tuple[int, ...]) -> Tensor:
    doubled = bilinear(logits, (2 * logits.shape[2], 2 * logits.shape[3]))
    return (doubled + F.pixel_shuffle(detail, 2))[..., : size[0], : size[1]]


class PlainHeads(nn.Module):
    """Without refinement: an independent map from each level, and the finest one enlarged."""

    def __init__(self, config: NetworkConfig) -> None:
        super().__init__()
        maps, activation = 1 + config.right_view, ACTIVATIONS[config.activation]
        self.heads = nn.ModuleList(residual_branch((n, maps), activation) for n in config.decoder_widths[:3])

    def forward(self, features: list[Tensor], size: tuple[int, ...]) -> list[Tensor]:
        with in_float32(features[0].device):
            scales = [head(level.float()) for head, level in zip(self.heads, features)]
        return [bilinear(scales[0], size), *scales]
