"""How much two pictures look like the two views of a stereo pair."""

import cv2
import numpy as np

from fusedepth.geometry.view import resize
from fusedepth.media.images import eight_bit, grey

AREA = 200 * 120
PATCH = 16
ROW_SLACK, COLUMN_SLACK = 0.12, 0.25  # of the height and the width; even raw cameras agree better
LEAST_CORRELATION, LEAST_LEAD = 0.7, 0.02
STEREO_SHARE = 0.17  # real pairs give over 0.25, and the halves of one picture under 0.1


def _detail(view: np.ndarray) -> np.ndarray:
    """Small, and without shading, so that neither noise nor exposure matters."""
    scale = np.sqrt(AREA / (view.shape[0] * view.shape[1]))
    size = max(3 * PATCH, round(view.shape[1] * scale)), max(3 * PATCH, round(view.shape[0] * scale))
    small = resize(grey(eight_bit(view, None)).astype(np.float32), size)
    return cv2.GaussianBlur(small, (0, 0), 0.8) - cv2.GaussianBlur(small, (0, 0), 3)


def stereo_share(left: np.ndarray, right: np.ndarray) -> float:
    """The share of the left view's corners whose best match in the whole right view lies about where they do.

    Repeating or mirrored scenery matches as well elsewhere, and so scores no better than chance.
    """
    first, second = _detail(left), _detail(right)
    down, across = round(ROW_SLACK * first.shape[0]), round(COLUMN_SLACK * first.shape[1])
    half = PATCH // 2
    corners = cv2.goodFeaturesToTrack(first[half:-half, half:-half], 60, 0.002, 0.6 * PATCH, blockSize=7)
    if corners is None:
        return 0.0
    shifts = []
    for x, y in corners.reshape(-1, 2).astype(int):
        scores = cv2.matchTemplate(second, first[y : y + PATCH, x : x + PATCH], cv2.TM_CCOEFF_NORMED)
        _, best, _, (_, row) = cv2.minMaxLoc(scores)
        scores[max(y - down, 0) : y + down, max(x - across, 0) : x + across] = 0
        if best > max(LEAST_CORRELATION, scores.max() + LEAST_LEAD):
            shifts.append(row - y)
    rows = np.array(shifts)
    agreeing = (np.abs(rows[:, None] - rows) <= 1).sum(axis=1).max(initial=0)
    return float(agreeing / max(len(corners), 20))
