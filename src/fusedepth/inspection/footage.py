"""Footage: a recording whose rig has been settled and checked on a sample of its pairs."""

from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np

from fusedepth.calibration.formats import Calibration, FrameFacts
from fusedepth.errors import UserError
from fusedepth.geometry.camera import Rig, Size, size_text
from fusedepth.geometry.rectification import Rectification
from fusedepth.inspection import rigs
from fusedepth.inspection.agreement import MIN_MATCHES, Agreement
from fusedepth.media.features import match_features
from fusedepth.media.images import decode_image, eight_bit, frame_size, grey, white_level
from fusedepth.media.layout import split_frame
from fusedepth.parallel import parallel_map
from fusedepth.recordings import open_recordings
from fusedepth.recordings.recording import Frames, Recording, attempt
from fusedepth.recordings.source import Source, expand_manifest

SAMPLED_PAIRS = 16  # over all recordings, though never fewer than three from each
MIN_SIDE = 32


@dataclass(frozen=True)
class Footage:
    recording: Recording
    agreement: Agreement
    is_metric: bool
    white_level: int | None
    masks: list[np.ndarray]
    """For each view, (H, W) uint8 that is 0 where the frame is to be ignored. Empty if there is none."""
    exposure_ratio: float
    """The right view's brightness over the left's."""
    example: tuple[Frames, np.ndarray]
    """One raw pair, and its matches' rectified pixels."""
    fault: str | None

    @property
    def rectification(self) -> Rectification:
        return self.agreement.rectification

    @property
    def rig(self) -> Rig:
        return self.rectification.rig

    def parallax(self, quantile: float) -> float:
        """q * baseline at a quantile of the scene, from far (0) to near (1)."""
        return max(float(np.quantile(self.agreement.parallax, quantile)), 1e-4)

    @property
    def max_parallax(self) -> float:
        """With room for things nearer than any in the sample."""
        return float(np.clip(2.8 * self.parallax(0.98), 0.04, 0.7))


