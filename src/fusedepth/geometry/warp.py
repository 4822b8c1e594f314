"""Warping between the two views of a rectified pair. Shifts and disparities are fractions of the width."""

import torch
from torch import Tensor


def disparity_from_q(q: Tensor, baseline_m: Tensor, offset: Tensor) -> Tensor:
    """(B, 1, H, W) q, with each sample's (B,) `Rig.baseline_m` and `Rig.offset`."""
    return q * baseline_m.view(-1, 1, 1, 1) - offset.view(-1, 1, 1, 1)


def columns_from_shift(shift: Tensor) -> Tensor:
    """The (B, 1, H, W) column that each pixel samples: x - d for the left view, x + d for the right."""
    width = shift.shape[-1]
    return torch.arange(width, device=shift.device, dtype=shift.dtype) + shift * width


def sample_columns(image: Tensor, columns: Tensor) -> Tensor:
    """Linear samples of a (B, C, H, W) image along its rows, repeating the border."""
    last = image.shape[-1] - 1
    columns = columns.clamp(0, last)
    before = columns.detach().nan_to_num().floor().clamp(max=last - 1)
    index = before.long().expand_as(image)
    first, second = image.gather(-1, index), image.gather(-1, index + 1)
    return first + (second - first) * (columns - before)


def seen_from_right(columns: Tensor) -> Tensor:
    """Which of the left view's pixels land inside the right image with nothing nearer in front of them."""
    leftmost_to_come = columns.flip(-1).cummin(-1).values.flip(-1)
    return (columns >= 0) & (columns <= columns.shape[-1] - 1) & (columns < leftmost_to_come + 0.5)
