"""From one raw pair to what the cache stores: rectified pixels at the network's size, and matching hints."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fusedepth.geometry.camera import Rig, size_text
from fusedepth.geometry.view import View, resize
from fusedepth.hints.matching import match_densely, nearest_resized
from fusedepth.hints.sky import find_sky
from fusedepth.inspection.footage import Footage
from fusedepth.media.images import eight_bit, frame_size, grey
from fusedepth.recordings.recording import Frames, attempt

MAX_MATCHING_SIDE = 1024


@dataclass(frozen=True)
class Prepared:
    index: int
    images: np.ndarray
    """(2, H, W, 3) at the network's size."""
    greys: np.ndarray
    """(2, h, w) at the matching size."""
    thumbnail: np.ndarray

    def repeats(self, other: "Prepared") -> bool:
        """Nearly all of the picture is the same. A mean would miss one person walking through it."""
        return bool(np.quantile(np.abs(self.thumbnail - other.thumbnail), 0.99) < 4)

    def change_from(self, other: "Prepared") -> float:
        # Every picture is brighter at the top, so only the pattern along each row tells places apart.
        a, b = ((one - one.mean(axis=1, keepdims=True)).ravel() for one in (self.thumbnail, other.thumbnail))
        return float(1 - a @ b / (np.linalg.norm(a) * np.linalg.norm(b) + 1e-6))


class Preparer:
    def __init__(self, footage: Footage, rig: Rig) -> None:
        """`rig` is the footage's, at the network's size."""
        self.footage, self.rig = footage, rig
        self.views = footage.rectification.views(rig)
        # Matching on more pixels than the network sees makes the hints finer than its own warping could.
        scale = max(1.0, min(2.0, footage.rig.left.fx / rig.left.fx, MAX_MATCHING_SIDE / max(rig.left.size)))
        matching_size = round(rig.left.width * scale), round(rig.left.height * scale)
        self.matching_views = footage.rectification.views(rig.resized(matching_size))
        self.valid, self.matching_valid = self._valid(self.views), self._valid(self.matching_views)

    def _valid(self, views: tuple[View, View]) -> np.ndarray:
        valid = np.stack([view.valid for view in views])
        for side, mask in enumerate(self.footage.masks):
            valid[side] &= views[side].resample(mask) == 255
        return valid

    def prepare(self, index: int, load: Callable[[], Frames]) -> Prepared | str:
        """The pair, or what is wrong with it."""
        frames = attempt(load)
        if isinstance(frames, str):
            return frames
        expected = self.footage.rectification.frame_size
        if odd := {frame_size(frame) for frame in frames} - {expected}:
            label = self.footage.recording.label(index)
            return f"{label}: this pair has a frame of {size_text(odd.pop())}; the others are {size_text(expected)}."
        raw = [eight_bit(frame, self.footage.white_level) for frame in frames]
        images = np.stack([view.resample(frame) for view, frame in zip(self.views, raw)])
        greys = np.stack([view.resample(grey(frame)) for view, frame in zip(self.matching_views, raw)])
        return Prepared(index, images, greys, resize(greys[0], (32, 16)).astype(np.float32))

    def hints(self, pair: Prepared) -> np.ndarray:
        """(2, H, W) float16 q * baseline from stereo matching, 0 where there is none, negated for sky."""
        rig = self.rig
        reach = self.footage.max_parallax * rig.left.relative_focal / self.footage.rig.left.relative_focal
        parallax = match_densely(pair.greys, self.matching_valid, (-rig.offset, reach - rig.offset)) + rig.offset
        floor = 0.25 / pair.greys.shape[2]  # a quarter of a pixel cannot be told from infinity
        hints = nearest_resized(np.nan_to_num(np.maximum(parallax, floor)), rig.left.size)
        for image, view, valid in zip(pair.images, hints, self.valid):
            view[find_sky(image, view) & valid] = -floor
        return hints.astype(np.float16)
