"""Points from depth, and coloured clouds of them as binary PLY."""

from dataclasses import replace
from functools import lru_cache
from typing import BinaryIO

import cv2
import numpy as np

from fusedepth.geometry.view import Lens

# Slant is the tangent of the angle from face-on. Past these, it is a blurred depth edge and no surface.
MAX_SLANT_ACROSS = 6.0
MAX_SLANT_DOWN = 20.0  # the ground is seen far more obliquely than walls are
STRIP_PIXELS = 1 << 20  # large photos are worked on a strip at a time
VERTEX = [("position", "<f4", 3), ("colour", "u1", 3)]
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
{more}end_header
"""


def _strips(lens: Lens) -> list[tuple[int, int]]:
    step, height = max(1, STRIP_PIXELS // lens.camera.width), lens.camera.height
    return [(top, min(top + step, height)) for top in range(0, height, step)]


@lru_cache(8)  # a video's frames share them
def _rays(lens: Lens, top: int, bottom: int) -> np.ndarray:
    strip = replace(lens, camera=lens.camera.cropped(0, top, (lens.camera.width, bottom - top)))
    return strip.pixel_rays().astype(np.float32)


def points_from_depth(depth_m: np.ndarray, lens: Lens) -> np.ndarray:
    """(H, W) z -> (H, W, 3) float32."""
    points = np.empty((*depth_m.shape, 3), np.float32)
    for top, bottom in _strips(lens):
        # Broadcasting over so short an axis takes six times as long.
        np.multiply(_rays(lens, top, bottom), cv2.merge([depth_m[top:bottom]] * 3), out=points[top:bottom])
    return points


def on_surface(depth_m: np.ndarray, focal_px: float) -> np.ndarray:
    """(H, W): False at depth edges, whose in-between depths would hang in the air as streaks."""
    down, across = (np.abs(gradient) * focal_px for gradient in np.gradient(np.log(depth_m)))
    edges = ~((down < MAX_SLANT_DOWN) & (across < MAX_SLANT_ACROSS))  # NaN counts as an edge
    return cv2.dilate(edges.astype(np.uint8), np.ones((3, 3), np.uint8)) == 0


def write_ply(
    file: BinaryIO,
    depth_m: np.ndarray,
    image: np.ndarray,
    lens: Lens,
    max_depth_m: float,
    uncertainty: np.ndarray | None = None,
) -> None:
    """Unsure points stay, since they may be obstacles."""
    more = {} if uncertainty is None else {"uncertainty": uncertainty}
    keep = depth_m <= max_depth_m
    for top, bottom in _strips(lens):
        start = max(top - 2, 0)  # an edge reaches two rows
        keep[top:bottom] &= on_surface(depth_m[start : bottom + 2], lens.camera.fx)[top - start : bottom - start]
    properties = "".join(f"property float {name}\n" for name in more)
    file.write(HEADER.format(count=np.count_nonzero(keep), more=properties).encode())
    for top, bottom in _strips(lens):
        kept = keep[top:bottom]
        vertices = np.empty(np.count_nonzero(kept), [*VERTEX, *((name, "<f4") for name in more)])
        vertices["position"] = _rays(lens, top, bottom)[kept] * depth_m[top:bottom][kept][:, None]
        vertices["colour"] = image[top:bottom][kept]
        for name, values in more.items():
            vertices[name] = values[top:bottom][kept]
        file.write(vertices.tobytes())
