"""Which device to compute on, and in what precision."""

import re
import shutil
import sysconfig
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from threading import Lock

import torch

from fusedepth.errors import UserError
from fusedepth.progress import warn

WHEELS = "https://pytorch.org/get-started/locally/"


def pick_device(name: str | None = None) -> torch.device:
    """A CUDA card that works, Apple's MPS or the CPU, in that order, unless one is named."""
    if str(name) == "cpu":
        return torch.device("cpu")  # without waking a driver
    present = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    usable = [kind for kind, found in present.items() if found]
    if not name:
        if fault := _cuda_fault(torch.device("cuda")):
            warn(f"{fault} Running on the CPU, which is much slower.")
        return torch.device("cpu" if fault else usable[0])
    try:
        device = torch.device(name)
    except RuntimeError:
        device = torch.device("meta")
    count = torch.cuda.device_count() if device.type == "cuda" else 1
    if device.type == "cuda" and (device.index or 0) < max(count, 1) and (fault := _cuda_fault(device)):
        raise UserError(f"{fault} Or pass --device cpu.")
    if device.type not in usable or (device.index or 0) >= count:
        raise UserError(f"Device '{name}' is not available here. Choose from: {', '.join(usable)}.")
    return device


def _cuda_fault(device: torch.device) -> str | None:
    """Why this machine's NVIDIA card cannot be used, with the fix. None if it can, or if there is none."""
    if torch.cuda.is_available():
        try:
            _try_kernel(device)
        except RuntimeError as error:
            if "no kernel image" not in str(error):
                return f"The GPU fails a first test ({str(error).splitlines()[0]}). Look at nvidia-smi."
            major, minor = torch.cuda.get_device_capability(device)
            return (
                f"PyTorch {torch.__version__} has no kernels for the {describe(device)} (sm_{major}{minor}). Install "
                f"a build for {'an older' if (major, minor) < (7, 5) else 'a newer'} CUDA from {WHEELS}."
            )
    elif torch.version.cuda:
        try:
            torch.cuda.init()  # `is_available` keeps the reason to itself
        except RuntimeError as error:
            if re.search("too old|Error 80[34]", str(error)):
                return (
                    f"The NVIDIA driver is too old for this PyTorch's CUDA {torch.version.cuda}. Update the driver and "
                    f"restart, or install a build for an older CUDA from {WHEELS}."
                )
    elif shutil.which("nvidia-smi"):
        return f"PyTorch {torch.__version__} was built without CUDA. For the GPU, install a CUDA build from {WHEELS}."
    return None


def _try_kernel(device: torch.device) -> None:
    """PyTorch calls a card available even if it has no kernels for it."""
    (torch.ones(1, device=device) + 1).item()


def memory_format(device: torch.device) -> torch.memory_format:
    """Channels-last is quicker, but on MPS it crashes batch norm and average pooling, or spoils their gradients."""
    return torch.contiguous_format if device.type == "mps" else torch.channels_last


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


_SHARING_THREADS = Lock()  # the count is the process's: two callers would each restore the other's


@contextmanager
def lanes(device: torch.device, most: int) -> Iterator[int]:
    """How many images to work on at once. Threads that share one image stall whenever decoding takes a core."""
    if device.type != "cpu" or not _SHARING_THREADS.acquire(blocking=False):
        yield 1
        return
    threads = torch.get_num_threads()
    count = min(threads, most)
    try:
        torch.set_num_threads(threads // count)
        yield count
    finally:
        torch.set_num_threads(threads)
        _SHARING_THREADS.release()
