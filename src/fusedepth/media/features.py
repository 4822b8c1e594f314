"""Matching features between two frames."""

import cv2
import numpy as np

from fusedepth.geometry.view import resize
from fusedepth.media.images import eight_bit, grey

FEATURE_SIDE = 1280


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
