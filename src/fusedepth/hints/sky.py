"""Finding the sky. Nothing in it can be matched, so a network left to itself gives it the depth of the roofs."""

import cv2
import numpy as np

MIN_AREA = 0.003  # of the image
HORIZON_RATIO = 0.25  # the sky's rim reaches at least four times as far as the bulk of the scene


def find_sky(image: np.ndarray, parallax: np.ndarray) -> np.ndarray:
    """(H, W) mask, from an RGB image and its matches (0 where there are none).

    Sky is smooth, bright, not warm in colour, and joined to the top edge. So is a ceiling or a white wall;
    what tells them apart is that the sky's rim comes down to things far away.
    """
    red, blue = image[..., 0].astype(int), image[..., 2].astype(int)
    roughness = cv2.morphologyEx(image, cv2.MORPH_GRADIENT, np.ones((2, 2), np.uint8)).max(axis=2)
    candidates = (roughness < 12) & (blue >= max(170, np.quantile(blue, 0.7))) & (blue >= red - 4)
    _, labels, boxes, _ = cv2.connectedComponentsWithStats(candidates.astype(np.uint8), connectivity=4)
    matched = parallax > 0
    pieces = [
        labels == label
        for label, box in enumerate(boxes)
        if label and box[cv2.CC_STAT_TOP] == 0 and box[cv2.CC_STAT_AREA] > MIN_AREA * labels.size
    ]
    pieces = [piece for piece in pieces if matched[piece].mean() < 0.5]
    if not pieces or not matched.any():
        return np.zeros(labels.shape, bool)
    sky = np.any(pieces, axis=0)
    rim = (cv2.dilate(sky.astype(np.uint8), np.ones((7, 7), np.uint8)) > 0) & matched
    is_open = rim.sum() >= 20 and np.quantile(parallax[rim], 0.1) < HORIZON_RATIO * np.median(parallax[matched])
    return sky & is_open
