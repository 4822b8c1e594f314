"""Resizing whole frames in a graph, as sums of whole rows. A runtime's own Resize takes up to ten times as long."""

from functools import reduce

import numpy as np
import torch
from torch import Tensor

from fusedepth.geometry.camera import Size
from fusedepth.geometry.view import shrink_factor


def lines_at(values: Tensor, dim: int, places: np.ndarray) -> Tensor:
    """Along `dim`, a line for each row of the rising (N, K) `places`: the mean of linear samples at its K."""
    last = values.shape[dim] - 1
    before, share = np.divmod(places.clip(0, last), 1)
    first = before[:, 0].astype(np.int64)
    steps, lines = before.astype(np.int64) - first[:, None], np.arange(len(places))[:, None]
    weights = np.zeros((steps.max() + 2, len(places)), np.float32)
    np.add.at(weights, (steps, lines), (1 - share) / places.shape[1])
    np.add.at(weights, (steps + 1, lines), share / places.shape[1])
    shape = -1, *[1] * (values.ndim - 1 - dim)
    terms = (
        values.index_select(dim, torch.from_numpy(np.minimum(first + step, last))) * torch.tensor(weight.reshape(shape))
        for step, weight in enumerate(weights)
    )
    return reduce(torch.add, terms)


def _with_rows(values: Tensor, count: int, factor: int = 1) -> Tensor:
    """Linearly to `factor` times `count` rows, and then the means of `factor` each."""
    if (len(values), factor) == (count, 1):
        return values
    places = (np.arange(count * factor) + 0.5) * len(values) / (count * factor) - 0.5
    return lines_at(values, 0, places.reshape(count, factor))


def shrunk_frame(frame: Tensor, size: Size) -> Tensor:
    """(1, H, W, C) -> (1, C, h, w), as `view.resize` does it."""
    _, height, width, channels = frame.shape
    factor = shrink_factor((width, height), size)
    columns = _with_rows(frame.reshape(height, -1), size[1], factor).T.reshape(width, -1)
    return _with_rows(columns, size[0], factor).T.reshape(1, channels, *size[::-1])


def enlarged_map(values: Tensor, size: Size) -> Tensor:
    """(1, 1, h, w) -> (1, H, W), bilinear."""
    if values.shape[2:] == size[::-1]:
        return values.reshape(1, *size[::-1])
    wider = _with_rows(values.reshape(values.shape[2:]).T, size[0]).T
    return _with_rows(wider, size[1])[None]
