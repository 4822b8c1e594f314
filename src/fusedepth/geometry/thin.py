"""Poles, trunks and the like, whose loss the mean errors hardly notice."""

import cv2
import numpy as np

MAX_DEPTH_M = 40.0
HALF_WINDOW = 0.015  # of the width
STANDS_OUT = 1.5  # times the background's inverse depth


def filled(values: np.ndarray, known: np.ndarray) -> np.ndarray:
    """(H, W) values with each gap taken from the nearest known pixel, of which there must be one."""
    _, nearest = cv2.distanceTransformWithLabels(
        (~known).view(np.uint8), cv2.DIST_L2, 5, labelType=cv2.DIST_LABEL_PIXEL
    )
    return values[known][nearest - 1]  # labels count the known pixels in reading order


def stands_out(inverse: np.ndarray) -> np.ndarray:
    """(H, W) inverse depth, 0 where unknown -> the known pixels that are well in front of their row's background."""
    known = inverse > 0
    if not known.any():
        return known
    window = np.ones((1, 2 * round(HALF_WINDOW * inverse.shape[1]) + 1), np.uint8)
    return inverse > STANDS_OUT * cv2.morphologyEx(filled(inverse, known), cv2.MORPH_OPEN, window)


def thin_pixels(truth_m: np.ndarray) -> np.ndarray:
    """The pixels of (H, W) depth, 0 where unknown, that `thin_found` counts."""
    return stands_out(1 / np.where(truth_m > 0, truth_m.astype(float), np.inf)) & (truth_m <= MAX_DEPTH_M)
