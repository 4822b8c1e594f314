"""Muon (Jordan et al. 2024): momentum whose update is made orthogonal. PyTorch's own takes no convolutions."""

from collections.abc import Callable, Iterable

import torch
from torch import Tensor

MOMENTUM = 0.9
MIN_SIDE = 16  # thinner matrices gain nothing over Adam


def suits_muon(weight: Tensor) -> bool:
    return weight.ndim > 1 and min(len(weight), weight[0].numel()) >= MIN_SIDE and weight.shape[1] > 3


def orthogonalised(matrix: Tensor) -> Tensor:
    """Newton-Schulz steps, which bring every singular value to about 1."""
    if len(matrix) > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(5):
        square = matrix @ matrix.T
        matrix = torch.addmm(
            matrix, torch.addmm(square, square, square, beta=-4.775, alpha=2.0315), matrix, beta=3.4445
        )
    return matrix


class Muon:
    def __init__(self, weights: dict[str, Tensor], weight_decay: float, dtype: torch.dtype) -> None:
        self.weights, self.weight_decay, self.dtype = weights, weight_decay, dtype
        self.momenta = {name: torch.zeros_like(weight) for name, weight in weights.items()}

    def step(self, rate: float, gradient_scale: Tensor, mapping: Callable[..., Iterable[None]] = map) -> None:
        """A `gradient_scale` of 0 skips the step, with no wait for the device."""
        is_taken = (gradient_scale > 0).float()

        @torch.no_grad()
        def move(weight: Tensor, momentum: Tensor) -> None:
            if weight.grad is None:
                return
            gradient = weight.grad.nan_to_num_(0, 0, 0).mul_(gradient_scale)
            momentum.lerp_(gradient, (1 - MOMENTUM) * is_taken)
            update = orthogonalised(gradient.lerp(momentum, MOMENTUM).flatten(1).to(self.dtype))
            size = 0.2 * max(update.shape) ** 0.5  # as large as Adam's update, so that the two share a rate
            change = (size * update.reshape(weight.shape)).float().add_(weight, alpha=self.weight_decay)
            weight.addcmul_(change, is_taken, value=-rate)

        list(mapping(move, self.weights.values(), self.momenta.values()))
