"""The network as inference uses it: its finest left maps alone, with or without flip post-processing."""

from functools import lru_cache

import numpy as np
import torch
from torch import Tensor, nn

from fusedepth.hardware import memory_format
from fusedepth.model.routes import Route
from fusedepth.network.depth_network import DepthNetwork
from fusedepth.network.familiarity import regions_of


def blend_mirrored(direct: Tensor, mirrored_back: Tensor) -> Tensor:
    """Godard et al. 2017: each of the two (..., W) maps is trusted alone at the edge where the other is blind."""
    across = torch.linspace(0, 1, direct.shape[-1], device=direct.device)
    left = 1 - (20 * (across - 0.05)).clamp(0, 1)
    right = left.flip(0)
    return left * mirrored_back + right * direct + (1 - left - right) * (direct + mirrored_back) / 2


@lru_cache(8)
def regions_for(route: Route) -> Tensor:
    """The parts of the network's picture that a frame is judged by, less padding and what is masked."""
    return regions_of(torch.from_numpy(route.view.valid & ~np.isnan(route.blank))[None, None])


class FinestMap(nn.Module):
    def __init__(self, network: DepthNetwork, post_process: bool) -> None:
        super().__init__()
        self.network, self.post_process = network, post_process
        self.names = ["q", *["uncertainty"] * bool(network.uncertainty), "familiar"]

    def forward(self, pixels: Tensor, extent: Tensor, regions: Tensor) -> tuple[Tensor, ...]:
        """From (B, H, W, 3) pixels in 0..255, (B, 4) extents and `regions_for` each.

        Gives those in `names` of: (B, 1, H, W) q, a coarser (B, 1, h, w) uncertainty, and (B,) booleans.
        """
        image = (pixels.permute(0, 3, 1, 2) / 255).contiguous(memory_format=memory_format(pixels.device))
        if self.post_process:
            mirrored_extent = torch.cat([-extent[:, :2].flip(1), extent[:, 2:]], dim=1)
            both, features = self._maps(torch.cat([image, image.flip(3)]), torch.cat([extent, mirrored_extent]))
            maps = [blend_mirrored(direct, mirrored.flip(3)) for direct, mirrored in (one.chunk(2) for one in both)]
            features = features if features is None else features.chunk(2)[0]
        else:
            maps, features = self._maps(image, extent)
        judge = self.network.familiarity
        return *maps, judge(image, features, regions) if judge else torch.ones_like(extent[:, 0], dtype=torch.bool)

    def _maps(self, image: Tensor, extent: Tensor) -> tuple[list[Tensor], Tensor | None]:
        found, head = self.network(image, extent), self.network.uncertainty
        bounds = [head.bound(found.log_spread)] if head else []
        return [found.q[0][:, :1], *bounds], found.features
