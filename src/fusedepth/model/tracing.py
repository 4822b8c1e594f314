"""From PyTorch to OpenVINO by tracing, which takes a fifth of the time that going through ONNX does."""

import warnings
from typing import Any

import torch
from torch import Tensor, nn

from fusedepth.model.post_process import FinestMap, regions_for
from fusedepth.model.routes import Route
from fusedepth.model.runtimes import import_openvino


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
        return self.module(pixels.float(), self.extent, self.regions)


@torch.inference_mode(False)
def traced_graph(module: FinestMap, route: Route, example: Tensor) -> Any:
    """`module` is float32. OpenVINO's `convert_model` does the same, but reports to Intel."""
    openvino = import_openvino()
    from openvino.frontend.pytorch.ts_decoder import TorchScriptPythonDecoder

    with warnings.catch_warnings(action="ignore"):  # that sizes become constants, as is meant
        traced = torch.jit.freeze(torch.jit.trace(_ForRoute(module, route).eval(), example.clone(), check_trace=False))
        frontend = openvino.frontend.FrontEndManager().load_by_framework("pytorch")
        decoder = TorchScriptPythonDecoder(traced, example_input=(example,))  # the frontend does not keep it alive
        graph = frontend.convert(frontend.load(decoder))
    for node in graph.get_ops():
        if node.get_type_name() == "Interpolate" and node.get_attributes()["mode"] == "bicubic_pillow":
            node.set_attribute("cube_coeff", -0.5)  # PyTorch's, for a ViT's positions; the frontend has -0.75
    graph.get_parameters()[0].set_element_type(openvino.Type(example.numpy().dtype))
    graph.reshape(list(example.shape))
    return graph