def inspect_source(source: Source) -> list[Footage]:
    opened = [(recording, one) for one in expand_manifest(source) for recording in open_recordings(one)]
    count = max(3, min(10, SAMPLED_PAIRS // len(opened)))
    return [inspect_recording(recording, one, count) for recording, one in opened]


def raise_faults(footage: list[Footage]) -> None:
    if faults := [f"{one.recording.name}: {one.fault}" for one in footage if one.fault]:
        raise UserError("\n".join(faults[:5]))


def sample_pairs(recording: Recording, count: int) -> list[Frames]:
    """Readable pairs of the recording's usual size. The others are noted in `recording.unreadable`."""
    indices = recording.spread(count)
    results = list(parallel_map(attempt, recording.read(indices)))
    if all(isinstance(result, str) for result in results) and count < min(64, len(recording.pairs)):
        return sample_pairs(recording, 4 * count)
    pairs = [result for result in results if not isinstance(result, str)]
    if not pairs:
        raise UserError(f"{recording.name}: none of the pairs tried can be read. For example, {results[0]}")
    recording.unreadable = [result for result in results if isinstance(result, str)]
    sizes = Counter((frame_size(left), frame_size(right)) for left, right in pairs).most_common(1)[0][0]
    if sizes[0] != sizes[1] or min(sizes[0]) < MIN_SIDE:
        raise UserError(
            f"{recording.name}: the left frames are {size_text(sizes[0])} and the right ones "
            f"{size_text(sizes[1])}. They must have one size, of at least {MIN_SIDE} pixels a side."
        )
    return [pair for pair in pairs if tuple(map(frame_size, pair)) == sizes]


def inspect_recording(recording: Recording, source: Source, count: int) -> Footage:
    pairs = sample_pairs(recording, count)
    size = frame_size(pairs[0][0])
    white = white_level(frame for pair in pairs for frame in pair)
    pairs = [(eight_bit(left, white), eight_bit(right, white)) for left, right in pairs]

    facts = FrameFacts(size, recording.files[0])
    calibration = rigs.stated_calibration(recording.calibration, source, facts)
    reordered = calibration is not None and calibration.rectification.rig.baseline_m < 0
    if calibration and reordered:
        calibration = replace(calibration, rectification=calibration.rectification.swapped())
        recording.notes.append("The calibration lists the right camera first, so it was reordered.")
        if recording.numbered:
            recording.swapped = not recording.swapped
            pairs = [pair[::-1] for pair in pairs]

    masks = _read_masks(source.mask, recording, size)
    matches = [_unmasked(found, masks) for found in parallel_map(lambda pair: match_features(*pair), pairs)]

    def reading(calibration: Calibration | None, matches: list[np.ndarray]) -> Agreement:
        if calibration is None:
            return rigs.uncalibrated_reading(size, matches)
        return rigs.best_reading(calibration, matches, source.focal)

    agreement = reading(calibration, matches)
    fault = _view_fault(recording, matches)
    if not fault and not agreement.is_good:
        if reading(calibration, [found[:, ::-1] for found in matches]).is_good:
            fault = "left and right are swapped. Exchange them, or pass --swap."
            if reordered:
                fault += " Or else the sign of the calibration's baseline is wrong: change it."
        elif calibration and reordered and reading(_with_sign_changed(calibration), matches).is_good:
            fault = "the sign of the calibration's baseline contradicts the images. Change the translation's sign."
        else:
            fault = _geometry_fault(agreement, calibration is not None)
    elif not fault and calibration and calibration.rectification.is_needed and not agreement.rectification.is_needed:
        recording.notes.append("The frames are rectified already, so they are left as they are.")
        if not calibration.states_rectified and source.focal is None:
            fault = (
                "the frames are rectified already, but the calibration describes only the raw cameras. "
                "Pass the rectified frames' focal length with --focal."
            )

    best = int(np.argmax([len(pixels) for pixels in agreement.pixels]))
    example = pairs[best], agreement.pixels[best]
    exposure = _exposure_ratio(pairs, matches)
    return Footage(recording, agreement, calibration is not None, white, masks, exposure, example, fault)


def _with_sign_changed(reordered: Calibration) -> Calibration:
    listed = reordered.rectification.swapped()
    rig = replace(listed.rig, baseline_m=-listed.rig.baseline_m)
    return replace(reordered, rectification=replace(listed, rig=rig))


def _view_fault(recording: Recording, matches: list[np.ndarray]) -> str | None:
    if max(map(len, matches)) < 2 * MIN_MATCHES:
        hint = "If these are one camera's frames, name the other's with --right. " if recording.layout else ""
        return f"the two views have almost nothing in common. {hint}Check that they show one lit scene at one time."
    shifts = np.abs(np.diff(np.concatenate(matches), axis=1)).max(axis=(1, 2))
    if np.quantile(shifts, 0.8) < 0.3:
        return "the two views are identical, so they hold no depth. Give the left and the right camera's frames."
    return None


def _geometry_fault(agreement: Agreement, is_calibrated: bool) -> str:
    if agreement.rows_agree:
        return (
            f"{agreement.share_behind:.0%} of the matched points would lie beyond infinity. Left and right may "
            "be swapped (pass --swap), or the calibration's principal points do not fit these frames."
        )
    fix = "the calibration does not fit them" if is_calibrated else "pass --calibration"
    return (
        f"rows are {agreement.row_error_px:.2f} px apart, and the limit is {agreement.row_limit_px:.2f} px. "
        f"Either the frames are not rectified ({fix}), or the cameras are out of step (for videos and bags, "
        "set --time-offset)."
    )


def _read_masks(paths: tuple[Path, ...], recording: Recording, size: Size) -> list[np.ndarray]:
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


def _exposure_ratio(pairs: list[Frames], matches: list[np.ndarray]) -> float:
    left, right = (
        sum(int(_values_at(cv2.blur(grey(pair[side]), (5, 5)), at[:, side]).sum()) for pair, at in zip(pairs, matches))
        for side in (0, 1)
    )
    return (right + 1) / (left + 1)
