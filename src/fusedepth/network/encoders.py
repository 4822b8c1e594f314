"""Encoders. Each turns an image into a pyramid of feature maps at strides 2, 4, 8 and so on."""

from typing import Any

import torch
from torch import Tensor, nn

from fusedepth.network.layers import bilinear, conv


class Encoder(nn.Module):
    """(B, 3, H, W) in 0..1 -> one (B, channels[p], ceil(H / 2^(p+1)), ceil(W / 2^(p+1))) map a level."""

    channels: list[int]
    backbone: Any
    """The part that pretrained weights fill."""
    telling_span = 7
    """The side of the patch of features whose mean tells a kind of place."""

    def freeze(self, blocks: int) -> None:
        """Stop training a ViT's first blocks."""

    def unfuse_attention(self) -> None:
        """On the CPU in bfloat16, plain matrix products are quicker than PyTorch's attention kernel."""
        for layer in self.modules():
            if hasattr(layer, "fused_attn"):
                vars(layer)["fused_attn"] = False


class VGG14(Encoder):
    """The paper's encoder, as Godard et al. 2017 define it."""

    def __init__(self) -> None:
        super().__init__()
        self.channels = [32, 64, 128, 256, 512, 512, 512]
        self.blocks = nn.ModuleList(
            nn.Sequential(
                conv(inputs, width, kernel),
                nn.ELU(inplace=True),
                conv(width, width, kernel, stride=2),
                nn.ELU(inplace=True),
            )
            for inputs, width, kernel in zip([3, *self.channels], self.channels, [7, 5, 3, 3, 3, 3, 3])
        )

    def forward(self, image: Tensor) -> list[Tensor]:
        pyramid = [image]
        for block in self.blocks:
            pyramid.append(block(pyramid[-1]))
        return pyramid[1:]


class TimmEncoder(Encoder):
    """Any timm network. A small stem supplies the fine levels that it lacks."""

    mean: Tensor
    std: Tensor

    def __init__(self, backbone: Any, stem_widths: list[int]) -> None:
        super().__init__()
        self.backbone = backbone
        for name in ("mean", "std"):
            self.register_buffer(name, torch.tensor(backbone.pretrained_cfg[name]).view(1, 3, 1, 1))
        self.stem = nn.ModuleList(
            nn.Sequential(conv(inputs, width, stride=2), nn.ReLU(inplace=True))
            for inputs, width in zip([3, *stem_widths], stem_widths)
        )

    def normalised(self, image: Tensor) -> Tensor:
        return (image - self.mean) / self.std

    def fine_levels(self, normalised: Tensor) -> list[Tensor]:
        pyramid = [normalised]
        for block in self.stem:
            pyramid.append(block(pyramid[-1]))
        return pyramid[1:]


class ConvEncoder(TimmEncoder):
    def __init__(self, backbone: Any) -> None:
        strides = backbone.feature_info.reduction()
        if strides not in ([2, 4, 8, 16, 32], [4, 8, 16, 32]):
            raise ValueError(f"its feature maps have strides {strides}")
        stem_widths = [16] * (5 - len(strides))
        super().__init__(backbone, stem_widths)
        self.channels = stem_widths + backbone.feature_info.channels()

    def forward(self, image: Tensor) -> list[Tensor]:
        image = self.normalised(image)
        return self.fine_levels(image) + [
            bilinear(features, level_size(image, stride))
            for features, stride in zip(self.backbone(image), self.backbone.feature_info.reduction())
        ]


def level_size(image: Tensor, stride: int) -> tuple[int, int]:
    return -(-image.shape[-2] // stride), -(-image.shape[-1] // stride)
