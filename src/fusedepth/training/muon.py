"""Muon (Jordan et al. 2024): momentum whose update is made orthogonal. PyTorch's own takes no convolutions."""

from collections.abc import Sequence
from concurrent.futures import Executor

import torch
from torch import Tensor

from fusedepth.replay import Replay, can_replay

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
    """The matrices lie end to end, which leaves a GPU a few kernels and one graph in place of hundreds of launches."""

    def __init__(self, weights: dict[str, Tensor], weight_decay: float, dtype: torch.dtype) -> None:
        self.weights, self.weight_decay, self.dtype = weights, weight_decay, dtype
        self.momentum = torch.cat([torch.zeros_like(weight).flatten() for weight in weights.values()])
        self.momenta = dict(zip(weights, self._apart(self.momentum)))
        device = self.momentum.device
        self.updates = Replay(self._updates, device) if can_replay(device) else self._updates

    @torch.no_grad()
    def step(self, rate: float, gradient_scale: Tensor, pool: Executor | None = None) -> None:
        """A `gradient_scale` of 0 skips the step, with no wait for the device."""
        is_taken, weights = (gradient_scale > 0).float(), list(self.weights.values())
        gradient = torch.cat([weight.grad.flatten() for weight in weights if weight.grad is not None])
        gradient.nan_to_num_(0, 0, 0).mul_(gradient_scale)
        self.momentum.lerp_(gradient, (1 - MOMENTUM) * is_taken)
        updates = self.updates([gradient.lerp_(self.momentum, MOMENTUM).to(self.dtype)], pool)
        torch._foreach_mul_(weights, 1 - rate * self.weight_decay * is_taken)
        torch._foreach_sub_(weights, self._apart(updates.float() * (rate * is_taken)))

    def _apart(self, values: Tensor) -> list[Tensor]:
        parts = values.split([weight.numel() for weight in self.weights.values()])
        return [part.view(weight.shape) for part, weight in zip(parts, self.weights.values())]

    def _updates(self, directions: Sequence[Tensor], pool: Executor | None) -> Tensor:
        def update(direction: Tensor) -> Tensor:
            matrix = orthogonalised(direction.flatten(1))
            return 0.2 * max(matrix.shape) ** 0.5 * matrix.flatten()  # as large as Adam's, so that they share a rate

        return torch.cat(list((pool.map if pool else map)(update, self._apart(directions[0]))))
