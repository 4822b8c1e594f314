"""Export: one ONNX file that takes a camera's frame and gives metres."""

import logging
import tempfile
import warnings
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fusedepth.errors import UserError, require_extra
from fusedepth.files import atomic
from fusedepth.geometry.camera import Size
from fusedepth.geometry.view import shrink_factor
from fusedepth.model.info import MODEL
from fusedepth.model.onnx_model import OnnxModel
from fusedepth.model.routes import CameraChoice, Route
from fusedepth.model.torch_model import TorchModel
from fusedepth.network.layers import bilinear

TOLERANCE = 1e-3
OPSET = 18


def _grid(pixels: np.ndarray, size: Size) -> Tensor:
    return torch.from_numpy((pixels + 0.5) * 2 / size - 1).float()[None]


class FrameToDepth(nn.Module):
    """`View.resample`, the network and `View.depth_m_from_q` as one graph."""

    def __init__(self, model: TorchModel, route: Route) -> None:
        super().__init__()
        view = route.view
        self.blank = torch.from_numpy(route.blank)
        self.module, self.view, self.is_metric = model.module, view, model.info.is_metric
        self.extent = torch.tensor([route.extent])
        self.is_resize = view.is_resize
        if not view.is_resize:
            pixels, z_ratio = view.way_back
            self.inward, self.outward = (
                _grid(view.source_pixels, view.shrunk_size),
                _grid(pixels, view.camera.size),
            )
            self.z_ratio = torch.from_numpy(z_ratio)

    def forward(self, image: Tensor) -> Tensor:
        """(1, H, W, 3) uint8 RGB -> (1, H, W) metres."""
        width, height = self.view.shrunk_size
        factor = shrink_factor(self.view.lens.camera.size, (width, height))
        pixels = bilinear(image.float().permute(0, 3, 1, 2), (height * factor, width * factor))
        pixels = F.avg_pool2d(pixels, factor) if factor > 1 else pixels
        if not self.is_resize:
            pixels = F.grid_sample(pixels, self.inward, padding_mode="border", align_corners=False)
        q = self.module(pixels.permute(0, 2, 3, 1), self.extent)[:, None] + self.blank
        if self.is_resize:
            q = bilinear(q, image.shape[1:3])
        else:
            q = F.grid_sample(q, self.outward, padding_mode="border", align_corners=False) / self.z_ratio
        focal = self.view.camera.relative_focal
        return focal / q[:, 0] if self.is_metric else q[:, 0] / focal


def write_graph(module: nn.Module, example: Tensor, output: str, path: Path) -> None:
    """Constants are folded here, since not every runtime can: coordinates, and a ViT's resized positions."""
    require_extra("export", "onnx", "onnxruntime", "onnxscript")
    import onnxruntime

    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"), tempfile.TemporaryDirectory() as folder:
        unfolded = str(Path(folder) / "unfolded.onnx")
        torch.onnx.export(
            module.eval(), (example,), unfolded, input_names=["image"], output_names=[output],
            opset_version=OPSET, external_data=False, optimize=False, verbose=False,
        )  # fmt: skip
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = (
            onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
        )  # standard operators only
        options.optimized_model_filepath, options.log_severity_level = str(Path(folder) / "folded.onnx"), 3
        onnxruntime.InferenceSession(unfolded, options, ["CPUExecutionProvider"])
        path.write_bytes(Path(options.optimized_model_filepath).read_bytes())


def export(model: TorchModel, path: Path, size: Size, choice: CameraChoice) -> float:
    """`model` is float32, on the CPU. Returns the graph's median relative difference from it."""
    route = model.route(size, choice)
    trained, view = route.trained, route.view
    if route.is_joined:
        raise UserError(f"--size {size[0]}x{size[1]} holds both views. Give the size of the left one.")
    camera = replace(trained, view=view, rectified=view.lens.camera if view.lens.is_ideal else trained.rectified)
    info = model.info.model_copy(update={"cameras": [camera], "post_process": model.post_process})
    lens = view.lens.camera
    metadata = MODEL.metadata(info) | {
        name: str(getattr(lens, name)) for name in ("width", "height", "fx", "fy", "cx", "cy")
    }

    noise = np.random.default_rng(0).integers(0, 256, (9, 16, 3), np.uint8)
    frame = cv2.resize(noise, size, interpolation=cv2.INTER_CUBIC)
    with atomic(path) as scratch:
        graph = FrameToDepth(model, route)
        write_graph(
            graph,
            torch.from_numpy(frame)[None],
            "depth_m" if info.is_metric else "relative_disparity",
            scratch,
        )
        _finish(scratch, metadata)
        exported = OnnxModel(scratch).depth_for(frame, CameraChoice())
        difference = float(np.nanmedian(np.abs(exported / model.depth_for(frame, choice) - 1)))
        if not difference < TOLERANCE:
            raise UserError(f"{path}: not written, because the graph differs from PyTorch by {difference:.2%}.")
    return difference


def _finish(path: Path, metadata: dict[str, str]) -> None:
    import onnx
    from onnxscript.rewriter import pattern, rewrite

    # Folding splits this operator in two, and OpenVINO cannot fuse the halves into the convolution before them.
    rejoin = pattern.RewriteRule(
        lambda op, x: op.Mul(x, op.HardSigmoid(x, alpha=float(np.float32(1 / 6)), beta=0.5)),
        lambda op, x: op.HardSwish(x),
    )
    graph = rewrite(onnx.load(path, format="protobuf"), [rejoin])
    for item in (graph.graph, *graph.graph.node, *graph.graph.value_info):
        del item.metadata_props[:]  # stack traces, with this machine's paths
    standard = [entry for entry in graph.opset_import if not entry.domain]
    del graph.opset_import[:]
    graph.opset_import.extend(standard)
    onnx.helper.set_model_props(graph, metadata)
    onnx.save(graph, path, format="protobuf")
