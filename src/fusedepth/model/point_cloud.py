"""Coloured point clouds, as binary PLY."""

from functools import lru_cache

import cv2
import numpy as np

from fusedepth.geometry.view import Lens

# Slant is the tangent of the angle from face-on. Past these, it is a blurred depth edge and no surface.
MAX_SLANT_ACROSS = 6.0
MAX_SLANT_DOWN = 20.0  # the ground is seen far more obliquely than walls are
HEADER = """ply
format binary_little_endian 1.0
comment metres, in the camera's frame: x right, y down, z forward
element vertex {count}
property float x
property float y
property float z
property uchar red
property uchar green
property uchar blue
end_header
"""

_rays = lru_cache(2)(lambda lens: lens.pixel_rays().astype(np.float32))


def on_surface(depth_m: np.ndarray, focal_px: float) -> np.ndarray:
    """(H, W): False at depth edges, whose in-between depths would hang in the air as streaks."""
    down, across = (np.abs(gradient) * focal_px for gradient in np.gradient(np.log(depth_m)))
    edges = ~((down < MAX_SLANT_DOWN) & (across < MAX_SLANT_ACROSS))  # NaN counts as an edge
    return cv2.dilate(edges.astype(np.uint8), np.ones((3, 3), np.uint8)) == 0


def ply_bytes(depth_m: np.ndarray, image: np.ndarray, lens: Lens, max_depth_m: float) -> bytes:
    keep = on_surface(depth_m, lens.camera.fx) & (depth_m <= max_depth_m)
    vertices = np.empty(np.count_nonzero(keep), [("position", "<f4", 3), ("colour", "u1", 3)])
    vertices["position"] = _rays(lens)[keep] * depth_m[keep][:, None]
    vertices["colour"] = image[keep]
    return HEADER.format(count=len(vertices)).encode() + vertices.tobytes()
