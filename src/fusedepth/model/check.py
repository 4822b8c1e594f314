"""Checking a graph against the model that it was made from."""

import cv2
import numpy as np

from fusedepth.geometry.camera import Size


def _gaps(found: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """Relative differences. Infinite unless the same pixels are NaN."""
    known = ~np.isnan(expected)
    if not known.any() or not np.array_equal(known, ~np.isnan(found)):
        return np.array([np.inf])
    return np.abs(found[known] / expected[known] - 1)


def relative_gap(found: np.ndarray, expected: np.ndarray) -> float:
    """The relative difference that 99% of the pixels stay within."""
    return float(np.quantile(_gaps(found, expected), 0.99, method="higher"))


def mean_gap(found: np.ndarray, expected: np.ndarray) -> float:
    return float(_gaps(found, expected).mean())


def street_picture(size: Size) -> np.ndarray:
    """Sky, ground in perspective and things standing on it, to which trained weights give near, far and edges."""
    random, width, height = np.random.default_rng(0), 640, 360
    horizon = height // 2
    picture = np.linspace((110, 150, 220), (215, 225, 240), height)[:, None].repeat(width, 1).astype(np.uint8)
    below, columns = np.indices((height - horizon, width)) + 1
    tiles = random.integers(60, 140, (64, 64, 1))
    picture[horizon:] = tiles[4000 // below % 64, 10 * (columns - width // 2) // below % 64]
    for drop in np.geomspace(8, 120, 14).astype(int):  # rows from the horizon to its foot: far things first
        left, tall = random.integers(width), int(drop * random.uniform(0.8, 2.5))
        face = picture[max(horizon + drop - tall, 0) : horizon + drop, left : left + drop]
        bricks = (random.integers(30, 200, 3) + random.integers(0, 55, (8, 6, 1))).astype(np.uint8)
        face[:] = cv2.resize(bricks, face.shape[1::-1], interpolation=cv2.INTER_NEAREST)
    return cv2.resize(picture, size, interpolation=cv2.INTER_AREA)
