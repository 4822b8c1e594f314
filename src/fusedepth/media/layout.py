"""Frames that hold both views."""

from typing import Literal

import numpy as np

from fusedepth.geometry.camera import Size

Layout = Literal["side-by-side", "top-bottom"]


def split_frame(frame: np.ndarray, layout: Layout | None) -> tuple[np.ndarray, np.ndarray]:
    if layout == "top-bottom":
        half = frame.shape[0] // 2
        return frame[:half], frame[-half:]
    half = frame.shape[1] // 2
    return frame[:, :half], frame[:, -half:]


def view_sizes(joined: Size) -> dict[Layout, Size]:
    return {"side-by-side": (joined[0] // 2, joined[1]), "top-bottom": (joined[0], joined[1] // 2)}
