"""CUDA graphs. Python takes longer to launch these networks' kernels than a GPU takes to run them."""

from collections.abc import Callable, Hashable, Sequence
from threading import get_ident

import torch
from torch import Tensor

from fusedepth.progress import warn

WARM_UP_CALLS = 2  # cuDNN's search and compiling happen in these, and cannot be recorded


def can_replay(device: torch.device) -> bool:
    return device.type == "cuda"


class Replay:
    """Calls `function(tensors, *settings)`, and replays its kernels for as long as shapes and settings repeat.

    The function may depend on nothing else but tensors that stay in place. The next call overwrites its result.
    """

    def __init__(self, function: Callable[..., Tensor], device: torch.device) -> None:
        self.function, self.device = function, device
        self.stream = torch.cuda.Stream(device)
        self.key: Hashable = None
        self.recorded: tuple[torch.cuda.CUDAGraph, Tensor] | None = None

    def __call__(self, tensors: Sequence[Tensor], *settings: Hashable) -> Tensor:
        shapes = tuple((tensor.shape, tensor.dtype) for tensor in tensors)
        key = shapes, settings, get_ident()  # cuDNN must warm up on each thread
        if key != self.key:
            self.key, self.calls, self.recorded = key, 0, None
            self.inputs = [torch.empty_like(tensor) for tensor in tensors]
        for held, tensor in zip(self.inputs, tensors):
            held.copy_(tensor)
        self.calls += 1

        if self.calls == WARM_UP_CALLS + 1:
            self._record(settings)
        if self.recorded:
            self.recorded[0].replay()
            return self.recorded[1]
        # PyTorch asks that the warm-up runs away from the default stream.
        self.stream.wait_stream(torch.cuda.current_stream(self.device))
        with torch.cuda.stream(self.stream):
            result = self.function(self.inputs, *settings)
        torch.cuda.current_stream(self.device).wait_stream(self.stream)
        return result

    def _record(self, settings: tuple[Hashable, ...]) -> None:
        graph = torch.cuda.CUDAGraph()
        # The loader's threads go on pinning memory, which the default mode forbids.
        recording = torch.cuda.graph(graph, stream=self.stream, capture_error_mode="thread_local")
        try:
            with torch.cuda.stream(self.stream), recording:
                result = self.function(self.inputs, *settings)
        except RuntimeError as error:  # some of timm's encoders wait for the device
            warn(f"Running without a CUDA graph, which is slower: {str(error).splitlines()[0]}")
        else:
            self.recorded = graph, result
