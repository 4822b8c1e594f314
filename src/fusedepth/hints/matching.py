"""Dense stereo matching, to guide and judge training."""

import cv2
import numpy as np

from fusedepth.geometry.camera import Size

RIM = 0.015  # of the width


def _semi_global(left: np.ndarray, right: np.ndarray, lowest: int, count: int) -> np.ndarray:
    """(H, W) disparities in pixels, NaN where there is no match."""
    matcher = cv2.StereoSGBM_create(
        minDisparity=lowest,
        numDisparities=count,
        blockSize=3,
        P1=72,
        P2=400,
        preFilterCap=31,
        uniquenessRatio=8,
        speckleWindowSize=60,
        speckleRange=1,
        mode=cv2.STEREO_SGBM_MODE_SGBM_3WAY,
    )
    # OpenCV gives up on a margin as wide as the search, so the margin is made of padding.
    before, after = max(0, lowest + count), max(0, -lowest)
    padded = [cv2.copyMakeBorder(view, 0, 0, before, after, cv2.BORDER_REPLICATE) for view in (left, right)]
    sixteenths = matcher.compute(*padded)[:, before : before + left.shape[1]]
    return np.where(sixteenths >= 16 * lowest, sixteenths / np.float32(16), np.float32(np.nan))


def match_densely(views: np.ndarray, valid: np.ndarray, span: tuple[float, float]) -> np.ndarray:
    """Semi-global matching (Hirschmueller 2008) of a rectified (2, H, W) grey pair, checked left against right.

    Gives each view's disparity, NaN where unsure. It and the `span` searched are fractions of the width.
    """
    width = views.shape[2]
    if not valid.all():
        # The two rims, and the dark columns that many sensors have there, would match each other.
        margin = np.ones((1, 2 * round(RIM * width) + 1), np.uint8)
        valid = np.stack([cv2.erode(one.view(np.uint8), margin, borderValue=0) > 0 for one in valid])
        views = np.where(valid, views, np.random.default_rng(0).integers(0, 256, views.shape, np.uint8))
    lowest = int(np.floor(span[0] * width))
    count = 16 * int(np.ceil((span[1] * width - lowest + 1) / 16))
    left = _semi_global(views[0], views[1], lowest, count)
    right = _semi_global(cv2.flip(views[1], 1), cv2.flip(views[0], 1), lowest, count)[:, ::-1]
    found = np.where(valid, np.stack([left, right]), np.float32(np.nan))

    shift = np.nan_to_num(found) * np.array([-1, 1], np.float32)[:, None, None]
    columns = np.rint(np.arange(width, dtype=np.float32) + shift).astype(np.intp)
    partner = np.take_along_axis(found[::-1], columns.clip(0, width - 1), axis=2)
    agreed = (np.abs(found - partner) <= 1) & (columns >= 0) & (columns < width)
    # Blank areas only inherit their neighbours' disparity, which is how sky comes out near.
    textured = np.stack([~is_blank(view) for view in views])
    return np.where(agreed & textured, found / width, np.float32(np.nan))


def is_blank(view: np.ndarray) -> np.ndarray:
    """Where a grey image has no change along its rows to match by."""
    return cv2.blur(cv2.convertScaleAbs(cv2.Sobel(view, cv2.CV_16S, 1, 0)), (5, 5)) < 5


def nearest_resized(maps: np.ndarray, size: Size) -> np.ndarray:
    """(N, H, W) maps at another size, without blending across edges."""
    return np.stack([cv2.resize(one, size, interpolation=cv2.INTER_NEAREST_EXACT) for one in maps])
