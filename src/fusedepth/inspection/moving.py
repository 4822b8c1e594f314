"""One camera's footage: its lens settled, its motion found, and its scale set."""

from dataclasses import dataclass, replace
from functools import partial

import cv2
import numpy as np

from fusedepth.calibration.formats import single_camera
from fusedepth.errors import UserError
from fusedepth.geometry.camera import Rig, shrunk_to
from fusedepth.geometry.view import Lens, View, resize
from fusedepth.geometry.whole_picture import whole_picture
from fusedepth.inspection.footage import Footage
from fusedepth.inspection.lone_lens import SettledLens, settle_lens, stated_camera
from fusedepth.inspection.sample import read_masks, take_sample
from fusedepth.inspection.scale import Scale, settle_scale
from fusedepth.media.images import eight_bit, frame_size, grey
from fusedepth.odometry.bundle import adjusted
from fusedepth.odometry.focal import Moves
from fusedepth.odometry.ground import REACH
from fusedepth.odometry.lengths import steady_ground
from fusedepth.odometry.overlays import bonnet_in, find_overlays
from fusedepth.odometry.survey import Key, Survey, survey_of, thinned
from fusedepth.odometry.walk import Step, Walk, walk
from fusedepth.progress import Progress, report, say_some
from fusedepth.recordings.recording import Frames, Recording
from fusedepth.recordings.source import Source

TRACKING_PIXELS = 150_000
SHOWN_PIXELS = 500_000  # one frame of each clip is kept, and a dash-cam cuts an hour into 60
SAMPLED_FRAMES = 16
LENS_FRAMES = 600  # tracked to find a lens
MIN_KEYS = 4
TYPICAL_PARALLAX = 0.025  # as a car's stereo rig has


@dataclass(frozen=True)
class MovingFootage(Footage):
    """Its rig is the camera twice over, a made-up baseline apart: one that would measure about as well."""

    survey: Survey
    tracked: View
    """From the frames to the picture that is tracked and matched."""
    overlays: np.ndarray
    lens_origin: str
    scale_source: str | None
    has_found_bonnet: bool = False
    """The mask is of that bonnet, and not the user's."""

    @property
    def far_parallax(self) -> float:
        return min(super().far_parallax, self.parallax(0.5) / 3)  # one step cannot measure the farthest features

    @property
    def ground(self) -> np.ndarray | None:
        return self.survey.ground

    @property
    def unmatched(self) -> list[np.ndarray]:
        return [self.overlays]

    @property
    def count(self) -> int:
        return len(self.survey.keys)

    def chosen(self, most: int) -> tuple[list[int], list[Key]]:
        keys = thinned(self.survey.keys, most)
        return sorted({frame for key in keys for frame in (key.frame, *dict(key.partners))}), keys

    def matching_scale(self, rig: Rig) -> float:
        return self.tracked.camera.fx / rig.left.fx  # its motion is known no more finely


class _Clip:
    def __init__(self, recording: Recording, source: Source) -> None:
        self.recording = recording
        sample = take_sample(recording, SAMPLED_FRAMES)
        self.size, self.white_level, self.unreadable = sample.size, sample.white_level, tuple(sample.unreadable)
        self.masks = read_masks(source.mask, recording, self.size)[:1]
        small = shrunk_to(self.size, TRACKING_PIXELS)
        overlays = find_overlays([resize(grey(frame), small) for (frame,) in sample.pairs])
        self.overlays = np.where(overlays, 0, 255).astype(np.uint8)
        self.glimpse = resize(sample.pairs[0][0], small)

    def walked(self, lens: Lens, frames: float, task: str) -> tuple[View, Walk]:
        camera = whole_picture(single_camera(lens).rectification).left
        view = View(lens, camera.resized(shrunk_to(camera.size, TRACKING_PIXELS)))
        valid = view.valid.copy()
        for mask in (self.overlays, *self.masks):
            valid &= view.resample(mask) == 255

        def grey_of(frame: np.ndarray) -> np.ndarray | None:
            is_usual = frame_size(frame) == self.size
            return view.resample(grey(eight_bit(frame, self.white_level))) if is_usual else None

        label = f"{task} {self.recording.name}"
        found = walk(self.recording, grey_of, view.camera, valid, frames, lambda share: report(Progress(label, share)))
        report(Progress(label, 1.0))
        return view, found


def _moves(clips: list[_Clip], lens: Lens) -> Moves:
    moves, total = [], sum(len(clip.recording.pairs) for clip in clips)
    for clip in clips:
        view, found = clip.walked(lens, LENS_FRAMES * len(clip.recording.pairs) / total, "Finding the lens of")
        moves += [(view.raw_pixels(step.pixels), step.motion) for step in found.steps]
    return moves


def inspect_clips(recordings: list[Recording], source: Source, share: float) -> list[MovingFootage]:
    """`share` of their frames may be tracked. Clips that give nothing are left out, unless all do."""
    cameras: dict[object, list[_Clip]] = {}
    for clip in (_Clip(recording, source) for recording in recordings):
        documents = tuple(document.text for document in clip.recording.calibration)
        # One file can describe several cameras.
        cameras.setdefault((clip.size, documents, stated_camera(clip.recording, source, clip.size)), []).append(clip)
    footage = []
    for clips in cameras.values():
        lens = settle_lens(clips[0].recording, source, clips[0].size, partial(_moves, clips))
        footage += _with_bonnet_masked([_inspected(clip, lens, source, share) for clip in clips])
    empty = [one for one in footage if one.count < MIN_KEYS]
    if len(empty) == len(footage):
        return footage
    say_some([f"Left out {one.recording.name}: {one.fault}" for one in empty])
    return [one for one in footage if one.count >= MIN_KEYS]


