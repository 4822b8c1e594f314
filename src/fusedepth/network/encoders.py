"""Encoders. Each turns an image into a pyramid of feature maps at strides 2, 4, 8 and so on."""

import logging
import math
from typing import Any

import torch
from torch import Tensor, nn

from fusedepth.errors import UserError
from fusedepth.network.config import NetworkConfig
from fusedepth.network.layers import bilinear, conv, halved


class Encoder(nn.Module):
    """(B, 3, H, W) in 0..1 -> one (B, channels[p], ceil(H / 2^(p+1)), ceil(W / 2^(p+1))) map a level."""

    channels: list[int]
    backbone: Any
    """The part that pretrained weights fill."""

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

    def coarse_levels(self, image: Tensor) -> list[Tensor]:
        raise NotImplementedError

    def forward(self, image: Tensor) -> list[Tensor]:
        pyramid = [(image - self.mean) / self.std]
        for block in self.stem:
            pyramid.append(block(pyramid[-1]))
        return pyramid[1:] + self.coarse_levels(pyramid[0])


class ConvEncoder(TimmEncoder):
    def __init__(self, backbone: Any) -> None:
        strides = backbone.feature_info.reduction()
        if strides not in ([2, 4, 8, 16, 32], [4, 8, 16, 32]):
            raise ValueError(f"its feature maps have strides {strides}")
        stem_widths = [16] * (5 - len(strides))
        super().__init__(backbone, stem_widths)
        self.channels = stem_widths + backbone.feature_info.channels()

    def coarse_levels(self, image: Tensor) -> list[Tensor]:
        return [
            bilinear(features, level_size(image, stride))
            for features, stride in zip(self.backbone(image), self.backbone.feature_info.reduction())
        ]


class ViTEncoder(TimmEncoder):
    """Four evenly spaced layers of a plain ViT, projected to strides 8, 16 and 32."""

    def __init__(self, backbone: Any, min_tokens: int) -> None:
        super().__init__(backbone, [16, 32])
        self.channels = [16, 32, 64, 192, 192]
        self.min_tokens = min_tokens
        self.layers = [len(backbone.blocks) * quarter // 4 - 1 for quarter in (1, 2, 3, 4)]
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

    def coarse_levels(self, image: Tensor) -> list[Tensor]:
        token_px = min(16, math.ceil(math.sqrt(image.shape[-2] * image.shape[-1] / self.min_tokens)))
        rows, columns = level_size(image, token_px)
        patch = self.backbone.patch_embed.patch_size
        layers = self.backbone.forward_intermediates(
            bilinear(image, (rows * patch[0], columns * patch[1])),
            self.layers,
            norm=True,
            output_fmt="NLC",
            intermediates_only=True,
        )
        maps = [tokens.unflatten(1, (rows, columns)).permute(0, 3, 1, 2) for tokens in layers]
        return [
            bilinear(self.to_8(torch.cat(maps[:2], dim=1)), level_size(image, 8)),
            bilinear(self.to_16(torch.cat(maps[2:], dim=1)), level_size(image, 16)),
            halved(bilinear(self.to_32(maps[3]), level_size(image, 16))),
        ]


def level_size(image: Tensor, stride: int) -> tuple[int, int]:
    return -(-image.shape[-2] // stride), -(-image.shape[-1] // stride)


def build_encoder(config: NetworkConfig, weights_file: str | None = None) -> Encoder:
    """With random weights, unless a safetensors file of timm's is given."""
    if config.encoder == "vgg14":
        return VGG14()

    import timm  # takes seconds, which the paper's network need not wait

    name = config.encoder
    if not timm.is_model(name):
        raise UserError(f"Unknown encoder '{name}'. Use 'vgg14' or a name from timm.list_models().")
    start: dict[str, Any] = {}
    if weights_file:
        logging.getLogger("timm.models").setLevel(logging.ERROR)  # it warns that the classifier goes unused
        start = {"pretrained": True, "pretrained_cfg_overlay": {"file": weights_file}}
    try:
        if timm.models.is_model_in_modules(name, ["vision_transformer", "deit"]):
            backbone = timm.create_model(name, num_classes=0, dynamic_img_size=True, **start)
            return ViTEncoder(backbone, config.min_tokens)
        return ConvEncoder(timm.create_model(name, features_only=True, **start))
    except (RuntimeError, ValueError, TypeError, AttributeError, KeyError) as error:
        source = f" with the weights in {weights_file}" if weights_file else ""
        raise UserError(f"Cannot use the encoder '{name}'{source}: {str(error)[:200]}") from None
