"""The network as inference uses it: its finest left maps alone, with or without flip post-processing."""

import torch
from torch import Tensor, nn

from fusedepth.hardware import memory_format
from fusedepth.network.depth_network import DepthNetwork
from fusedepth.network.layers import bilinear


def blend_mirrored(direct: Tensor, mirrored_back: Tensor) -> Tensor:
    """Godard et al. 2017: each of the two (..., W) maps is trusted alone at the edge where the other is blind."""
    across = torch.linspace(0, 1, direct.shape[-1], device=direct.device)
    left = 1 - (20 * (across - 0.05)).clamp(0, 1)
    right = left.flip(0)
    return left * mirrored_back + right * direct + (1 - left - right) * (direct + mirrored_back) / 2


class FinestMap(nn.Module):
    def __init__(self, network: DepthNetwork, post_process: bool, has_uncertainty: bool) -> None:
        super().__init__()
        self.network, self.post_process = network, post_process
        self.names = ["q"] + ["uncertainty"] * has_uncertainty

    def forward(self, pixels: Tensor, extent: Tensor) -> Tensor:
        """(B, H, W, 3) pixels in 0..255 and (B, 4) extents -> (B, C, H, W): one map for each of `names`."""
        image = (pixels / 255).permute(0, 3, 1, 2).contiguous(memory_format=memory_format(pixels.device))
        if not self.post_process:
            return self._maps(image, extent)
        mirrored_extent = torch.cat([-extent[:, :2].flip(1), extent[:, 2:]], dim=1)
        both = self._maps(torch.cat([image, image.flip(3)]), torch.cat([extent, mirrored_extent]))
        direct, mirrored = both.chunk(2)
        return blend_mirrored(direct, mirrored.flip(3))

    def _maps(self, image: Tensor, extent: Tensor) -> Tensor:
        found, head = self.network(image, extent), self.network.uncertainty
        maps = [found.q[0][:, :1]]
        if head and "uncertainty" in self.names:
            maps.append(bilinear(head.bound(found.log_spread), image.shape[-2:]))
        return torch.cat(maps, dim=1)
