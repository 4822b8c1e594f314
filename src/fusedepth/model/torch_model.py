"""Running a model file in PyTorch, and on a CPU in OpenVINO."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from copy import deepcopy
from functools import partial
from pathlib import Path
from threading import Lock

import cv2
import numpy as np
import torch
from torch import Tensor, nn

from fusedepth.geometry.view import View
from fusedepth.hardware import lanes, memory_format, uses_bfloat16
from fusedepth.model.check import street_picture
from fusedepth.model.folding import remember_positions, with_norms_folded
from fusedepth.model.info import ModelInfo
from fusedepth.model.model import Input, Model, Outputs
from fusedepth.model.openvino_switch import Graph, Switch, check_alike, uses_openvino
from fusedepth.model.packing import pack_convolutions, pack_linear_layers
from fusedepth.model.post_process import FinestMap, regions_for
from fusedepth.model.routes import Route
from fusedepth.model.tracing import traced_graph
from fusedepth.network.depth_network import DepthNetwork
from fusedepth.replay import Replay, can_replay

MAX_LANES = 4  # more would queue for the interpreter
SWITCH_PAYS_AFTER = 200  # frames


class TorchModel(Model):
    origin: tuple[Path, int] | None = None
    """The file that it was loaded from, and that file's time of change in nanoseconds."""

    def __init__(
        self,
        network: DepthNetwork,
        info: ModelInfo,
        device: torch.device,
        precision: str,
        post_process: bool,
        openvino: bool | None = False,
    ) -> None:
        super().__init__(info, post_process)
        self.device, self.bfloat16 = device, uses_bfloat16(device, precision)
        self.batch_size = 2 if device.type == "cpu" else 8
        network.encoder = with_norms_folded(network.encoder)
        network.uncertainty = network.uncertainty if info.has_uncertainty else None
        self.module = FinestMap(network, post_process).eval().requires_grad_(False)
        self.module.to(device, memory_format=memory_format(device))  # type: ignore[call-overload]
        self._all_threads = torch.get_num_threads()
        self.switch: Switch[Route] | None = None
        if uses_openvino(openvino, device.type):
            plain = deepcopy(self.module)  # tracing swaps a module's weights, which other threads may be using
            self.switch = Switch(partial(self._converted, plain), 1 if openvino else SWITCH_PAYS_AFTER)
        self._shapes: dict[tuple[int, ...], list[torch.Size]] = {}  # of the results, for each shape of pixels
        if self.bfloat16:
            # Cast once here rather than by autocast on every call. The head keeps its float32.
            for part in (network.encoder, network.fusion, network.decoder):
                for layer in part.modules():
                    if isinstance(layer, nn.Conv2d | nn.Linear):
                        layer.bfloat16()
        if device.type == "cpu" and self.bfloat16 and uses_bfloat16(device, "auto"):
            network.encoder.unfuse_attention()
            pack_linear_layers(network.encoder)
            pack_convolutions(network)
        if device.type == "cpu" and not can_replay(device):
            remember_positions(network)
        self.replay = Replay(self._forward, device) if can_replay(device) else None
        self._turn = Lock() if self.replay else nullcontext()  # a graph has one set of buffers

    def pixels_for(self, frame: np.ndarray, view: View) -> np.ndarray:
        if self.bfloat16:
            return view.resample(frame)
        # Rounding to 8 bits while resizing moves depth by about 0.1%, which only bfloat16 hides. A channel at a
        # time, since a large photo in floats takes over half a gigabyte.
        return cv2.merge([view.resample(channel.astype(np.float32)) for channel in cv2.split(frame)])

    def lanes(self) -> AbstractContextManager[int]:
        return lanes(self.device, MAX_LANES)

    def run(self, inputs: list[Input]) -> list[Outputs]:
        if self.switch and (graphs := self.switch.graphs_for([given.route for given in inputs])):
            threads = self._threads()
            results = [[one[0] for one in graph(given.pixels[None], *threads)] for graph, given in zip(graphs, inputs)]
        else:
            results = self._in_pytorch(np.stack([given.pixels for given in inputs]), [given.route for given in inputs])
        return list(map(self._outputs, results, inputs))

    def _threads(self) -> tuple[int, int]:
        """Those that PyTorch would give a call, and how many lanes share the process's."""
        threads = torch.get_num_threads()
        return threads, min(max(self._all_threads // threads, 1), MAX_LANES)

    def _outputs(self, results: list[np.ndarray], given: Input) -> Outputs:
        maps = {name: cv2.resize(one[0], given.view.camera.size) for name, one in zip(self.module.names[:-1], results)}
        return maps | {"q": maps["q"] + given.route.blank, "familiar": results[-1]}

    @torch.inference_mode()
    def _in_pytorch(self, pixels: np.ndarray, routes: list[Route]) -> list[list[np.ndarray]]:
        """For each image, an array for each of the module's names."""
        extent = torch.tensor([route.extent for route in routes]).float()
        tensors = torch.from_numpy(pixels), extent, torch.cat([regions_for(route) for route in routes])
        with self._turn:
            rows = (self.replay or self._forward)([one.to(self.device) for one in tensors]).cpu().numpy()
        shapes = self._shapes[pixels.shape[1:]]
        ends = np.cumsum([shape.numel() for shape in shapes])
        return [[one.reshape(shape) for one, shape in zip(np.split(row, ends), shapes)] for row in rows]

    def _forward(self, tensors: Sequence[Tensor]) -> Tensor:
        """A row for each image, since a replay has one result."""
        with torch.autocast(self.device.type, torch.bfloat16, self.bfloat16, cache_enabled=False):
            results = self.module(*tensors)
        self._shapes[tensors[0].shape[1:]] = [one.shape[1:] for one in results]
        return torch.cat([one.reshape(len(one), -1).float() for one in results], dim=1)

    def _converted(self, module: FinestMap, route: Route) -> Graph:
        pixels = street_picture(route.view.camera.size)[None].astype(np.uint8 if self.bfloat16 else np.float32)
        graph = Graph(traced_graph(module, route, torch.from_numpy(pixels)), "auto" if self.bfloat16 else "float32")
        check_alike(graph(pixels, *self._threads())[0][0], self._in_pytorch(pixels, [route])[0][0])
        return graph
