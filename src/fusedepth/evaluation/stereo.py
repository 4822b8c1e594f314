"""The `stereo` protocol: any stereo footage, with matching standing in for truth."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from fusedepth.evaluation.frames import Frame, Truth
from fusedepth.hints.matching import match_densely
from fusedepth.inspection.footage import Footage
from fusedepth.media.images import eight_bit, frame_size, grey
from fusedepth.parallel import parallel_map
from fusedepth.progress import warn
from fusedepth.recordings.recording import Frames, attempt

MAX_FRAMES = 100
MAX_MATCHING_SIDE = 1600
MIN_DISPARITY_PX = 2.0  # matching is good to about a quarter of a pixel


def _left_disparity(greys: np.ndarray, valid: np.ndarray, span: tuple[float, float]) -> np.ndarray:
    """Matches lean towards whole pixels, which small frames cannot afford: theirs are made at twice the width."""
    height, width = greys.shape[1:]
    factor = 2 if 2 * width <= MAX_MATCHING_SIDE else 1
    wide = np.stack([cv2.resize(view, (factor * width, height), interpolation=cv2.INTER_CUBIC) for view in greys])
    return match_densely(wide, valid.repeat(factor, axis=2), span)[0].reshape(height, width, factor).mean(axis=2)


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
        disparity = _left_disparity(greys, self.valid, (-rig.offset, footage.max_parallax - rig.offset))
        is_trusted = (disparity + rig.offset) * rig.left.width >= MIN_DISPARITY_PX
        depth_m = self.views[0].depth_m_from_q(np.where(is_trusted, rig.q_from_disparity(disparity), np.nan))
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
