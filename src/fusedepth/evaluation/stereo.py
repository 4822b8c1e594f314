"""The `stereo` protocol: any stereo footage, with matching standing in for truth."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from fusedepth.evaluation.frames import Frame, Truth
from fusedepth.hints.matching import is_blank, match_densely
from fusedepth.inspection.footage import Footage
from fusedepth.media.images import eight_bit, frame_size, grey
from fusedepth.parallel import parallel_map
from fusedepth.progress import warn
from fusedepth.recordings.recording import Frames, attempt

MAX_FRAMES = 100
MAX_MATCHING_SIDE = 1600
MIN_DISPARITY_PX = 2.0  # matching is good to about a quarter of a pixel
SPILL_PX = 5


def _refined(greys: np.ndarray, matched_px: np.ndarray) -> np.ndarray:
    """The left view's (H, W) matches lean towards whole pixels. Two Lucas-Kanade steps take that out."""
    left, right = (view - cv2.GaussianBlur(view, (0, 0), 4) for view in greys.astype(np.float32))  # exposures differ
    rows, columns = np.indices(left.shape, np.float32)
    slope = np.where(np.isnan(matched_px), 0, np.gradient(left, axis=1))
    start_px = disparity_px = np.nan_to_num(matched_px).astype(np.float32)
    for _ in range(2):
        warped = cv2.remap(right, columns - disparity_px, rows, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
        pull, strength = (cv2.GaussianBlur(slope * factor, (0, 0), 2) for factor in (warped - left, slope))
        disparity_px = np.clip(disparity_px + pull / (strength + 1), start_px - 0.5, start_px + 0.5)
    return np.where(np.isnan(matched_px), np.nan, disparity_px)


def _is_at_edge(disparity_px: np.ndarray) -> np.ndarray:
    """Next to a jump in depth, where matching gives a pixel to either side."""
    near = cv2.dilate(np.nan_to_num(disparity_px, nan=0), None)
    far = cv2.erode(np.nan_to_num(disparity_px, nan=np.inf), None)
    return near - far > 1 + 0.1 * disparity_px


def _is_beside_blank(view: np.ndarray) -> np.ndarray:
    """An outline's match spills into the sky behind it, where a model that is right would seem many times too far."""
    areas = cv2.erode(is_blank(view).view(np.uint8), None)
    return cv2.dilate(areas, None, iterations=SPILL_PX) > 0


class _Matcher:
    """Some of one recording's pairs."""

    def __init__(self, footage: Footage, count: int, cap_m: float) -> None:
        self.footage, self.indices, self.cap_m = footage, footage.recording.spread(count), cap_m
        rectification = footage.rectification
        if (scale := MAX_MATCHING_SIDE / max(rectification.frame_size)) < 1:
            width, height = rectification.frame_size
            rectification = rectification.resized((round(width * scale), round(height * scale)))
        self.rig, self.views = rectification.rig, rectification.views()
        self.valid = np.stack([view.valid for view in self.views])
        for valid, view, mask in zip(self.valid, self.views, footage.masks):
            valid &= view.resample(mask) == 255

    def truths(self, indices: list[int]) -> Iterator[Truth]:
        return parallel_map(lambda job: self._matched(*job), zip(indices, self.footage.recording.read(indices)))

    def truth(self, index: int) -> Truth:
        (truth,) = self.truths([index])
        return truth

    def _matched(self, index: int, load: Callable[[], Frames]) -> Truth:
        footage, rig, pair = self.footage, self.rig, attempt(load)
        if isinstance(pair, str) or {frame_size(frame) for frame in pair} != {footage.rectification.frame_size}:
            warn(
                pair if isinstance(pair, str) else f"{footage.recording.label(index)}: has another size than the rest."
            )
            return Truth(np.zeros((1, 1)))
        frames = [eight_bit(frame, footage.white_level) for frame in pair]
        greys = np.stack([view.resample(grey(frame)) for view, frame in zip(self.views, frames)])
        width, span = rig.left.width, (-rig.offset, footage.max_parallax - rig.offset)
        parallax_px = _refined(greys, width * match_densely(greys, self.valid, span)[0]) + width * rig.offset
        is_trusted = (parallax_px >= MIN_DISPARITY_PX) & ~_is_at_edge(parallax_px) & ~_is_beside_blank(greys[0])
        depth_m = self.views[0].depth_m_from_q(np.where(is_trusted, parallax_px / (width * rig.baseline_m), np.nan))
        lens = footage.rectification.lenses[0] if footage.is_metric else None
        return Truth(np.where(depth_m <= self.cap_m, depth_m, 0), cap_m=self.cap_m, image=frames[0], lens=lens)


class MatchedFootage:
    """Frames spread over the footage, each recording in proportion to its length."""

    def __init__(self, footage: list[Footage], cap_m: float) -> None:
        per_pair = MAX_FRAMES / sum(len(one.recording.pairs) for one in footage)
        self.matchers = [_Matcher(one, max(1, round(per_pair * len(one.recording.pairs))), cap_m) for one in footage]

    def frames(self) -> list[Frame]:
        return [
            Frame(Path(recording.label(index)), partial(matcher.truth, index), recording.pairs[index].sequence, index)
            for matcher in self.matchers
            for recording in [matcher.footage.recording]
            for index in matcher.indices
        ]

    def truths(self) -> Iterator[Truth]:
        """The frames' truths in one pass, since some streams can only be read from their start."""
        for matcher in self.matchers:
            yield from matcher.truths(matcher.indices)
