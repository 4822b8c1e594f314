"""A small ray caster for textured boxes. The world's axes are x right, y down and z forward, in metres."""

from dataclasses import dataclass, field
from functools import cache, lru_cache
from itertools import product

import cv2
import numpy as np

from fusedepth.geometry.camera import Camera
from fusedepth.geometry.view import Lens

SAMPLES = 2  # a side, for each pixel
TILE = 256
FAR_M = 1e4
FACE_LIGHT = np.array([0.75, 1.0, 0.9], np.float32)  # by the axis that a face is normal to


@dataclass(frozen=True)
class Box:
    low: tuple[float, float, float]
    high: tuple[float, float, float]
    colour: tuple[float, ...]
    grain_m: float = 0.1
    """The size of the texture's finest detail."""
    windows_m: float = np.inf
    """The spacing of darker panes on its sides."""


@dataclass(frozen=True)
class Scene:
    boxes: list[Box]
    sky: tuple[float, ...]
    position: np.ndarray
    rotation: np.ndarray = field(default_factory=lambda: np.eye(3))
    """Turns the camera's rays into the world's."""


@cache
def _noise() -> np.ndarray:
    """Seamless noise with detail at every scale, so that it can be matched from any distance."""
    frequency = np.hypot(*np.meshgrid(np.fft.fftfreq(TILE), np.fft.fftfreq(TILE))) + 0.02
    noise = np.fft.ifft2(np.fft.fft2(np.random.default_rng(0).normal(size=(TILE, TILE))) / frequency).real
    return (noise / noise.std()).astype(np.float32)


@lru_cache(4)
def _rays(lens: Lens) -> np.ndarray:
    """(3, H, W)."""
    return np.ascontiguousarray(np.moveaxis(lens.pixel_rays(), 2, 0), np.float32)


def _window(box: Box, scene: Scene, origin: np.ndarray, camera: Camera) -> tuple[slice, slice] | None:
    """The rows and columns that the box can cover."""
    corners = (np.array(list(product(*zip(box.low, box.high)))) - origin) @ scene.rotation
    if corners[:, 2].max() <= 0:
        return None
    if corners[:, 2].min() < 0.05:
        return slice(None), slice(None)
    pixels = (corners @ camera.matrix.T)[:, :2] / corners[:, 2:]
    (left, top), (right, bottom) = np.clip([pixels.min(0), pixels.max(0) + 2], 0, camera.size).astype(int)
    return slice(top, bottom), slice(left, right)


def render(scene: Scene, seen_by: Camera | Lens, right_m: float = 0.0) -> tuple[np.ndarray, np.ndarray]:
    """(H, W, 3) RGB and (H, W) depth, NaN for sky, from `right_m` to the right of the scene's viewpoint."""
    lens = seen_by if isinstance(seen_by, Lens) else Lens(seen_by)
    camera = lens.camera
    fine = camera.resized((camera.width * SAMPLES, camera.height * SAMPLES))
    rays = np.tensordot(scene.rotation.astype(np.float32), _rays(lens.resized(fine.size)), 1) + np.float32(1e-9)
    inverse = 1 / rays
    origin = (scene.position + scene.rotation[:, 0] * right_m).astype(np.float32)

    depth = np.full(rays.shape[1:], FAR_M, np.float32)
    owner, axis = np.zeros(depth.shape, np.intp), np.zeros(depth.shape, np.intp)
    for number, box in enumerate(scene.boxes):
        if (window := _window(box, scene, origin, fine) if lens.is_ideal else np.s_[:, :]) is None:
            continue
        a, b = (
            (np.array(side, np.float32) - origin)[:, None, None] * inverse[:, *window] for side in (box.low, box.high)
        )
        entries = np.minimum(a, b)
        entry = entries.max(axis=0)
        hit = (entry > 0) & (entry <= np.maximum(a, b).min(axis=0)) & (entry < depth[window])
        np.copyto(depth[window], entry, where=hit)
        np.copyto(owner[window], number, where=hit)
        np.copyto(
            axis[window],
            (entries[1] == entry) + 2 * ((entries[2] == entry) & (entries[1] != entry)),
            where=hit,
        )

    x, y, z = origin[:, None, None] + rays * depth
    across, along = np.where(axis == 0, z, x), np.where(axis == 1, z, y)
    grain, panes = (
        np.array([getattr(box, name) for box in scene.boxes], np.float32)[owner] for name in ("grain_m", "windows_m")
    )
    at = [(coordinate / grain + 37 * owner.astype(np.float32)) % TILE for coordinate in (across, along)]
    texture = cv2.remap(_noise(), *at, cv2.INTER_LINEAR, borderMode=cv2.BORDER_WRAP)
    contrast = 0.15 / np.maximum(1, depth / (grain * fine.fx) / 2)  # detail finer than a pixel would only alias
    is_pane = (np.abs(across / panes % 1 - 0.5) < 0.22) & (np.abs(along / panes % 1 - 0.5) < 0.22) & (axis != 1)
    light = (1 + contrast * texture) * FACE_LIGHT[axis] * np.where(is_pane, np.float32(0.45), np.float32(1))
    image = np.array([box.colour for box in scene.boxes], np.float32)[owner] * light[..., None]
    image[depth == FAR_M] = scene.sky

    pixels = cv2.resize((255 * image.clip(0, 1)).astype(np.uint8), camera.size, interpolation=cv2.INTER_AREA)
    blocks = depth.reshape(camera.height, SAMPLES, camera.width, SAMPLES)
    near, far = blocks.min(axis=(1, 3)), blocks.max(axis=(1, 3))
    # A pixel that straddles an edge takes the nearer surface, not a depth between the two.
    centre = np.where(far < 1.5 * near, 1 / (1 / blocks).mean(axis=(1, 3)), near)
    return pixels, np.where(near < FAR_M, centre, np.float32(np.nan))
