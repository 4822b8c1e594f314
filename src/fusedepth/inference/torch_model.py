"""Running a model file in PyTorch."""

import numpy as np
import torch
from torch import Tensor, nn

from fusedepth.hardware import uses_bfloat16
from fusedepth.inference.cameras import Route
from fusedepth.inference.model import Input, Model
from fusedepth.inference.model_info import ModelInfo
from fusedepth.inference.post_process import FinestMap
from fusedepth.network.depth_network import DepthNetwork


class TorchModel(Model):
    def __init__(
        self, network: DepthNetwork, info: ModelInfo, device: torch.device, precision: str, post_process: bool
    ) -> None:
        super().__init__(info, post_process)
        self.device, self.bfloat16 = device, uses_bfloat16(device, precision)
        self.batch_size = 2 if device.type == "cpu" else 8
        self.module = FinestMap(network, post_process).eval().requires_grad_(False)
        self.module.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        if self.bfloat16 and device.type == "cpu":
            network.encoder.unfuse_attention()
        if self.bfloat16:
            # Cast once here rather than by autocast on every call. The head keeps its float32.
            for part in (network.encoder, network.fusion, network.decoder):
                for layer in part.modules():
                    if isinstance(layer, nn.Conv2d | nn.Linear):
                        layer.bfloat16()
        self._last_shape: tuple[int, ...] = ()
        self._graph: tuple[torch.cuda.CUDAGraph, Tensor, Tensor, Tensor] | None = None

    def pixels_for(self, frame: np.ndarray, route: Route) -> np.ndarray:
        # Rounding to 8 bits while resizing moves depth by about 0.1%, which only bfloat16 hides.
        return route.view.resample(frame if self.bfloat16 else frame.astype(np.float32))

    def depth_from(self, given: Input, output: np.ndarray) -> np.ndarray:
        return given.route.view.depth_m_from_q(output)

    @torch.inference_mode()
    def run(self, inputs: list[Input]) -> list[np.ndarray]:
        pixels = torch.from_numpy(np.stack([given.pixels for given in inputs])).to(self.device)
        extent = torch.tensor([given.route.view.camera.extent() for given in inputs]).float().to(self.device)
        forward = self._replayed if self.device.type == "cuda" else self.forward
        return list(forward(pixels, extent).contiguous().cpu().numpy())

    def forward(self, pixels: Tensor, extent: Tensor) -> Tensor:
        with torch.autocast(self.device.type, torch.bfloat16, self.bfloat16, cache_enabled=False):
            return self.module(pixels, extent)

    def _replayed(self, pixels: Tensor, extent: Tensor) -> Tensor:
        """Launching kernels takes longer than running them, so a repeated shape is captured as a CUDA graph."""
        if pixels.shape != self._last_shape:
            self._last_shape, self._graph = pixels.shape, None
            return self.forward(pixels, extent)  # which is also the warm-up that capturing needs
        if self._graph is None:
            graph = torch.cuda.CUDAGraph()
            with torch.cuda.device(self.device), torch.cuda.graph(graph):
                self._graph = graph, pixels, extent, self.forward(pixels, extent)
        graph, held_pixels, held_extent, q = self._graph
        held_pixels.copy_(pixels)
        held_extent.copy_(extent)
        graph.replay()
        return q
