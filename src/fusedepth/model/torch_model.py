"""Running a model file in PyTorch."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from threading import Lock

import cv2
import numpy as np
import torch
from torch import Tensor, nn

from fusedepth.geometry.view import View
from fusedepth.hardware import lanes, memory_format, uses_bfloat16
from fusedepth.model.folding import with_norms_folded
from fusedepth.model.info import ModelInfo
from fusedepth.model.model import Input, Model, Outputs
from fusedepth.model.packing import pack_linear_layers
from fusedepth.model.post_process import FinestMap, regions_for
from fusedepth.network.depth_network import DepthNetwork
from fusedepth.replay import Replay, can_replay

MAX_LANES = 4  # more would queue for the interpreter


class TorchModel(Model):
    origin: tuple[Path, int] | None = None
    """The file that it was loaded from, and that file's time of change in nanoseconds."""

    def __init__(
        self, network: DepthNetwork, info: ModelInfo, device: torch.device, precision: str, post_process: bool
    ) -> None:
        super().__init__(info, post_process)
        self.device, self.bfloat16 = device, uses_bfloat16(device, precision)
        self.batch_size = 2 if device.type == "cpu" else 8
        network.encoder = with_norms_folded(network.encoder)
        self.module = FinestMap(network, post_process, info.has_uncertainty).eval().requires_grad_(False)
        self.module.to(device, memory_format=memory_format(device))  # type: ignore[call-overload]
        if self.bfloat16:
            # Cast once here rather than by autocast on every call. The head keeps its float32.
            for part in (network.encoder, network.fusion, network.decoder):
                for layer in part.modules():
                    if isinstance(layer, nn.Conv2d | nn.Linear):
                        layer.bfloat16()
        if device.type == "cpu" and self.bfloat16 and uses_bfloat16(device, "auto"):
            network.encoder.unfuse_attention()
            pack_linear_layers(network.encoder)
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

    @torch.inference_mode()
    def run(self, inputs: list[Input]) -> list[Outputs]:
        pixels = torch.from_numpy(np.stack([given.pixels for given in inputs]))
        extent = torch.tensor([given.route.extent for given in inputs]).float()
        regions = torch.cat([regions_for(given.route) for given in inputs])
        with self._turn:
            rows = (self.replay or self._forward)([one.to(self.device) for one in (pixels, extent, regions)]).cpu()
        return list(map(self._outputs, rows.numpy(), inputs))

    def _outputs(self, row: np.ndarray, given: Input) -> Outputs:
        maps = dict(zip(self.module.names, row[:-1].reshape(-1, *given.pixels.shape[:2])))
        return maps | {"q": maps["q"] + given.route.blank, "familiar": row[-1]}

    def _forward(self, tensors: Sequence[Tensor]) -> Tensor:
        """A row for each image, since a replay has one result: its maps, then whether it is familiar."""
        with torch.autocast(self.device.type, torch.bfloat16, self.bfloat16, cache_enabled=False):
            maps, is_familiar = self.module(*tensors)
        return torch.cat([maps.flatten(1), is_familiar[:, None].float()], dim=1)
