"""From PyTorch straight to OpenVINO, which is quicker than going through ONNX, and needs no extra for it."""

import math
import warnings
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from fusedepth.model.post_process import FinestMap, regions_for
from fusedepth.model.routes import Route
from fusedepth.model.runtimes import import_openvino

LANES = 16


class _FullLanes(TorchFunctionMode):
    """A convolution costs as much for one output channel as for 16. So a thin one does several columns at a step."""

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function is torch.conv2d and args[3:] == ((1, 1), (1, 1), (1, 1), 1) and args[2] is not None:
            features, weight, bias = args[:3]
            batch, _, height, width = map(int, features.shape)
            if (count := math.gcd(width, 8, LANES // int(weight.shape[0]) or 1)) > 1 and weight.shape[2:] == (3, 3):
                shifted = torch.cat([F.pad(weight, (shift, count - 1 - shift)) for shift in range(count)])
                columns = F.conv2d(features, shifted, bias.repeat(count), (1, count), 1)
                return columns.permute(0, 2, 3, 1).reshape(batch, height, width, -1).permute(0, 3, 1, 2)
        return function(*args, **kwargs or {})


class _ForRoute(nn.Module):
    """With the camera as constants, so that the coordinates' convolutions fold away."""

    def __init__(self, module: FinestMap, route: Route) -> None:
        super().__init__()
        self.module, self.extent, self.regions = (
            module,
            torch.tensor([route.extent]).float(),
            regions_for(route).clone(),
        )

    def forward(self, pixels: Tensor) -> tuple[Tensor, ...]:
        with _FullLanes():
            return self.module(pixels.float(), self.extent, self.regions)


@torch.inference_mode(False)
def traced_graph(module: FinestMap, route: Route, example: Tensor) -> Any:
    """`module` is float32. OpenVINO's `convert_model` does the same, but reports to Intel."""
    openvino = import_openvino()
    from openvino.frontend.pytorch.fx_decoder import TorchFXPythonDecoder

    with warnings.catch_warnings(action="ignore"):
        program = torch.export.export(_ForRoute(module, route).eval(), (example.clone(),), strict=False)
        frontend = openvino.frontend.FrontEndManager().load_by_framework("pytorch")
        decoder = TorchFXPythonDecoder.from_exported_program(program, False)  # the frontend does not keep it alive
        graph = frontend.convert(frontend.load(decoder))
    for node in graph.get_ops():
        if node.get_type_name() == "Interpolate" and node.get_attributes()["mode"] == "bicubic_pillow":
            node.set_attribute("cube_coeff", -0.5)  # PyTorch's, for a ViT's positions; the frontend has -0.75
    graph.get_parameters()[0].set_element_type(openvino.Type(example.numpy().dtype))
    graph.reshape(list(example.shape))
    return graph
