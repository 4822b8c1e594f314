"""Export: one ONNX file that takes a camera's frame and gives metres."""

import json
import logging
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fusedepth.errors import UserError
from fusedepth.exporting.check import relative_gap, street_picture
from fusedepth.files import atomic
from fusedepth.geometry.camera import Size
from fusedepth.geometry.view import Lens, shrink_factor
from fusedepth.model.info import MODEL
from fusedepth.model.onnx_model import ALLOW, OnnxModel, checksum_entry
from fusedepth.model.post_process import regions_for
from fusedepth.model.routes import CameraChoice, Route
from fusedepth.model.torch_model import TorchModel
from fusedepth.network.layers import bilinear

TOLERANCE = 1e-3
OPSET = 18


def _grid(pixels: np.ndarray, size: Size) -> Tensor:
    return torch.from_numpy((pixels + 0.5) * 2 / size - 1).float()[None]


class FrameToDepth(nn.Module):
    """`View.resample`, the network and `View.depth_m_from_q` as one graph."""

    allow_unfamiliar: Tensor

    def __init__(self, model: TorchModel, route: Route) -> None:
        super().__init__()
        view = route.view
        self.module, self.view, self.is_metric = model.module, view, model.info.is_metric
        self.extent, self.regions = torch.tensor([route.extent]), regions_for(route).clone()
        self.register_buffer(ALLOW, torch.tensor([model.allow_unfamiliar]))
        self.is_resize = view.is_resize
        self.names = ["depth_m" if self.is_metric else "relative_disparity", *model.module.names[1:]]
        self.names += ["familiar"] * (model.module.network.familiarity is not None)
        if not view.is_resize:
            pixels, z_ratio = view.way_back
            self.inward, self.outward = (
                _grid(view.source_pixels, view.shrunk_size),
                _grid(pixels, view.camera.size),
            )
            self.z_ratio = torch.from_numpy(np.nan_to_num(z_ratio, nan=1))
        # Runtimes differ in how far resampling spreads a NaN, so the unseen pixels are worked out here.
        unseen = np.isnan(view.depth_m_from_q(np.ones(view.camera.size[::-1], np.float32) + route.blank))
        self.unseen = torch.from_numpy(unseen) if unseen.any() else None

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        """(1, H, W, 3) uint8 RGB -> those of (1, H, W) metres and uncertainty, and (1,) familiar, in `names`."""
        width, height = self.view.shrunk_size
        factor = shrink_factor(self.view.lens.camera.size, (width, height))
        pixels = bilinear(image.float().permute(0, 3, 1, 2), (height * factor, width * factor))
        pixels = F.avg_pool2d(pixels, factor) if factor > 1 else pixels
        if not self.is_resize:
            pixels = F.grid_sample(pixels, self.inward, padding_mode="border", align_corners=False)
        maps, is_familiar = self.module(pixels.permute(0, 2, 3, 1), self.extent, self.regions)
        if not self.is_resize:
            maps = F.grid_sample(maps, self.outward, padding_mode="border", align_corners=False)
        q, *others = maps.split(1, dim=1)
        q = q if self.is_resize else q / self.z_ratio
        q, *others = (bilinear(one, image.shape[1:3])[:, 0] for one in (q, *others))
        focal = self.view.camera.relative_focal
        results = [focal / q if self.is_metric else q / focal, *others]
        if self.unseen is not None:
            results = [torch.where(self.unseen, torch.nan, one) for one in results]
        if "familiar" not in self.names:
            return tuple(results)
        withheld = torch.where(is_familiar | self.allow_unfamiliar, 0.0, torch.nan)
        return *(one + withheld for one in results), is_familiar


@contextmanager
def _quiet_exporter() -> Iterator[None]:
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logger.setLevel(level)


def write_graph(module: FrameToDepth, example: Tensor, path: Path) -> None:
    """Constants are folded here, since not every runtime can: coordinates, and a ViT's resized positions."""
    import onnxruntime

    with _quiet_exporter(), tempfile.TemporaryDirectory() as folder:
        unfolded = str(Path(folder) / "unfolded.onnx")
        torch.onnx.export(
            module.eval(), (example,), unfolded, input_names=["image"], output_names=module.names,
            opset_version=OPSET, external_data=False, optimize=False, verbose=False,
        )  # fmt: skip
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = (
            onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
        )  # standard operators only
        options.optimized_model_filepath, options.log_severity_level = str(Path(folder) / "folded.onnx"), 3
        onnxruntime.InferenceSession(unfolded, options, ["CPUExecutionProvider"])
        path.write_bytes(Path(options.optimized_model_filepath).read_bytes())


def export_graph(model: TorchModel, path: Path, size: Size, choice: CameraChoice) -> float:
    """`model` is float32, on the CPU. Returns the graph's `relative_gap` from it."""
    route = model.route(size, choice)
    trained, lens = route.trained, route.view.lens
    if route.is_joined:
        raise UserError(f"--size {size[0]}x{size[1]} holds both views. Give the size of the left one.")
    camera = replace(trained, view=route.view, rectified=lens.camera if lens.is_ideal else trained.rectified)
    if choice.camera or choice.focal_px:
        camera = replace(camera, exif_lenses=None)  # those of the training frames say nothing of this camera
    info = model.info.model_copy(update={"cameras": [camera], "post_process": model.post_process})

    frame = street_picture(size)
    with atomic(path) as scratch:
        write_graph(FrameToDepth(model, route), torch.from_numpy(frame)[None], scratch)
        _finish(scratch, MODEL.metadata(info) | _lens_metadata(lens) | {ALLOW: json.dumps(model.allow_unfamiliar)})
        exported = OnnxModel(scratch, device="cpu").depth_for(frame, CameraChoice())
        difference = relative_gap(exported, model.depth_for(frame, choice))
        if not difference < TOLERANCE:
            how = f"by {difference:.2%}" if np.isfinite(difference) else "in which pixels have a depth"
            raise UserError(f"{path}: not written, because the graph differs from PyTorch {how}.")
    return difference


def _lens_metadata(lens: Lens) -> dict[str, str]:
    """For programs without fusedepth, in the names of ROS's CameraInfo."""
    count = 4 if lens.fisheye else next(count for count in (5, 8, 12, 14) if not lens.coefficients[count:].any())
    return {name: str(getattr(lens, name)) for name in ("width", "height", "fx", "fy", "cx", "cy")} | {
        "distortion_model": {4: "equidistant", 5: "plumb_bob"}.get(count, "rational_polynomial"),
        "distortion": json.dumps(lens.coefficients[:count].tolist()),
    }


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
    content = graph.SerializeToString()
    path.write_bytes(content + checksum_entry(content))
