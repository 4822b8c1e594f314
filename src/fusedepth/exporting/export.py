"""Export: one ONNX file that takes a camera's frame and gives metres."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
import torch

from fusedepth.errors import UserError
from fusedepth.exporting.frame_to_depth import FrameToDepth, needs_grid
from fusedepth.exporting.graph import graph_of
from fusedepth.exporting.quantising import quantise
from fusedepth.exporting.samples import MAX_FRAMES, sample_frames
from fusedepth.files import atomic
from fusedepth.geometry.camera import Size
from fusedepth.geometry.view import Lens
from fusedepth.media.images import grey
from fusedepth.model.camera_info import ros_distortion
from fusedepth.model.check import mean_gap, relative_gap, street_picture
from fusedepth.model.info import MODEL, ModelInfo
from fusedepth.model.onnx_model import ALLOW, OnnxModel, checksum_entry
from fusedepth.model.routes import CameraChoice, Route
from fusedepth.model.torch_model import TorchModel
from fusedepth.progress import track

TOLERANCE = 1e-3
INT8_TOLERANCE = 0.05
MIN_INT8_FRAMES = 4
CHECKED_EVERY = 4  # of the frames for int8, these are kept out of calibrating


class Differences(NamedTuple):
    """The float32 graph's `relative_gap` from PyTorch, and the int8 graph's `mean_gap` from that one."""

    float32: float
    int8: float | None


def export_graph(
    model: TorchModel, path: Path, size: Size, choice: CameraChoice, is_grey: bool, int8: Sequence[Path]
) -> Differences:
    """`model` is float32, on the CPU. `int8` has the frames to quantise by, if any."""
    route = model.route(size, choice)
    if route.is_joined:
        raise UserError(f"--size {size[0]}x{size[1]} holds both views. Give the size of the left one.")
    if choice.rectified and needs_grid(route.view):
        raise UserError("This camera's frames would still have to be turned. With --rectified, give only --size.")
    metadata = MODEL.metadata(_info_for(model, route, choice)) | _lens_metadata(route.view.lens)
    metadata |= {ALLOW: json.dumps(model.allow_unfamiliar)}

    def taken(frame: np.ndarray) -> np.ndarray:
        return grey(frame)[..., None] if is_grey else frame

    frames = list(map(taken, sample_frames(int8, route.trained, size))) if int8 else []
    frames = _familiar(model, frames, choice, int8) if int8 else []
    example, module = taken(street_picture(size)), FrameToDepth(model, route)
    graph = graph_of(module, torch.from_numpy(example)[None], module.names)
    with atomic(path) as scratch:
        exported = _written(scratch, graph, metadata)
        difference = relative_gap(exported.depth_for(example, CameraChoice()), model.depth_for(example, choice))
        if not difference < TOLERANCE:
            how = f"by {difference:.2%}" if np.isfinite(difference) else "in which pixels have a depth"
            raise UserError(f"{path}: not written, because the graph differs from PyTorch {how}.")
        if not int8:
            return Differences(difference, None)
        rest = [frame[None] for index, frame in enumerate(frames) if index % CHECKED_EVERY != 1]
        quantise(graph, track(rest, "Calibrating", len(rest)))
        checked = frames[1::CHECKED_EVERY]
        return Differences(difference, _int8_gap(_written(scratch, graph, metadata), exported, checked, path))


def _info_for(model: TorchModel, route: Route, choice: CameraChoice) -> ModelInfo:
    trained, lens = route.trained, route.view.lens
    camera = replace(trained, view=route.view, rectified=lens.camera if lens.is_ideal else trained.rectified)
    if choice.camera or choice.focal_px:
        camera = replace(camera, exif_lenses=None)  # those of the training frames say nothing of this camera
    if choice.rectified and needs_grid(trained.view):
        camera = replace(camera, layout=None)  # frames that hold both views are raw ones
    return model.info.model_copy(update={"cameras": [camera], "post_process": model.post_process})


def _familiar(
    model: TorchModel, frames: list[np.ndarray], choice: CameraChoice, sources: Sequence[Path]
) -> list[np.ndarray]:
    """Without blank frames, depth maps and the like, which would set the wrong ranges."""
    looked_at = track(frames, "Reading frames", len(frames))
    kept = [one for one in looked_at if model.allow_unfamiliar or model.estimate_for(one, choice).is_familiar]
    if len(kept) < MIN_INT8_FRAMES:
        found = f"{len(kept)}" + f" of {len(frames)} like the training footage" * (len(kept) < len(frames))
        raise UserError(
            f"{', '.join(map(str, sources))}: --int8 needs at least {MIN_INT8_FRAMES} frames, and found {found}. "
            f"Give about {MAX_FRAMES} from where the model will run."
        )
    return kept


def _int8_gap(quantised: OnnxModel, plain: OnnxModel, frames: list[np.ndarray], path: Path) -> float:
    gaps, lost = [], 0
    for frame in track(frames, "Checking", len(frames)):
        found, expected = (one.estimate_for(frame, CameraChoice(), allow_unfamiliar=True) for one in (quantised, plain))
        gaps.append(mean_gap(found.distance, expected.distance))
        lost += expected.is_familiar and not found.is_familiar
    fault = f"moves the depth by {np.mean(gaps):.1%} on average" * (not np.mean(gaps) < INT8_TOLERANCE)
    if fault := fault or f"makes {lost} of {len(frames)} frames unfamiliar" * (lost > len(frames) / 4):
        raise UserError(f"{path}: not written, because int8 {fault}. Give more varied frames, or leave out --int8.")
    return float(np.mean(gaps))


def _lens_metadata(lens: Lens) -> dict[str, str]:
    """For programs without fusedepth, in the names of ROS's CameraInfo."""
    model, coefficients = ros_distortion(lens)
    camera = {name: str(getattr(lens, name)) for name in ("width", "height", "fx", "fy", "cx", "cy")}
    return camera | {"distortion_model": model, "distortion": json.dumps(coefficients.tolist())}


def _written(path: Path, graph: onnx.ModelProto, metadata: dict[str, str]) -> OnnxModel:
    onnx.helper.set_model_props(graph, metadata)
    content = graph.SerializeToString()
    path.write_bytes(content + checksum_entry(content))
    return OnnxModel(path, device="cpu")
