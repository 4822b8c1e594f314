"""CUDA graphs. Python takes longer to launch these networks' kernels than a GPU takes to run them."""

import warnings
from collections.abc import Callable, Hashable, Sequence
from threading import get_ident

import torch
from torch import Tensor, nn

from fusedepth.progress import warn

WARM_UP_CALLS = 2  # cuDNN's search and compiling happen in the first, and cannot be recorded
TOLERANCES = (0.01, 0.05)  # of the result and of the gradients, whose sums a GPU adds up in any order


def can_replay(device: torch.device) -> bool:
    return device.type == "cuda"


class Replay:
    """Calls `function(tensors, *settings)`, and replays its kernels for as long as shapes and settings repeat.

    The function may depend on nothing else but tensors that stay in place, so it must draw no random numbers. The
    next call overwrites its result. A graph is kept only if its first replay agrees with the plain call. If the
    function trains a module, give it as `trained`: its gradients are then compared too, and its batch statistics
    move once in that step, as in any other.
    """

    def __init__(self, function: Callable[..., Tensor], device: torch.device, trained: nn.Module | None = None) -> None:
        self.function, self.device, self.trained = function, device, trained or nn.Module()
        self.stream = torch.cuda.Stream(device)
        self.key: Hashable = None
        self.recorded: tuple[torch.cuda.CUDAGraph, Tensor] | None = None
        self.is_dropped = False

    def __call__(self, tensors: Sequence[Tensor], *settings: Hashable) -> Tensor:
        shapes = tuple((tensor.shape, tensor.dtype) for tensor in tensors)
        key = shapes, settings, get_ident()  # cuDNN must warm up on each thread
        if key != self.key:
            self.key, self.settings, self.calls, self.recorded = key, settings, 0, None
            self.inputs = [torch.empty_like(tensor) for tensor in tensors]
        for held, tensor in zip(self.inputs, tensors):
            held.copy_(tensor)
        self.calls += 1

        if self.recorded:
            self.recorded[0].replay()
            return self.recorded[1]
        if self.is_dropped or self.calls < WARM_UP_CALLS:
            return self._plain()
        return self._watched() if self.calls == WARM_UP_CALLS else self._recording()

    def _plain(self) -> Tensor:
        # PyTorch asks that the warm-up runs away from the default stream.
        self.stream.wait_stream(torch.cuda.current_stream(self.device))
        with torch.cuda.stream(self.stream):
            result = self.function(self.inputs, *self.settings)
        torch.cuda.current_stream(self.device).wait_stream(self.stream)
        return result

    def _watched(self) -> Tensor:
        """Some of timm's encoders wait for the device. That fails a capture, which can leave the allocator stuck."""
        mode = torch.cuda.get_sync_debug_mode()
        with warnings.catch_warnings(record=True, action="always") as heard:
            torch.cuda.set_sync_debug_mode("warn")  # "error" would break off this step, and other threads' work
            try:
                result = self._plain()
            finally:
                torch.cuda.set_sync_debug_mode(mode)
        if any("called a synchronizing" in str(one.message) for one in heard):
            self._drop("the network waits for the device")
        return result

    def _recording(self) -> Tensor:
        statistics = [(buffer, buffer.clone()) for buffer in self.trained.buffers()]

        def rewind() -> None:
            for buffer, before in statistics:
                buffer.copy_(before)

        expected = self._outcome(self._plain())
        if not all(one.isfinite().all() for one in expected):
            return expected[0]  # nothing to compare with: the next call tries again
        rewind()
        graph = torch.cuda.CUDAGraph()
        # The loader's threads go on pinning memory, which the default mode forbids.
        recording = torch.cuda.graph(graph, stream=self.stream, capture_error_mode="thread_local")
        try:
            with torch.cuda.stream(self.stream), recording:
                result = self.function(self.inputs, *self.settings)
            graph.replay()
        except RuntimeError as error:
            self._drop(str(error).splitlines()[0])
        else:
            if all(map(_agree, self._outcome(result), expected, TOLERANCES)):
                self.recorded = graph, result
                return result
            self._drop("its results differ from the plain ones")
        rewind()
        return self._plain()  # the gradients at hand are the graph's

    def _outcome(self, result: Tensor) -> tuple[Tensor, Tensor]:
        gradients = [weight.grad.flatten() for weight in self.trained.parameters() if weight.grad is not None]
        return result.clone(), torch.cat([result.new_zeros(1), *gradients])

    def _drop(self, reason: str) -> None:
        self.is_dropped = True
        warn(f"Running without a CUDA graph, which is slower: {reason}.")


def _agree(found: Tensor, expected: Tensor, tolerance: float) -> bool:
    return found.shape == expected.shape and bool((found - expected).norm() <= tolerance * expected.norm())
