"""Pieces that the parts of the network share."""

from contextlib import AbstractContextManager, nullcontext
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

Activation = type[nn.ELU] | type[nn.ReLU]
ACTIVATIONS: dict[str, Activation] = {"elu": nn.ELU, "relu": nn.ReLU}


def conv(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Conv2d:
    layer = nn.Conv2d(inputs, outputs, kernel, stride, padding=kernel // 2)
    # PyTorch's default shrinks the signal at each layer, which stalls a deep network with no normalisation.
    nn.init.xavier_uniform_(layer.weight)
    assert layer.bias is not None
    nn.init.zeros_(layer.bias)
    return layer


def residual_branch(widths: tuple[int, ...], activation: Activation) -> nn.Sequential:
    """Convolutions through `widths` whose output starts at zero."""
    layers = [layer for pair in pairwise(widths[:-1]) for layer in (conv(*pair), activation(inplace=True))]
    last = conv(*widths[-2:])
    nn.init.zeros_(last.weight)
    return nn.Sequential(*layers, last)


def enlarged(features: Tensor, like: Tensor) -> Tensor:
    """To the other map's own size, since sides need not halve evenly."""
    return F.interpolate(features, like.shape[-2:], mode="nearest")


def halved(features: Tensor) -> Tensor:
    """Odd sides round up, as they do in a strided convolution."""
    return F.avg_pool2d(features, 2, ceil_mode=True)


def in_float32(device: torch.device) -> AbstractContextManager:
    """Switches autocast off only if it is on: OpenVINO misreads a graph that has such a block."""
    return torch.autocast(device.type, enabled=False) if torch.is_autocast_enabled(device.type) else nullcontext()


def bilinear(features: Tensor, size: tuple[int, ...]) -> Tensor:
    if features.shape[-2:] == size:
        return features
    if features.shape[1] > 3 or not torch.compiler.is_exporting():
        return F.interpolate(features, size, mode="bilinear")
    # OpenVINO works along channels, and takes 8 times as long for so few. So rows, then columns, stand in for them.
    channels = features.shape[1]
    wider = F.interpolate(features.transpose(1, 2), (channels, size[1]), mode="bilinear")
    return F.interpolate(wider.transpose(1, 3), (channels, size[0]), mode="bilinear").permute(0, 2, 3, 1)
