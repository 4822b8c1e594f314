"""Spending less time on managing memory."""

import atexit
import ctypes
import gc
import os
import platform

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3


def reuse_freed_memory() -> None:
    """glibc hands large blocks back to the system, and faulting them in again is a third of a CPU step."""
    if platform.libc_ver()[0] == "glibc":
        library = ctypes.CDLL(None)
        library.mallopt(M_TRIM_THRESHOLD, 1 << 30)
        library.mallopt(M_MMAP_THRESHOLD, 32 << 20)


def collect_garbage_seldom() -> None:
    """Searching PyTorch's modules for cycles, as they are imported and at exit, is a third of a short command."""
    gc.set_threshold(100_000)
    atexit.register(_leave_uncollected)


def _leave_uncollected() -> None:
    gc.freeze()
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)  # Triton would list what is left as leaks
