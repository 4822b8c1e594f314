"""One optimisation step. On CUDA, nothing here waits for the device."""

from collections.abc import Callable, Container, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from fusedepth.dataset.batches import Batch
from fusedepth.hardware import can_compile, lanes, memory_format, uses_bfloat16
from fusedepth.network.depth_network import DepthNetwork, Maps
from fusedepth.replay import Replay, can_replay
from fusedepth.training.config import Phase
from fusedepth.training.muon import Muon, suits_muon
from fusedepth.training.plan import Plan
from fusedepth.training.schedule import phase_at, rate_factor
from fusedepth.training.team import Team


def with_shared_statistics(network: DepthNetwork) -> DepthNetwork:
    from timm.layers import convert_sync_batchnorm  # PyTorch's would drop the activations inside timm's norms

    return convert_sync_batchnorm(network)  # type: ignore[return-value]


LANES = 2  # two gradients have one sum in either order, so resuming stays exact

Loss = Callable[[Maps, Batch, Phase], Tensor]


class Learner:
    def __init__(self, network: DepthNetwork, plan: Plan, loss: Loss, team: Team) -> None:
        device = team.device
        if team.size > 1 and device.type == "cuda":
            network = with_shared_statistics(network)
        self.network: DepthNetwork = network.to(device, memory_format=memory_format(device))  # type: ignore[call-overload]
        self.plan, self.loss, self.device = plan, loss, device
        self.bfloat16 = uses_bfloat16(device, plan.precision)
        self.dtype = torch.bfloat16 if self.bfloat16 else torch.float32

        if device.type == "cpu" and self.bfloat16:
            network.encoder.unfuse_attention()
        if plan.pretrained:
            network.encoder.freeze(plan.frozen_blocks)
        self.parameters = {name: weight for name, weight in network.named_parameters() if weight.requires_grad}
        matrices: dict[str, Tensor] = {
            name: weight
            for name, weight in self.parameters.items()
            if plan.muon and suits_muon(weight) and not name.startswith("encoder.backbone.")
        }
        self.muon = Muon(matrices, plan.weight_decay, self.dtype) if matrices else None
        self.optimizer = torch.optim.AdamW(self._groups(without=matrices), fused=True)
        self.statistics = [buffer for name, buffer in network.named_buffers() if "running_" in name]

        self.forward: Callable[..., Maps] = network
        if team.size > 1:
            # The late phases leave the coarse heads without gradients when there is no refinement.
            self.forward = DistributedDataParallel(network, find_unused_parameters=not plan.network.refinement)
        if plan.compile and can_compile(device):
            self.forward, self.loss = torch.compile(self.forward, dynamic=False), torch.compile(loss, dynamic=False)
        self.pool: ThreadPoolExecutor | None = None
        self.replay = Replay(self._backward, device, network) if can_replay(device) and team.size == 1 else None

    def _groups(self, without: Container[str]) -> list[dict]:
        config = self.plan
        groups: dict[tuple[float, float], list[Tensor]] = {}
        for name, weight in self.parameters.items():
            if name in without:
                continue
            share = config.encoder_rate if config.pretrained and name.startswith("encoder.backbone.") else 1.0
            groups.setdefault((share, config.weight_decay * (weight.ndim > 1)), []).append(weight)
        return [{"params": group, "share": share, "weight_decay": decay} for (share, decay), group in groups.items()]

    @contextmanager
    def in_lanes(self) -> Iterator[None]:
        """Within this, each half of a CPU's cores takes half of a batch, where the halves do not affect each other.

        Cores that share an operation spin while they wait, so one other busy program would slow them several times.
        """
        is_separable = self.plan.network.frozen and self.forward is self.network
        with lanes(self.device, LANES if is_separable else 1) as count, ThreadPoolExecutor(LANES) as pool:
            self.pool = pool if count > 1 else None
            try:
                yield
            finally:
                self.pool = None

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, self.bfloat16, cache_enabled=False)

    def _inputs(self, batch: Batch) -> tuple[Tensor, Tensor, Tensor | None]:
        return batch.network_input, batch.extent, batch.tokens.to(self.dtype) if self.plan.network.frozen else None

    def predict(self, batch: Batch) -> Maps:
        """As the saved model would."""
        self.network.eval()
        with torch.no_grad(), self.autocast():
            maps = self.network(*self._inputs(batch))
        self.network.train()
        return maps

    def backward(self, batch: Batch, progress: float) -> Tensor:
        """Leaves the gradients in the weights' `grad`, and returns the loss."""
        phase = phase_at(self.plan, progress)
        return self.replay(batch, phase) if self.replay else self._backward(batch, phase)

    def _backward(self, tensors: Sequence[Tensor], phase: Phase) -> Tensor:
        def accumulate(part: Sequence[Tensor]) -> Tensor:
            batch = Batch(*part)
            with self.autocast():
                maps = self.forward(*self._inputs(batch))
            loss = self.loss(maps, batch, phase) * (len(part[0]) / len(tensors[0]))
            # A loss can be non-finite while its gradients are not. This passes it on to them, and so to every rank.
            (loss * (1 + 0 * loss.detach())).backward()
            return loss.detach()

        self.network.zero_grad()
        if self.pool is None or len(tensors[0]) < LANES:
            return accumulate(tensors)
        return torch.stack(list(self.pool.map(accumulate, zip(*(one.chunk(LANES) for one in tensors))))).sum()

    def step(self, batch: Batch, progress: float) -> Tensor:
        """Returns the loss, or NaN if the step was not finite and so changed nothing."""
        before = torch.cat(self.statistics) if self.statistics else None
        loss = self.backward(batch, progress)
        norm = nn.utils.get_total_norm([weight.grad for weight in self.parameters.values() if weight.grad is not None])
        finite = norm.isfinite()
        rate, limit = (
            self.plan.learning_rate * rate_factor(self.plan, progress),
            self.plan.max_gradient_norm or torch.inf,
        )
        for group in self.optimizer.param_groups:
            group["lr"] = rate * group["share"]

        if self.muon:
            self.muon.step(rate, torch.where(finite, (limit / norm).clamp(max=1), 0), self.pool)
        if self.device.type != "mps":
            # The fused kernel's inputs for mixed precision skip and clip the step with no wait and no extra pass.
            vars(self.optimizer).update(found_inf=(~finite).float(), grad_scale=(norm / limit).clamp(min=1))
            self.optimizer.step()
        elif finite:
            nn.utils.clip_grads_with_norm_(self.parameters.values(), limit, norm)
            self.optimizer.step()

        if before is not None:
            kept = torch.where(finite, torch.cat(self.statistics), before)
            torch._foreach_copy_(
                [buffer.data for buffer in self.statistics], kept.split(list(map(len, self.statistics)))
            )
        return torch.where(finite, loss, torch.nan)

    def state(self) -> dict[str, Tensor]:
        tensors = {f"network/{name}": tensor for name, tensor in self.network.state_dict().items()}
        for name, weight in self.parameters.items():
            tensors |= {f"{kind}/{name}": tensor for kind, tensor in self.optimizer.state.get(weight, {}).items()}
        return tensors | self._momenta()

    def _momenta(self) -> dict[str, Tensor]:
        return {f"momentum/{name}": tensor for name, tensor in self.muon.momenta.items()} if self.muon else {}

    def restore_optimizer(self, tensors: dict[str, Tensor]) -> None:
        for name, momentum in self._momenta().items():
            momentum.copy_(tensors[name])
        for name, weight in self.parameters.items():
            if f"step/{name}" in tensors:
                # The fused kernel needs the moments laid out in memory as their weights are.
                moments = {
                    kind: torch.empty_like(weight).copy_(tensors[f"{kind}/{name}"])
                    for kind in ("exp_avg", "exp_avg_sq")
                }
                self.optimizer.state[weight] = moments | {"step": tensors[f"step/{name}"].to(self.device, copy=True)}
