"""Classical stereo: sparse features to check a rig, and dense matching to guide and judge training."""

import cv2
import numpy as np

from fusedepth.data.images import eight_bit
from fusedepth.geometry.camera import Size
from fusedepth.geometry.view import resize

FEATURE_SIDE = 1280


def grey(image: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)


def match_features(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """(N, 2, 2): the left and right pixel of each SIFT match between two RGB frames of one size."""
    height, width = left.shape[:2]
    scale = min(1.0, FEATURE_SIDE / max(width, height))
    size = max(1, round(width * scale)), max(1, round(height * scale))
    sift = cv2.SIFT_create(1500, contrastThreshold=0.02)
    found = [
        sift.detectAndCompute(
            cv2.normalize(resize(grey(eight_bit(view, None)), size), None, 0, 255, cv2.NORM_MINMAX), None
        )
        for view in (left, right)
    ]
    (left_points, left_codes), (right_points, right_codes) = found
    if min(len(left_points), len(right_points)) < 2:
        return np.zeros((0, 2, 2))
    matches = [
        (left_points[best.queryIdx].pt, right_points[best.trainIdx].pt)
        for best, second in cv2.BFMatcher().knnMatch(left_codes, right_codes, k=2)
        if best.distance < 0.7 * second.distance
    ]
    return (np.reshape(matches, (-1, 2, 2)) + 0.5) * (width / size[0], height / size[1]) - 0.5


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
