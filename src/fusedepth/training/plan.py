"""Choosing, from the footage and the machine, what the user left open."""

import math

import torch

from fusedepth.dataset.framing import network_size
from fusedepth.dataset.pixels import Part
from fusedepth.geometry.camera import Size, same_aspect
from fusedepth.hardware import can_compile
from fusedepth.model.info import ModelInfo
from fusedepth.network.depth_network import DepthNetwork
from fusedepth.network.encoders import ViTEncoder
from fusedepth.progress import warn
from fusedepth.training.config import Config
from fusedepth.training.team import Team

GPU_PIXELS, CPU_PIXELS = 640 * 192, 320 * 96
GPU_BATCH, CPU_BATCH = 16, 4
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


def choose_size(config: Config, frame: Size, parent: ModelInfo | None, device: torch.device) -> Size:
    """A fine-tuned model keeps its parent's size, and so its speed."""
    if config.size:
        return config.size
    if parent:
        size = parent.cameras[0].view.camera.size
        return size if same_aspect(size, frame) else network_size(frame, math.prod(size), 16)
    return network_size(frame, min(CPU_PIXELS if device.type == "cpu" else GPU_PIXELS, math.prod(frame)), 16)


def make_plan(config: Config, network: DepthNetwork, parts: list[Part], pairs: int, team: Team) -> Plan:
    size, on_cpu = parts[0].scene.rig.left.size, team.device.type == "cpu"
    batch_size = config.batch_size or _batch_size(size, team.device)
    steps = (
        None if config.minutes else config.steps or math.ceil(_images(config, pairs, on_cpu) / batch_size / team.size)
    )
    is_long = (config.minutes or 0) >= COMPILE_FROM_MINUTES or (
        (steps or 0) * batch_size * math.prod(size) >= COMPILE_FROM_IMAGES * GPU_PIXELS
    )
    unless_stated = {
        "encoder_rate": VIT_RATE if isinstance(network.encoder, ViTEncoder) else CONVOLUTION_RATE,
        "frozen_blocks": CPU_FROZEN_BLOCKS if on_cpu else GPU_FROZEN_BLOCKS,
        "compile": is_long and team.device.type == "cuda" and can_compile(team.device),
    }
    settled = {"network": network.config, "size": size, "batch_size": batch_size, "steps": steps, "epochs": None}
    return Plan.model_validate(
        unless_stated | config.model_dump(exclude_none=True) | settled | _disparities(config, parts)
    )


def _batch_size(size: Size, device: torch.device) -> int:
    if device.type != "cuda":
        return CPU_BATCH if device.type == "cpu" else GPU_BATCH
    free_bytes = 0.8 * torch.cuda.mem_get_info(device)[0] - 1e9
    return max(1, min(GPU_BATCH, int(free_bytes / (math.prod(size) * TRAINING_BYTES_PER_PIXEL))))


def _images(config: Config, pairs: int, on_cpu: bool) -> float:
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
