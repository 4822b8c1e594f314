"""Choosing, from the footage and the machine, what the user left open."""

import math
from typing import Any

import torch

from fusedepth.geometry.camera import Rig, Size, same_aspect
from fusedepth.hardware import can_compile
from fusedepth.inspection.footage import Footage
from fusedepth.model.info import ModelInfo
from fusedepth.network.depth_network import DepthNetwork
from fusedepth.network.encoders import ViTEncoder
from fusedepth.parallel import CORES
from fusedepth.progress import warn
from fusedepth.training.config import Config

GPU_PIXELS, CPU_PIXELS = 640 * 192, 320 * 96
GPU_BATCH, CPU_BATCH = 16, 4
GPU_FROZEN_BLOCKS, CPU_FROZEN_BLOCKS = 6, 9
VIT_RATE, CONVOLUTION_RATE = 0.03, 0.5
TRAINING_BYTES_PER_PIXEL = 2500  # a generous bound for activations and their gradients
COMPILE_FROM_IMAGES, COMPILE_FROM_MINUTES = 600_000, 15  # compiling takes minutes, and a CUDA graph needs none
PAIRS_PER_CORE_MINUTE = 100  # what a timed run can take in while leaving most of its time for training


def network_size(footage: Size, pixels: int) -> Size:
    """About `pixels` in the footage's shape, in multiples of 16, and no larger than the footage."""
    scale = min(1.0, math.sqrt(pixels / (footage[0] * footage[1])))
    short = max(32, 16 * round(min(footage) * scale / 16))
    long = max(32, 16 * round(short * max(footage) / min(footage) / 16))
    return (long, short) if footage[0] >= footage[1] else (short, long)


def network_rigs(footage: list[Footage], size: Size) -> list[Rig]:
    """The first rig fills the network's frame. One of another shape is fitted inside it, never squashed."""
    first = footage[0].rig.left
    rigs = []
    for one in footage:
        camera = one.rig.left
        if same_aspect(camera.size, first.size):
            rigs.append(one.rig.resized(size))
            continue
        shares = camera.width / first.width, camera.height / first.height
        width, height = (max(1, round(side * share / max(shares))) for side, share in zip(size, shares))
        rigs.append(one.rig.resized((width, height)).cropped((width - size[0]) // 2, (height - size[1]) // 2, size))
    return rigs


def max_pairs(config: Config) -> int | None:
    return None if config.minutes is None else max(1000, int(config.minutes * CORES * PAIRS_PER_CORE_MINUTE))


def fit_to_network(config: Config, network: DepthNetwork, parent: ModelInfo | None, frame: Size) -> Config:
    """A fine-tuned model keeps its parent's network and size, and so its speed."""
    changes: dict[str, Any] = {}
    if config.encoder_rate is None:
        changes["encoder_rate"] = VIT_RATE if isinstance(network.encoder, ViTEncoder) else CONVOLUTION_RATE
    if parent:
        size = parent.cameras[0].view.camera.size
        changes["size"] = config.size or (size if same_aspect(size, frame) else network_size(frame, math.prod(size)))
        changes["network"] = parent.network.model_dump()
    return config.changed(changes)


def fit_to_footage(config: Config, footage: list[Footage], device: torch.device) -> Config:
    on_cpu = device.type == "cpu"
    size = config.size or network_size(footage[0].rig.left.size, CPU_PIXELS if on_cpu else GPU_PIXELS)
    # Disparities are stated for the first rig's baseline.
    ratios = [footage[0].rig.baseline_m / one.rig.baseline_m for one in footage]
    nearest = max(one.max_parallax * ratio for one, ratio in zip(footage, ratios))
    max_disparity = config.max_disparity or round(1.5 * nearest * config.augment.max_zoom, 4)
    typical, near = footage[0].parallax(0.6), footage[0].parallax(0.98)
    start = min(config.start_disparity or round(typical, 5), max_disparity / 2)
    if max_disparity < near or not typical / 2 <= (config.start_disparity or typical) <= 2 * typical:
        warn(
            f"This footage's disparity is typically {typical:.3f} of the width and reaches {near:.3f}, but "
            f"start_disparity is {start:g} and max_disparity {max_disparity:g}. Change or remove them in --config."
        )

    batch = CPU_BATCH if on_cpu else GPU_BATCH
    if device.type == "cuda":
        free_bytes = 0.8 * torch.cuda.mem_get_info(device)[0] - 1e9
        batch = max(1, min(batch, int(free_bytes / (size[0] * size[1] * TRAINING_BYTES_PER_PIXEL))))
    changes = {"size": size, "max_disparity": max_disparity, "start_disparity": start}
    if config.frozen_blocks is None:
        changes["frozen_blocks"] = CPU_FROZEN_BLOCKS if on_cpu else GPU_FROZEN_BLOCKS
    return config.changed(changes | {"batch_size": config.batch_size or batch})


def fit_length(config: Config, pairs: int, device: torch.device, processes: int) -> Config:
    """Settle the run's length, as steps or minutes, and whether compiling will repay its time."""
    assert config.batch_size and config.size
    per_step = config.batch_size * processes
    changes: dict[str, Any] = {}
    if config.minutes is not None:
        is_long = config.minutes >= COMPILE_FROM_MINUTES
    else:
        usual = min(max(20 * pairs, 4000), 60_000) if device.type == "cpu" else min(max(150 * pairs, 30_000), 10**6)
        changes["steps"] = config.steps or math.ceil((config.epochs * pairs if config.epochs else usual) / per_step)
        is_long = changes["steps"] * config.batch_size * math.prod(config.size) >= COMPILE_FROM_IMAGES * GPU_PIXELS
    if config.compile is None:
        changes["compile"] = is_long and device.type == "cuda" and can_compile(device)
    return config.changed(changes)
