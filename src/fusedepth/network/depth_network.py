"""The whole network: encoder, fusion, decoder and refinement."""

import math

import torch
from torch import Tensor, nn

from fusedepth.errors import UserError
from fusedepth.hardware import memory_format
from fusedepth.network.config import NetworkConfig
from fusedepth.network.coordconv import coordinates_from_extent
from fusedepth.network.decoder import DecoderLevel
from fusedepth.network.encoders import build_encoder
from fusedepth.network.fusion import FusedLevel
from fusedepth.network.refinement import PlainHeads, Refinement

MIN_LOGIT = -12.0  # keeps q above zero, and so depth finite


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
        self.register_buffer("max_q", torch.tensor(1.0))
        self.register_buffer("start_logit", torch.tensor(0.0))

    @property
    def start_q(self) -> float:
        return float(self.max_q * self.start_logit.sigmoid())

    def set_range(self, start_q: float, max_q: float) -> None:
        """The untrained network gives `start_q` everywhere, and it never gives more than `max_q`."""
        self.max_q.fill_(max_q)
        self.start_logit.fill_(math.log(start_q / (max_q - start_q)))

    def forward(self, image: Tensor, extent: Tensor) -> list[Tensor]:
        """A (B, 3, H, W) image in 0..1 and its (B, 4) `Camera.extent` -> float32 q at strides 1, 2, 4 and 8.

        Each is (B, 1, h, w), or (B, 2, h, w) with the right view's map second.
        """
        pyramid = self.encoder(image.contiguous(memory_format=memory_format(image.device)))
        coordinates = [coordinates_from_extent(extent, *level.shape[-2:]) for level in pyramid]
        features = [fuse(pyramid, where) for fuse, where in zip(self.fusion, coordinates)]
        for level in reversed(range(len(self.decoder))):
            features[level] = self.decoder[level](features[level + 1], features[level], coordinates[level])
        return [
            self.max_q * (logits + self.start_logit).clamp(min=MIN_LOGIT).sigmoid()
            for logits in self.head(features, image.shape[-2:])
        ]
