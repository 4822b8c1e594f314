"""A few of a recording's pairs, with their masks and matched features."""

from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np

from fusedepth.errors import UserError
from fusedepth.geometry.camera import Size, size_text
from fusedepth.media.features import match_features
from fusedepth.media.images import decode_image, eight_bit, frame_size, grey, white_level
from fusedepth.media.layout import split_frame
from fusedepth.parallel import parallel_map
from fusedepth.recordings.recording import Frames, Recording, attempt

MIN_SIDE = 32


@dataclass(frozen=True)
class Sample:
    pairs: list[Frames]
    """Readable, of the recording's usual size, and in 8 bits."""
    white_level: int | None
    unreadable: list[str]

    @property
    def size(self) -> Size:
        return frame_size(self.pairs[0][0])

    def swapped(self) -> "Sample":
        return replace(self, pairs=[pair[::-1] for pair in self.pairs])

    def matches(self, masks: list[np.ndarray]) -> list[np.ndarray]:
        """For each pair, the (N, 2, 2) left and right pixels of the features matched outside the masks."""
        return [_unmasked(found, masks) for found in parallel_map(lambda pair: match_features(*pair), self.pairs)]

    def exposure_ratio(self, matches: list[np.ndarray]) -> float:
        left, right = (
            sum(
                int(_values_at(cv2.blur(grey(pair[side]), (5, 5)), at[:, side]).sum())
                for pair, at in zip(self.pairs, matches)
            )
            for side in (0, 1)
        )
        return (right + 1) / (left + 1)


def take_sample(recording: Recording, count: int) -> Sample:
    indices = recording.spread(count)
    results = list(parallel_map(attempt, recording.read(indices)))
    if all(isinstance(result, str) for result in results) and count < min(64, len(recording.pairs)):
        return take_sample(recording, 4 * count)
    pairs = [result for result in results if not isinstance(result, str)]
    if not pairs:
        raise UserError(f"{recording.name}: none of the pairs tried can be read. For example, {results[0]}")
    sizes = Counter(tuple(map(frame_size, pair)) for pair in pairs).most_common(1)[0][0]
    if min(sizes[0]) < MIN_SIDE:
        raise UserError(f"{recording.name}: frames of {size_text(sizes[0])} need at least {MIN_SIDE} pixels a side.")
    if sizes[0] != sizes[-1]:
        raise UserError(
            f"{recording.name}: the left frames are {size_text(sizes[0])} and the right ones "
            f"{size_text(sizes[1])}. They must have one size."
        )
    pairs = [pair for pair in pairs if tuple(map(frame_size, pair)) == sizes]
    white = white_level(frame for pair in pairs for frame in pair)
    unreadable = [result for result in results if isinstance(result, str)]
    return Sample([tuple(eight_bit(frame, white) for frame in pair) for pair in pairs], white, unreadable)


def read_masks(paths: tuple[Path, ...], recording: Recording, size: Size) -> list[np.ndarray]:
    pictures = [grey(decode_image(path)) for path in paths]
    if len(pictures) == 1 and recording.layout and frame_size(pictures[0]) != size:
        halves = split_frame(pictures[0], recording.layout)
        pictures = list(halves[::-1] if recording.swapped else halves)
    masks = []
    for picture, path in zip(pictures, paths * 2):
        whiteness = picture / max(picture.max(), 1)  # some masks hold only 0 and 1
        if frame_size(picture) != size or not picture.any() or np.mean(np.abs(whiteness - 0.5) < 0.25) > 0.05:
            raise UserError(
                f"{path}: a mask must be {size_text(size)} like the frames, black where they are to be "
                "ignored and white elsewhere."
            )
        masks.append(np.where(whiteness > 0.5, 255, 0).astype(np.uint8))
    return masks * 2 if len(masks) == 1 else masks


def _values_at(image: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    columns, rows = np.rint(pixels).clip(0, np.array(frame_size(image)) - 1).astype(int).T
    return image[rows, columns]


def _unmasked(matches: np.ndarray, masks: list[np.ndarray]) -> np.ndarray:
    for side, mask in enumerate(masks):
        matches = matches[_values_at(mask, matches[:, side]) > 0]
    return matches
