"""Poles, trunks and the like, whose loss the mean errors hardly notice."""

import cv2
import numpy as np

MAX_DEPTH_M = 40.0
HALF_WINDOW = 0.015  # of the width
STANDS_OUT = 1.5  # times the background's inverse depth


def thin_pixels(truth_m: np.ndarray) -> np.ndarray:
    """(H, W) depth, 0 where unknown -> the known pixels that stand out in front of their row's background."""
    known = truth_m > 0
    if not known.any():
        return known
    _, nearest = cv2.distanceTransformWithLabels(
        (~known).view(np.uint8), cv2.DIST_L2, 5, labelType=cv2.DIST_LABEL_PIXEL
    )
    inverse = (1 / truth_m[known].astype(float))[nearest - 1]  # labels count the known pixels in reading order
    window = np.ones((1, 2 * round(HALF_WINDOW * truth_m.shape[1]) + 1), np.uint8)
    background = cv2.morphologyEx(inverse, cv2.MORPH_OPEN, window)
    return known & (truth_m <= MAX_DEPTH_M) & (inverse > STANDS_OUT * background)
