"""The peers' networks with random weights, for timing only."""

import timm
import torch
import torch.nn.functional as F
from torch import nn


class Monodepth2(nn.Module):
    """From its paper: ResNet-18 and a skip decoder. Zero padding and the finest map alone, both in its favour."""

    def __init__(self):
        super().__init__()
        self.encoder = timm.create_model("resnet18", features_only=True)
        widths, skips = [256, 128, 64, 32, 16], [256, 128, 64, 64, 0]
        self.reduce = nn.ModuleList(nn.Conv2d(a, b, 3, padding=1) for a, b in zip([512, *widths], widths))
        self.join = nn.ModuleList(nn.Conv2d(width + skip, width, 3, padding=1) for width, skip in zip(widths, skips))
        self.head = nn.Conv2d(16, 1, 3, padding=1)

    def forward(self, image):
        *skips, features = self.encoder(image)
        for reduce, join in zip(self.reduce, self.join):
            features = F.interpolate(F.elu(reduce(features)), scale_factor=2)
            features = F.elu(join(torch.cat([features, skips.pop()], dim=1) if skips else features))
        return self.head(features).sigmoid()


class DepthAnything(nn.Module):
    """V2 Small, which is transformers' default configuration."""

    def __init__(self):
        from transformers import DepthAnythingConfig, DepthAnythingForDepthEstimation

        super().__init__()
        self.network = DepthAnythingForDepthEstimation(DepthAnythingConfig())

    def forward(self, image):
        return self.network(image).predicted_depth


# For each preset: its peer's name and network, and the height and width at which that takes a 640x192 frame.
PEERS = {
    "fast": ("monodepth2", Monodepth2, (192, 640)),
    "accurate": ("Depth Anything V2 Small", DepthAnything, (196, 644)),
}
