"""Choosing, from the footage and the machine, what the user left open."""

import math

import numpy as np
import torch

from fusedepth.dataset.features import ViewEncoder, crop_columns
from fusedepth.dataset.framing import network_size
from fusedepth.dataset.pixels import Part
from fusedepth.errors import UserError
from fusedepth.geometry.camera import Size, same_aspect
from fusedepth.hardware import can_compile
from fusedepth.model.info import ModelInfo
from fusedepth.network.depth_network import DepthNetwork
from fusedepth.network.vit import ViT
from fusedepth.progress import warn
from fusedepth.training.config import Config
from fusedepth.training.material import ENCODING_TIME, Material
from fusedepth.training.team import Team

GPU_PIXELS, CPU_PIXELS = 640 * 192, 320 * 96
GPU_BATCH, CPU_BATCH = 16, 4
GPU_CROPS, CPU_CROPS = 32, 8
ENOUGH_VIEWS = 700  # with fewer, more views are worth more than more tokens
MAX_ENLARGING = 2.5  # times a frame's pixels
GPU_FROZEN_BLOCKS, CPU_FROZEN_BLOCKS = 6, 9
VIT_RATE, CONVOLUTION_RATE = 0.03, 0.5
TRAINING_BYTES_PER_PIXEL = 2500  # a generous bound for activations and their gradients
COMPILE_FROM_IMAGES, COMPILE_FROM_MINUTES = 600_000, 15  # compiling takes minutes, and a CUDA graph needs none


class Plan(Config):
    """The settings that a run follows, with nothing left open. Its length is in steps or in minutes."""

    size: Size
    max_disparity: float
    start_disparity: float
    batch_size: int
    encoder_rate: float
    frozen_blocks: int
    compile: bool


def choose_size(
    config: Config, frame: Size, parent: ModelInfo | None, device: torch.device, encoder: ViewEncoder | None
) -> Size:
    """A fine-tuned model keeps its parent's size, and so its speed."""
    multiple = encoder.encoder.patch_px if encoder else 16
    if config.size:
        return config.size
    if parent:
        size = parent.cameras[0].view.camera.size
        return size if same_aspect(size, frame) else network_size(frame, math.prod(size), multiple)
    if not encoder:
        return network_size(frame, min(CPU_PIXELS if device.type == "cpu" else GPU_PIXELS, math.prod(frame)), multiple)

    # A few fixed steps, so that a machine which is a little busier still finds its footage cached.
    tokens = config.tokens * np.array([1, 0.75, 0.55, 0.4, 0.3])
    if config.minutes:
        in_time = encoder.views_per_s(tokens) * 60 * config.minutes * ENCODING_TIME
        tokens = tokens[min(np.sum(in_time < ENOUGH_VIEWS), len(tokens) - 1) :]
    pixels = min(max(tokens[0], config.network.min_tokens) * multiple**2, MAX_ENLARGING * math.prod(frame))
    return network_size(frame, pixels, multiple)


def make_plan(config: Config, network: DepthNetwork, material: Material, team: Team) -> Plan:
    parts, on_cpu = material.parts, team.device.type == "cpu"
    size = parts[0].scene.rig.left.size
    batch_size = config.batch_size or _batch_size(config, size, team.device)
    steps = (
        None
        if config.minutes
        else config.steps or math.ceil(_samples(config, material, on_cpu) / batch_size / team.size)
    )
    if batch_size == 1 and max(size) <= 32:
        raise UserError("One picture of 32x32 is too little to normalise a batch by. Raise --size or --batch-size.")
    is_long = (config.minutes or 0) >= COMPILE_FROM_MINUTES or (
        (steps or 0) * batch_size * math.prod(size) >= COMPILE_FROM_IMAGES * GPU_PIXELS
    )
    unless_stated = {
        "encoder_rate": VIT_RATE if isinstance(network.encoder, ViT) else CONVOLUTION_RATE,
        "frozen_blocks": CPU_FROZEN_BLOCKS if on_cpu else GPU_FROZEN_BLOCKS,
        "compile": is_long and team.device.type == "cuda" and can_compile(team.device),
    }
    settled = {"network": network.config, "size": size, "batch_size": batch_size, "steps": steps, "epochs": None}
    return Plan.model_validate(
        unless_stated | config.model_dump(exclude_none=True) | settled | _disparities(config, parts)
    )


def _batch_size(config: Config, size: Size, device: torch.device) -> int:
    if config.network.frozen:
        return CPU_CROPS if device.type == "cpu" else GPU_CROPS
    if device.type != "cuda":
        return CPU_BATCH if device.type == "cpu" else GPU_BATCH
    free_bytes = 0.8 * torch.cuda.mem_get_info(device)[0] - 1e9
    return max(1, min(GPU_BATCH, int(free_bytes / (math.prod(size) * TRAINING_BYTES_PER_PIXEL))))


def _samples(config: Config, material: Material, on_cpu: bool) -> float:
    pairs = len(material.training.pairs)
    if material.views is not None:
        cropped, whole = crop_columns(material.views)
        usual = np.clip((25 if on_cpu else 60) * len(material.views), 8000, 10**5 if on_cpu else 10**6)
        return config.epochs * pairs * whole / cropped if config.epochs else float(usual)
    if config.epochs:
        return config.epochs * pairs
    return min(max(20 * pairs, 4000), 60_000) if on_cpu else min(max(150 * pairs, 30_000), 10**6)


def _disparities(config: Config, parts: list[Part]) -> dict[str, float]:
    """As fractions of the network's width, for the first rig's baseline."""
    footage, rig = parts[0].footage, parts[0].scene.rig
    nearest = max(part.scene.max_parallax * rig.baseline_m / part.scene.rig.baseline_m for part in parts)
    max_disparity = config.max_disparity or round(1.5 * nearest * config.augment.max_zoom, 4)
    typical, near = (
        footage.parallax(at) * rig.left.relative_focal / footage.rig.left.relative_focal for at in (0.6, 0.98)
    )
    start = min(config.start_disparity or round(typical, 5), max_disparity / 2)
    if max_disparity < near or not typical / 2 <= (config.start_disparity or typical) <= 2 * typical:
        warn(
            f"This footage's disparity is typically {typical:.3f} of the width and reaches {near:.3f}, but "
            f"start_disparity is {start:g} and max_disparity {max_disparity:g}. Change or remove them in --config."
        )
    return {"max_disparity": max_disparity, "start_disparity": start}
