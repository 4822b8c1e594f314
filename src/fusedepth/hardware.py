"""Which device to compute on, and in what precision."""

import shutil
import sysconfig
from importlib.util import find_spec
from pathlib import Path

import torch

from fusedepth.errors import UserError


def pick_device(name: str | None = None) -> torch.device:
    """CUDA, Apple's MPS or the CPU, in that order, unless one is named."""
    present = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    usable = [kind for kind, found in present.items() if found]
    try:
        device = torch.device(name or usable[0])
    except RuntimeError:
        device = None
    if device is None or device.type not in usable or (device.index or 0) >= max(torch.cuda.device_count(), 1):
        raise UserError(f"Device '{name}' is not available here. Choose from: {', '.join(usable)}.")
    return device


def uses_bfloat16(device: torch.device, precision: str) -> bool:
    """With "auto", only where the hardware has the instructions: emulated bfloat16 is slower than float32."""
    if precision != "auto":
        return precision == "bfloat16"
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def can_compile(device: torch.device) -> bool:
    has_headers = Path(sysconfig.get_path("include"), "Python.h").exists()
    if not has_headers or not any(shutil.which(compiler) for compiler in ("g++", "clang++")):
        return False
    if device.type == "cuda":
        return find_spec("triton") is not None and torch.cuda.get_device_capability(device)[0] >= 7
    return device.type == "cpu"


def describe(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    return "Apple GPU" if device.type == "mps" else f"CPU, {torch.get_num_threads()} threads"
