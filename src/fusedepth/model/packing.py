"""Linear layers packed once for the CPU's bfloat16 kernels. PyTorch otherwise packs every weight on every call."""

from functools import partial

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
