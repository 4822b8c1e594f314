"""What travels with the camera: a bonnet, a mount, a time stamp. Matching would put it infinitely far away."""

import cv2
import numpy as np

MIN_VIEWS = 8
SAME_VIEW = 0.5  # correlation of two frames' detail
STEADY = 0.45  # the share of a pixel's detail that is the same in every view
STEADY_EDGE = 0.6  # the share of views with an edge at a pixel; streets give about 0.35
BONNET_FROM, BONNET_WIDTH = 0.6, 0.3  # of the height and of the width


def find_overlays(greys: list[np.ndarray]) -> np.ndarray:
    """(H, W) mask, from frames spread over a recording: detail that stays put while the scene changes."""
    views: list[np.ndarray] = []
    details: list[np.ndarray] = []
    for grey in greys:
        detail = np.tanh((cv2.GaussianBlur(values := grey.astype(np.float32), (0, 0), 1.2) - values) / 6)
        # By rows' majority, since an overlay alone can make two frames alike.
        if not any(np.median(_likeness(detail, other)) > SAME_VIEW for other in details):
            views.append(values)
            details.append(detail)
    height, width = greys[0].shape
    if len(details) < MIN_VIEWS:
        return np.zeros((height, width), bool)
    common, each = (cv2.blur(one, (5, 5)) for one in (np.mean(details, axis=0) ** 2, np.square(details).mean(axis=0)))
    steady = common > STEADY * each + 0.01
    # The digits that change lie between those that do not.
    reach = np.ones((2 * (height // 100) + 3, 2 * (width // 50) + 1), np.uint8)
    # A bonnet's paint mirrors the scene, so only its edge is steady, and the road is now brighter and now darker.
    edges = cv2.blur(np.mean(list(map(_level_edges, views)), axis=0), (15, 1)) > STEADY_EDGE
    steady, edges = (cv2.dilate(one.view(np.uint8), reach) for one in (steady, edges))
    return (steady > 0) | _bonnet(steady) | _bonnet(edges)


def bonnet_in(overlays: np.ndarray) -> np.ndarray:
    """The part that is surely the vehicle: it rises from the bottom, right across the middle.

    The rest may be scenery, since a straight road's far end and its lane lines stay put too.
    """
    rising = np.logical_and.accumulate(overlays[::-1], axis=0)[::-1]
    third = overlays.shape[1] // 3
    return rising & rising[-1, third:-third].all()


def _level_edges(grey: np.ndarray) -> np.ndarray:
    slope = np.abs(cv2.Sobel(cv2.blur(grey, (5, 1)), -1, 0, 1, scale=1 / 8))
    return (slope > 1) & (slope > 0.7 * cv2.dilate(slope, np.ones((9, 1), np.uint8)))


def _bonnet(marks: np.ndarray) -> np.ndarray:
    """Everything from a wide, low mark downwards."""
    height, width = marks.shape
    _, labels, boxes, _ = cv2.connectedComponentsWithStats(marks)
    is_edge = (boxes[:, cv2.CC_STAT_TOP] > BONNET_FROM * height) & (boxes[:, cv2.CC_STAT_WIDTH] > BONNET_WIDTH * width)
    return np.logical_or.accumulate(is_edge[labels] & (labels > 0), axis=0)


def _likeness(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return (a * b).sum(axis=1) / np.sqrt((a * a).sum(axis=1) * (b * b).sum(axis=1) + 1e-6)
