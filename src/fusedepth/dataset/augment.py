"""Augmentation: drawn on the host, where the rig follows it, and applied to whole batches on the device."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor

from fusedepth.geometry.camera import Rig
from fusedepth.settings import Positive, Settings, Share


class AugmentConfig(Settings):
    mirror: Share = 0.5
    """How often the views are mirrored and swapped."""
    recolour: Share = 0.8
    """How often colours change."""
    gamma: tuple[Positive, Positive] = (0.8, 1.2)
    """The range of the power that colours are raised to."""
    brightness: tuple[Positive, Positive] = (0.7, 1.4)
    """The range of the gain on all channels."""
    channel_gain: tuple[Positive, Positive] = (0.9, 1.1)
    """The range of a further gain on each."""
    recolour_targets: bool = False
    """The loss sees the changed colours too, not only the network."""
    max_zoom: Annotated[float, Field(ge=1, le=4)] = 1.5
    """The strongest zoom and crop, in phases that zoom."""
    feature_dropout: Annotated[float, Field(ge=0, le=0.9)] = 0.25
    """The share of a frozen encoder's channels that each sample goes without."""


@dataclass(frozen=True)
class Draw:
    """One sample's augmentation. The default changes nothing."""

    mirror: bool = False
    swap: bool = False
    """The right view comes first. Only with `mirror` is the pair still one that can be warped."""
    zoom: float = 1.0
    corner: tuple[float, float] = (0.0, 0.0)
    """The crop's top left, as shares of the whole width and height."""
    colours: tuple[float, ...] = (1.0, 1.0, 1.0, 1.0)
    """Gamma, and each channel's gain."""

    def applied_to(self, rig: Rig) -> Rig:
        first, second = (rig.right, rig.left) if self.swap else (rig.left, rig.right)
        if self.mirror:
            first, second = first.mirrored(), second.mirrored()
        left, top = np.multiply(self.corner, first.size).tolist()
        return Rig(first, second.cx, rig.baseline_m).cropped(left, top, first.size).magnified(self.zoom)


def draw_augmentation(config: AugmentConfig, zooms: bool, random: np.random.Generator) -> Draw:
    mirror, recolours = (random.random(2) < (config.mirror, config.recolour)).tolist()
    factor = random.uniform(1, config.max_zoom) if zooms else 1.0
    left, top = (random.random(2) * (1 - 1 / factor)).tolist()
    if not recolours:
        return Draw(mirror, mirror, factor, (left, top))
    gains = random.uniform(*config.brightness) * random.uniform(*config.channel_gain, size=3)
    return Draw(mirror, mirror, factor, (left, top), (random.uniform(*config.gamma), *gains.tolist()))


def recolour(images: Tensor, colours: Tensor) -> Tensor:
    """(B, V, 3, H, W) images, with each sample's (B, 4) gamma and channel gains."""
    colours = colours[:, None, :, None, None]
    return ((images.clamp(min=1e-6).log() * colours[:, :, :1]).exp() * colours[:, :, 1:]).clamp(max=1)


def zoom(maps: Tensor, windows: Tensor, mode: str) -> Tensor:
    """Enlarge a window of (B, ..., H, W) maps to their whole size. `windows` is (B, 3): zoom, left, top."""
    height, width = maps.shape[-2:]
    factor, left, top = windows[:, :, None, None].unbind(1)
    across = left + (torch.arange(width, device=maps.device) + 0.5) / (width * factor)
    down = top + (torch.arange(height, device=maps.device)[:, None] + 0.5) / (height * factor)
    # Clamped to the outermost pixel centres, since MPS has no border padding.
    across, down = across.clamp(0.5 / width, 1 - 0.5 / width), down.clamp(0.5 / height, 1 - 0.5 / height)
    grid = torch.stack(torch.broadcast_tensors(across, down), dim=-1) * 2 - 1
    return F.grid_sample(maps.flatten(1, -3), grid, mode, align_corners=False).view(maps.shape)
