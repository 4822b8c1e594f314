"""Whether a frame is like the training footage, judged by the encoder's features.

Only a part of a frame needs to be like the footage, so something near may cover the rest.
"""

import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fusedepth.network.layers import bilinear, in_float32

REGIONS = 6
LIKE_SHARE = 0.3  # of a familiar frame. A cover over one half also changes the features around it
CELLS = 500  # in which detail is measured: coarse enough to average a sensor's noise away


def _pooled(maps: Tensor) -> Tensor:
    size: Sequence[int] = maps.shape[-2:]
    return F.avg_pool2d(maps, min(*size, max(4, round(math.sqrt(size[0] * size[1] / CELLS)))))


def regions_of(valid: Tensor) -> Tensor:
    """(B, 1, H, W), 1 where there is real picture -> (B, 6, h, w): its top, bottom, left, right, sides and rim."""
    valid = _pooled(valid.float())

    def from_middle(mass: Tensor, dim: int) -> Tensor:
        return (mass.cumsum(dim) - mass / 2) / mass.sum(dim, keepdim=True).clamp(min=1e-6) - 0.5

    down, across = from_middle(valid.sum(3, keepdim=True), 2), from_middle(valid.sum(2, keepdim=True), 3)
    rim = torch.maximum(down.abs(), across.abs()) > 0.35
    parts = down <= 0, down > 0, across <= 0, across > 0, across.abs() >= 0.25, rim
    return torch.cat([valid * part for part in parts], dim=1)


def whole_of(regions: Tensor) -> Tensor:
    return regions[:, :1] + regions[:, 1:2]


def _means(maps: Tensor, weights: Tensor) -> Tensor:
    """(B, C, h, w) maps and (B, K, h, w) weights -> (B, K, C)."""
    weights = weights.flatten(2)
    return weights / weights.sum(2, keepdim=True).clamp(min=1e-6) @ maps.flatten(2).transpose(1, 2)


def _least(scores: Tensor) -> Tensor:
    """(B, 6) -> (B,). Not by `amin`, at which the preprocessing of ONNX Runtime's quantisers crashes."""
    return -F.max_pool2d(-scores[:, None, None], (1, scores.shape[1])).flatten()


def detail_of(image: Tensor, regions: Tensor) -> Tensor:
    """(B,): how far a (B, 3, H, W) image's cells stand out from their neighbours. A smooth glow has none."""
    cells = _pooled(image).mean(1, keepdim=True)
    contrast = (cells - F.avg_pool2d(cells, 3, 1, 1, count_include_pad=False)).abs()
    return _means(contrast, whole_of(regions))[:, 0, 0]


def unit_features(features: Tensor) -> Tensor:
    features = features.float()
    return features * (features.square().sum(1, keepdim=True) + 1e-12).rsqrt()


def patches_of(features: Tensor, span: int) -> Tensor:
    """(B, C, h, w) features -> (B, h, w, C): the mean around each."""
    return F.avg_pool2d(unit_features(features), span, 1, span // 2, count_include_pad=False).permute(0, 2, 3, 1)


def looks_of(features: Tensor, regions: Tensor) -> Tensor:
    """(B, C, h, w) features -> (B, 6, C): each region's mean."""
    return _means(unit_features(features), bilinear(regions, features.shape[-2:]))


class Familiarity(nn.Module):
    """Means and covariances over many frames, from which no frame can be rebuilt. With no channels, it judges by
    detail alone, and so only finds blank frames."""

    min_detail: Tensor
    usual_share: Tensor
    """Of the picture that is real. A narrower camera's padding changes every feature, so its limits grow."""
    mean: Tensor
    whitening: Tensor
    """Forgives differences along which the footage varies, and brings the largest familiar one to a length of 1."""
    overturned: Tensor
    upright: Tensor
    """Each region's look times `overturned` passes this by 1 when the picture is upside down."""

    def __init__(self, channels: int = 0, span: int = 3) -> None:
        """`span` is the encoder's `telling_span`."""
        super().__init__()
        self.span = span
        shapes = {"mean": (channels,), "whitening": (channels, channels), "overturned": (REGIONS, channels)}
        for name, shape in (shapes | {"upright": (REGIONS,), "min_detail": (), "usual_share": ()}).items():
            self.register_buffer(name, torch.zeros(shape))

    def strangeness(self, features: Tensor) -> Tensor:
        """(B, C, h, w) -> (B, 1, h, w): below 1 where a neighbourhood is like the footage."""
        whitened = (patches_of(features, self.span) - self.mean) @ self.whitening
        return whitened.square().sum(3)[:, None]

    def turn(self, looks: Tensor) -> Tensor:
        """(B, 6, C) -> (B,): above 1 if every region is upside down."""
        return _least((looks * self.overturned).sum(2) - self.upright)

    def forward(self, image: Tensor, features: Tensor, regions: Tensor) -> Tensor:
        """(B,) booleans."""
        with in_float32(image.device):
            has_detail = detail_of(image, regions) > self.min_detail
            if not self.mean.numel():
                return has_detail
            whole = whole_of(regions)
            limit = (self.usual_share / whole.mean((1, 2, 3)).clamp(min=1e-3)).clamp(min=1)
            is_like = (self.strangeness(features) < limit.view(-1, 1, 1, 1)).float()
            share = _means(is_like, bilinear(whole, features.shape[-2:]))[:, 0, 0]
            return has_detail & (share > LIKE_SHARE) & (self.turn(looks_of(features, regions)) < limit)
