"""Following corners from one frame of a moving camera to another."""

import cv2
import numpy as np

MAX_CORNERS = 600
RETRY_FROM = 0.4  # of the corners lost
RETURN_PX = 0.7  # how near to its start a track must end when it is followed back


def corners_of(image: np.ndarray, valid: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """(N, 2) float32 pixels: those `kept`, then new ones that fill the gaps in the (H, W) image's valid part."""
    spacing, free = round(np.sqrt(image.size / MAX_CORNERS) / 2), np.ones(image.shape, np.uint8)
    free[tuple(np.rint(kept).astype(int).T[::-1])] = 0
    free = cv2.erode(free, np.ones((2 * spacing + 1,) * 2, np.uint8)) & valid
    found = cv2.goodFeaturesToTrack(image, max(1, MAX_CORNERS - len(kept)), 0.002, spacing, mask=free, blockSize=5)
    return kept if found is None else np.concatenate([kept, found.reshape(-1, 2)])


def _shift_between(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """A hand-held camera turns further between frames than tracking reaches."""
    small = [cv2.pyrDown(cv2.pyrDown(image)).astype(np.float32) for image in (first, second)]
    shift, strength = cv2.phaseCorrelate(*small, cv2.createHanningWindow(small[0].shape[::-1], cv2.CV_32F))
    return np.array(shift, np.float32) * 4 * (strength > 0.1)


def _followed(first: np.ndarray, second: np.ndarray, points: np.ndarray, guess: np.ndarray) -> np.ndarray:
    found, is_found, _ = cv2.calcOpticalFlowPyrLK(
        first, second, points, guess.copy(), winSize=(13, 13), maxLevel=3, flags=cv2.OPTFLOW_USE_INITIAL_FLOW
    )
    return np.where(is_found.reshape(-1, 1) > 0, found, np.float32(-1e4))


def levelled(image: np.ndarray) -> np.ndarray:
    """Without its slow changes of brightness, which a change of exposure would turn into motion."""
    values = np.log(image + np.float32(12))
    return cv2.convertScaleAbs(np.maximum(128 + 120 * (values - cv2.blur(values, (31, 31))), 0))


def track(first: np.ndarray, second: np.ndarray, corners: np.ndarray) -> np.ndarray:
    """Where the first `levelled` image's (N, 2) corners are in the second. NaN for those that were lost."""
    if not len(corners):
        return corners
    found = _checked(first, second, corners, _shift_between(first, second))
    is_lost = np.isnan(found[:, 0])
    if is_lost.mean() < RETRY_FROM or (~is_lost).sum() < 8:
        return found
    # Tracking knows only shifts. A roll or a quick turn has to be taken out of the picture first.
    warp = cv2.estimateAffine2D(corners[~is_lost], found[~is_lost], ransacReprojThreshold=6)[0]
    if warp is None:
        return found
    upright = cv2.warpAffine(second, warp, second.shape[::-1], flags=cv2.WARP_INVERSE_MAP | 1, borderValue=128)
    again = _checked(first, upright, corners, np.zeros(2, np.float32))
    again = _inside(again @ warp[:, :2].T + warp[:, 2], second).astype(np.float32)
    return np.where(np.isnan(again), found, again)


def _checked(first: np.ndarray, second: np.ndarray, corners: np.ndarray, shift: np.ndarray) -> np.ndarray:
    found = _followed(first, second, corners, corners + shift)
    returns = np.linalg.norm(_followed(second, first, found, found - shift) - corners, axis=1) < RETURN_PX
    return _inside(np.where(returns[:, None], found, np.float32(np.nan)), second)


def _inside(pixels: np.ndarray, image: np.ndarray) -> np.ndarray:
    is_inside = ((pixels >= 0) & (pixels <= np.array(image.shape[::-1]) - 1)).all(axis=1, keepdims=True)
    return np.where(is_inside, pixels, np.float32(np.nan))