def _with_bonnet_masked(clips: list[MovingFootage]) -> list[MovingFootage]:
    """Nothing teaches a bonnet's depth, so it is masked as a user would mask it, alike in all of one camera's clips."""
    if clips[0].masks or all(one.ground is None for one in clips):
        return clips
    frames = [len(one.recording.pairs) for one in clips]
    bonnet = bonnet_in(np.average([one.overlays == 0 for one in clips], 0, frames) > 0.5)
    if not bonnet.any():
        return clips
    free = np.where(bonnet, 0, 255).astype(np.uint8)
    mask = cv2.resize(free, clips[0].rectification.frame_size, interpolation=cv2.INTER_NEAREST_EXACT)
    return [replace(one, masks=[mask], has_found_bonnet=True) for one in clips]


def _inspected(clip: _Clip, lens: SettledLens, source: Source, share: float) -> MovingFootage:
    recording, camera = clip.recording, lens.lens.camera
    view, found = clip.walked(lens.lens, share * len(recording.pairs), "Following")
    if (ground := steady_ground(found.steps)) is None:  # a driven camera's steps gain nothing
        found = replace(found, steps=adjusted(found.steps, view.camera))
        ground = steady_ground(found.steps)
    if len(found.steps) >= MIN_KEYS - 1 and not lens.is_known and (recording.travels or source.height):
        raise UserError(
            f"{recording.name}: the camera turns too little to show its lens, and a guessed lens gives no metres. "
            "Give it with --fov, --focal or --calibration."
        )
    # Without metres, the unit is chosen so that q is a disparity, as it is for uncalibrated stereo.
    scale = settle_scale(found.steps, ground, recording, source, unit=camera.relative_focal / TYPICAL_PARALLAX)
    survey = survey_of(found, scale.lengths, scale.ground)
    measured = [(step, length) for step, length in zip(found.steps, scale.lengths) if np.isfinite(length)]
    q = np.concatenate([np.ones(1), *(step.inverse[::8] / length for step, length in measured)]) * camera.relative_focal
    rig = Rig(camera, camera.cx, float(f"{TYPICAL_PARALLAX / np.nanmedian(q):.3g}") if scale.source else 1.0)
    return MovingFootage(
        recording=recording,
        rectification=replace(single_camera(lens.lens).rectification, rig=rig),
        parallaxes=q[np.isfinite(q)] * rig.baseline_m,
        is_metric=scale.source is not None,
        is_resized=lens.is_resized,
        white_level=clip.white_level,
        masks=clip.masks,
        example=_example(clip, measured, view, rig),
        fault=scale.fault or (_emptiness(found, scale, source) if len(survey.keys) < MIN_KEYS else None),
        notes=scale.notes,
        unreadable=clip.unreadable,
        survey=survey,
        tracked=view,
        overlays=clip.overlays,
        lens_origin=lens.origin,
        scale_source=scale.source,
    )


def _example(clip: _Clip, measured: list[tuple[Step, float]], view: View, rig: Rig) -> tuple[Frames, np.ndarray]:
    """The frame with the most depths, and those as matches of the made-up rig."""
    if not measured:
        return (clip.glimpse,), np.zeros((0, 2, 2))
    step, length = max(measured, key=lambda one: np.isfinite(one[0].inverse).sum())
    known, tracked = np.isfinite(step.inverse), Lens(view.camera)
    left = View(tracked, rig.left).project(tracked.rays(step.pixels[known, 1]))[0]
    right = left - np.outer(step.inverse[known] / length * rig.left.fx * rig.baseline_m, (1, 0))
    (frame,) = next(clip.recording.read([step.second]))()
    shown = resize(eight_bit(frame, clip.white_level), shrunk_to(clip.size, SHOWN_PIXELS))
    return (shown,), np.stack([left, right], axis=1)


def _emptiness(found: Walk, scale: Scale, source: Source) -> str:
    if len(found.steps) >= MIN_KEYS and scale.source:
        if source.height:
            return (
                "shows no flat ground at a steady height, which --height needs. Tilt the camera down until it sees "
                f"plenty of road within {REACH * source.height:.3g} m, above any bonnet. Or give --poses or --speed."
            )
        return f"{scale.source} tells of no motion at the times of its frames. Align the clocks with --time-offset."
    if found.steps and 2 * sum(step.second - step.first for step in found.steps) >= found.visited.sum():
        return "is too short: the camera moves too little to show depth. Film for some minutes."
    if 2 * found.still > found.visited.sum():
        return "the camera never moves, or only turns on the spot, so its frames hold no depth. Drive or walk with it."
    return (
        "its frames do not follow on from one another, so one camera's motion gives no depth. They must be a lit, "
        "sharp video in order. If there is a second camera, name it with --right, or state --layout."
    )
