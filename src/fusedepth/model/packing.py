"""Layers packed once for the CPU's bfloat16 kernels. PyTorch otherwise packs every weight on every call."""

from functools import lru_cache, partial

import torch
from torch import Tensor, nn

TYPICAL_ROWS = 512  # only a hint for the layout


def _packed_linear(weight: Tensor, bias: Tensor | None, features: Tensor) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(features.bfloat16(), weight, bias, "none", [], "")


def pack_linear_layers(module: nn.Module) -> None:
    """For inference alone. The layers keep their own weights too, which some timm blocks read directly."""
    for layer in module.modules():
        if type(layer) is nn.Linear:
            weight = torch.ops.mkldnn._reorder_linear_weight(layer.weight, TYPICAL_ROWS)
            vars(layer)["forward"] = partial(_packed_linear, weight, layer.bias)


class _PackedConvolution:
    def __init__(self, layer: nn.Conv2d) -> None:
        self.bias, self.settings = layer.bias, (layer.padding, layer.stride, layer.dilation, layer.groups)
        # The layout depends on the input's size.
        self.weight_for = lru_cache(4)(
            partial(torch.ops.mkldnn._reorder_convolution_weight, layer.weight, *self.settings)
        )

    def __call__(self, features: Tensor) -> Tensor:
        given = features.bfloat16().contiguous(memory_format=torch.channels_last)
        weight = self.weight_for(given.shape)
        return torch.ops.mkldnn._convolution_pointwise(given, weight, self.bias, *self.settings, "none", [], "")


def pack_convolutions(module: nn.Module) -> None:
    """Likewise, for those that are in bfloat16."""
    for layer in module.modules():
        if type(layer) is not nn.Conv2d or layer.weight.dtype != torch.bfloat16:
            continue
        if layer.padding_mode == "zeros" and not isinstance(layer.padding, str):
            vars(layer)["forward"] = _PackedConvolution(layer)
