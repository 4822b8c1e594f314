"""The CUDA graph paths, on a GPU if there is one, and otherwise on a stand-in that behaves as a graph does."""

import warnings
from contextlib import ExitStack, nullcontext
from copy import deepcopy
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from helpers import TINY, run_of
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import fusedepth
from fusedepth.dataset.augment import Draw
from fusedepth.media.images import images_in
from fusedepth.progress import reporting_to
from fusedepth.replay import Replay
from fusedepth.training.presets import PRESETS

aten = torch.ops.aten
HOST_OPERATORS = {aten._local_scalar_dense.default, aten.nonzero.default, aten.lift_fresh.default}


class Tape(TorchDispatchMode):
    """Replays operators on the same memory, with no Python between them, and refuses the host's data."""

    def __init__(self):
        super().__init__()
        self.calls, self.replays = [], 0

    def __torch_dispatch__(self, operator, types, arguments=(), options=None):
        if operator in HOST_OPERATORS:
            raise RuntimeError(f"{operator} is not permitted while capturing")
        result = operator(*arguments, **options or {})
        if not operator.is_view:
            self.calls.append((operator, arguments, options or {}, result))
        return result

    @torch.no_grad()
    def replay(self):
        self.replays += 1
        # Recording ran the operators, which on a GPU it does not.
        for operator, arguments, options, result in self.calls if self.replays > 1 else ():
            for held, new in zip(tree_leaves(result), tree_leaves(operator(*arguments, **options))):
                if isinstance(held, torch.Tensor):
                    held.data.copy_(new)


class SyncWatch(TorchDispatchMode):
    def __torch_dispatch__(self, operator, types, arguments=(), options=None):
        if operator in HOST_OPERATORS:
            warnings.warn("called a synchronizing CUDA operation", stacklevel=1)
        return operator(*arguments, **options or {})


@pytest.fixture
def device(monkeypatch):
    if torch.cuda.is_available():
        return torch.device("cuda")
    watching = ExitStack()

    def watch(mode):
        return watching.enter_context(SyncWatch()) if mode else watching.close()

    stream = SimpleNamespace(wait_stream=lambda _: None)
    stand_ins = {
        "Stream": lambda _: stream,
        "current_stream": lambda _: stream,
        "stream": nullcontext,
        "CUDAGraph": Tape,
        "graph": lambda tape, **_: tape,
        "get_sync_debug_mode": lambda: 0,
        "set_sync_debug_mode": watch,
    }
    for name, stand_in in stand_ins.items():
        monkeypatch.setattr(torch.cuda, name, stand_in)
    for module in ("training.learner", "model.torch_model"):
        monkeypatch.setattr(f"fusedepth.{module}.can_replay", lambda _: True)
    return torch.device("cpu")


@pytest.mark.parametrize(
    "config",
    [
        TINY,
        TINY.changed({"network": {"encoder": "test_vit"}}),
        PRESETS["paper"].changed({"size": (112, 32), "network": {"fused_widths": [8] * 7, "decoder_widths": [8] * 6}}),
    ],
    ids=["convolutional", "vit", "paper"],
)
def test_replayed_steps_give_the_plain_gradients(scenes, tmp_path, device, config):
    run = run_of(scenes / "few", tmp_path, config.changed({"precision": "float32"}), device)
    learner, replay = run.learner, run.learner.replay

    def batch(index):
        return run.loader.batch([index, index + 1], [Draw()] * 2)

    for progress in (0.3, 0.9):  # the phase changes between these
        learner.replay = replay
        for index in range(4):
            learner.step(batch(index), progress)
        assert replay.recorded
        gradients = []
        for learner.replay in (replay, None):
            learner.backward(batch(4), progress)
            gradients.append(torch.cat([w.grad.flatten() for w in learner.parameters.values() if w.grad is not None]))
        assert (gradients[0] - gradients[1]).norm() < 1e-3 * gradients[1].norm()


def test_replayed_predictions_are_the_plain_ones(trained, scenes, device):
    images = images_in(scenes / "test/images")[:6]
    model = fusedepth.load(trained, device=device.type, precision="float32", post_process=True)
    replayed = [model.predict(image) for image in images]
    assert model.replay.recorded
    model.replay = None
    assert np.allclose(replayed, [model.predict(image) for image in images], rtol=1e-3)


def test_a_function_that_waits_for_the_device_is_never_captured(device, monkeypatch):
    monkeypatch.setattr(torch.cuda, "CUDAGraph", lambda: pytest.fail("a capture was begun"))
    replay, heard, filters = Replay(lambda tensors: tensors[0] * tensors[0].item(), device), [], list(warnings.filters)
    with reporting_to(heard.append):
        assert [replay([torch.full((), float(n), device=device)]).item() for n in range(5)] == [0, 1, 4, 9, 16]
    assert ["waits for the device" in one.text for one in heard] == [True]
    assert warnings.filters == filters


@pytest.mark.parametrize("fault", [None, "result", "gradients", "capture"])
def test_a_graph_is_kept_only_if_it_trains_as_plain_steps_do(device, monkeypatch, fault):
    torch.manual_seed(0)
    plain = torch.nn.Sequential(torch.nn.Linear(3, 3), torch.nn.BatchNorm1d(3)).to(device)
    replayed, results, heard = deepcopy(plain), [], []

    def step(network, tensors):
        network.zero_grad()
        loss = (network(tensors[0]) * tensors[1] - 1).square().mean()
        loss.backward()
        results.append(loss.detach())
        return results[-1]

    class Faulty(torch.cuda.CUDAGraph):
        def replay(self):
            super().replay()
            if fault == "capture":
                raise RuntimeError("operation failed due to a previous error during capture")
            (results[-1] if fault == "result" else replayed[1].bias.grad).mul_(2 if fault else 1)

    monkeypatch.setattr(torch.cuda, "CUDAGraph", Faulty)
    replay = Replay(partial(step, replayed), device, replayed)
    for _ in range(5):
        batch = [torch.rand(8, 3, device=device), torch.rand(8, 3, device=device).round()]  # with a dropout mask
        with reporting_to(heard.append):
            loss = replay(batch)
        torch.testing.assert_close(loss, step(plain, batch))
        torch.testing.assert_close(*([one.grad for one in network.parameters()] for network in (replayed, plain)))
        torch.testing.assert_close(replayed[1].running_mean, plain[1].running_mean)
    assert (replay.recorded is None, len(heard)) == (bool(fault), bool(fault))
