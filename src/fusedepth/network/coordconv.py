"""CoordConv (Liu et al. 2018) about the principal point: section 3.3 of the paper."""

import torch
from torch import Tensor, nn

from fusedepth.network.layers import conv


def coordinates_from_extent(extent: Tensor, height: int, width: int) -> Tensor:
    """(B, 4) `Camera.extent` -> (B, 3, height, width) row, column and radius of each cell's centre."""
    left, right, top, bottom = extent[:, :, None, None].unbind(1)
    across = (torch.arange(width, device=extent.device) + 0.5) / width
    down = (torch.arange(height, device=extent.device)[:, None] + 0.5) / height
    rows, columns = torch.broadcast_tensors(top + (bottom - top) * down, left + (right - left) * across)
    return torch.stack([rows, columns, (rows * rows + columns * columns).sqrt()], dim=-1).permute(0, 3, 1, 2)


class CoordConv(nn.Module):
    """A convolution over features joined with the three coordinate channels.

    It is the sum of two convolutions, which is the same thing: channel counts stay round for tensor cores,
    and an exported graph folds the coordinates' part into a constant.
    """

    def __init__(self, inputs: int, outputs: int, enabled: bool) -> None:
        super().__init__()
        self.features = conv(inputs, outputs)
        self.position = nn.Conv2d(3, outputs, 3, padding=1, bias=False) if enabled else None

    def forward(self, features: Tensor, coordinates: Tensor) -> Tensor:
        result = self.features(features)
        return result if self.position is None else result + self.position(coordinates)
