"""The whole network: encoder, fusion, decoder and refinement."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn

from fusedepth.errors import UserError
from fusedepth.hardware import memory_format
from fusedepth.network.backbones import ENCODER_ERRORS, build_encoder
from fusedepth.network.config import NetworkConfig
from fusedepth.network.coordconv import coordinates_from_extent
from fusedepth.network.decoder import DecoderLevel
from fusedepth.network.familiarity import Familiarity, unit_features
from fusedepth.network.fusion import FusedLevel
from fusedepth.network.layers import bilinear, halved
from fusedepth.network.refinement import PlainHeads, Refinement
from fusedepth.network.uncertainty import UncertaintyHead
from fusedepth.network.vit import FrozenViT, ViT

MIN_LOGIT = -12.0  # keeps q above zero, and so depth finite


class Maps(NamedTuple):
    q: list[Tensor]
    """float32 at four scales, the first of the image's size: (B, 1, h, w), or (B, 2, h, w) with the right view's."""
    log_spread: Tensor | None
    """(B, 1, h, w), from `UncertaintyHead`."""
    features: Tensor | None = None
    """(B, C, h, w), as `DepthNetwork.telling_features` gives them, if the network has a `familiarity` to judge them."""


class DepthNetwork(nn.Module):
    """Predicts q = fx / (width * depth), which does not depend on the baseline."""

    max_q: Tensor
    start_logit: Tensor

    def __init__(self, config: NetworkConfig, encoder_weights: str | None = None) -> None:
        super().__init__()
        self.config = config
        self.encoder = build_encoder(config, encoder_weights)
        channels = self.encoder.channels
        if len(channels) != len(config.fused_widths):
            raise UserError(
                f"The encoder '{config.encoder}' has {len(channels)} levels, but network.fused_widths has "
                f"{len(config.fused_widths)} entries. Use another preset, or set the widths in --config."
            )
        self.fusion = nn.ModuleList(FusedLevel(channels, level, config) for level in range(len(channels)))
        self.decoder = nn.ModuleList(DecoderLevel(level, config) for level in range(len(channels) - 1))
        self.head = Refinement(config) if config.refinement else PlainHeads(config)
        self.uncertainty = UncertaintyHead(config) if config.uncertainty else None
        self.familiarity: Familiarity | None = None  # only a saved model has one
        self.coordinates_for = coordinates_from_extent
        self.register_buffer("max_q", torch.tensor(1.0))
        self.register_buffer("start_logit", torch.tensor(0.0))

    def add_uncertainty(self) -> None:
        """For fine-tuning a model that has none."""
        self.config = self.config.model_copy(update={"uncertainty": True})
        self.uncertainty = self.uncertainty or UncertaintyHead(self.config)

    @property
    def start_q(self) -> float:
        return float(self.max_q * self.start_logit.sigmoid())

    def set_range(self, start_q: float, max_q: float) -> None:
        """The untrained network gives `start_q` everywhere, and it never gives more than `max_q`."""
        self.max_q.fill_(max_q)
        self.start_logit.fill_(math.log(start_q / (max_q - start_q)))

    def forward(self, image: Tensor, extent: Tensor, tokens: Tensor | None = None) -> Maps:
        """From a (B, 3, H, W) image in 0..1 and its (B, 4) `Camera.extent`.

        With a frozen encoder, the picture and the tokens that it made of the image may stand in for it.
        """
        size = image.shape[-2:]
        if isinstance(self.encoder, FrozenViT) and tokens is None:
            image, tokens = self.encoder.encode(image)
        image = image.contiguous(memory_format=memory_format(image.device))
        pyramid = self.encoder(image, tokens) if self.config.frozen else self.encoder(image)
        coordinates = [self.coordinates_for(extent, *level.shape[-2:]) for level in pyramid]
        features = [fuse(pyramid, where) for fuse, where in zip(self.fusion, coordinates)]
        for level in reversed(range(len(self.decoder))):
            features[level] = self.decoder[level](features[level + 1], features[level], coordinates[level])
        finest, *coarser = self.head(features, image.shape[-2:])
        q = [
            self.max_q * (logits + self.start_logit).clamp(min=MIN_LOGIT).sigmoid()
            for logits in (bilinear(finest, size), *coarser)
        ]
        log_spread = self.uncertainty(features, coarser[1][:, :1]) if self.uncertainty else None
        if not self.familiarity:
            return Maps(q, log_spread)
        return Maps(q, log_spread, self._telling(pyramid if tokens is None else tokens))

    def telling_features(self, image: Tensor, tokens: Tensor | None = None) -> Tensor:
        """(B, C, h, w): those of the encoder's features that best tell one kind of place from another."""
        if isinstance(self.encoder, FrozenViT):
            return self._telling(self.encoder.encode(image)[1] if tokens is None else tokens)
        return self._telling(self.encoder(image.contiguous(memory_format=memory_format(image.device))))

    def _telling(self, encoded: Tensor | list[Tensor]) -> Tensor:
        encoder = self.encoder
        if isinstance(encoder, FrozenViT) and isinstance(encoded, Tensor):
            last = slice(-encoder.backbone.embed_dim, None)
            return (encoded[..., last] / encoder.token_gain[last] + encoder.token_mean[last]).permute(0, 3, 1, 2)
        if isinstance(encoder, ViT):
            return encoded[-1]
        # Training for depth wipes out what a convolutional network's last level knew of kinds of place.
        return torch.cat([unit_features(halved(encoded[2])), unit_features(encoded[3])], dim=1)

    @torch.no_grad()
    def try_out(self) -> None:
        """Some encoders take only one size of image, which is best found before hours of footage are read."""
        try:
            self.eval()(torch.zeros(1, 3, 48, 80), torch.zeros(1, 4))
        except ENCODER_ERRORS as error:
            raise UserError(
                f"Cannot use the encoder '{self.config.encoder}' on frames of any size: {str(error)[:200]} "
                "Choose a plain ViT or a convolutional network."
            ) from None
        self.train()
