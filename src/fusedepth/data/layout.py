"""Frames that hold both views."""

from typing import Literal

import numpy as np

Layout = Literal["side-by-side", "top-bottom"]


def split_frame(frame: np.ndarray, layout: Layout | None) -> tuple[np.ndarray, np.ndarray]:
    if layout == "top-bottom":
        half = frame.shape[0] // 2
        return frame[:half], frame[-half:]
    half = frame.shape[1] // 2
    return frame[:, :half], frame[:, -half:]
