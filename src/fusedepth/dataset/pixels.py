"""A recording's pairs, decoded once and kept rectified at the network's size."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from fusedepth.dataset.store import Records, Store, key_of
from fusedepth.dataset.variety import THUMBNAIL_SIZE
from fusedepth.geometry.camera import Rig, size_text
from fusedepth.geometry.view import View, resize
from fusedepth.hints.source import Scene, Shot
from fusedepth.inspection.footage import Footage
from fusedepth.inspection.moving import MovingFootage
from fusedepth.media.images import eight_bit, frame_size, grey
from fusedepth.odometry.survey import Key, thinned
from fusedepth.parallel import parallel_map
from fusedepth.recordings.recording import Frames, attempt

MATCHING_SIDES = (640, 1024)  # its time grows with the cube
MAX_PROBLEM_BYTES = 500


@dataclass(frozen=True)
class Part:
    """One recording in the cache."""

    footage: Footage
    scene: Scene
    key: str
    pairs: list[int]
    """The recording's pair that each record holds."""
    records: np.ndarray
    """Of `PairReader.dtype`."""
    keys: dict[int, Key] | None = None
    """For one camera, the records that can have hints, with their partners' rows. The rest are only partners."""

    def shot(self, row: int) -> Shot:
        if self.keys is None:
            return Shot(self.records[row]["images"], self.records[row]["greys"])
        rows, motions = zip(*self.keys[row].partners)
        return Shot(self.records[row]["images"], self.records["greys"][[row, *rows], 0], motions)


class PairReader:
    def __init__(self, footage: Footage, rig: Rig) -> None:
        """`rig` is the footage's, at the network's size."""
        self.footage = footage
        sides = 1 if isinstance(footage, MovingFootage) else 2
        self.views = footage.rectification.views(rig)[:sides]
        # Matching on more pixels than the network sees makes the hints finer than its own warping could.
        side = max(rig.left.size)
        wanted = np.clip(1.5 * side, *MATCHING_SIDES) / side
        scale = max(1.0, min(2.0, footage.rig.left.fx / rig.left.fx, float(wanted)))
        if isinstance(footage, MovingFootage):
            scale = footage.tracked.camera.fx / rig.left.fx  # its motion is known no more finely
        matching_size = round(rig.left.width * scale), round(rig.left.height * scale)
        self.matching_views = footage.rectification.views(rig.resized(matching_size))[:sides]
        reach = round(footage.max_parallax * rig.left.relative_focal / footage.rig.left.relative_focal, 3)
        far = footage.parallax(0.1)
        if isinstance(footage, MovingFootage):
            far = min(far, footage.parallax(0.5) / 3)  # one step cannot measure the farthest features
        far_m = round(footage.rig.left.relative_focal * rig.baseline_m / far) * footage.is_metric
        self.scene = Scene(rig, self._valid(self.views), self._valid(self.matching_views), reach, far_m)
        if isinstance(footage, MovingFootage):
            self.scene.matching_valid[0] &= self.matching_views[0].resample(footage.overlays) == 255
            self.scene = replace(self.scene, ground=footage.survey.ground)
        self.dtype = np.dtype(
            [
                ("problem", f"S{MAX_PROBLEM_BYTES}"),  # why the pair cannot be read; the rest is then zero
                ("checksum", np.uint32),
                ("thumbnail", np.uint8, THUMBNAIL_SIZE[::-1]),
                ("images", np.uint8, (sides, *rig.left.size[::-1], 3)),
                ("greys", np.uint8, (sides, *matching_size[::-1])),
            ]
        )

    @property
    def count(self) -> int:
        """How many pairs there are to learn from."""
        return len(
            self.footage.survey.keys if isinstance(self.footage, MovingFootage) else self.footage.recording.pairs
        )

    def _valid(self, views: tuple[View, ...]) -> np.ndarray:
        """One camera's second view holds nothing, which keeps it out of the warping losses."""
        valid = np.stack([views[0].valid, views[-1].valid & (len(views) > 1)])
        for side, mask in enumerate(self.footage.masks):
            valid[side] &= views[side].resample(mask) == 255
        return valid

    def cached(self, most: int, store: Store) -> Part:
        """At most `most` pairs, evenly over the recording."""
        footage, recording = self.footage, self.footage.recording
        pairs, keys = recording.spread(most), None
        if isinstance(footage, MovingFootage):
            chosen = thinned(footage.survey.keys, most)
            pairs = sorted({frame for key in chosen for frame in (key.frame, *dict(key.partners))})
            rows = {frame: row for row, frame in enumerate(pairs)}
            keys = {
                rows[frame]: Key(frame, tuple((rows[other], motion) for other, motion in partners))
                for frame, partners in chosen
            }
        files = [(path.absolute(), (status := path.stat()).st_size, status.st_mtime_ns) for path in recording.files]
        how = self.views, self.matching_views[0].camera, recording.layout, recording.swapped, footage.white_level
        right = recording.right and recording.right.label(0)  # one bag can hold several right cameras
        key = key_of(how, right, files, [(recording.label(index), recording.pairs[index]) for index in pairs])

        def make_from(start: int) -> Records:
            return parallel_map(lambda job: self._record(*job), zip(pairs[start:], recording.read(pairs[start:])))

        records = store.records(key, self.dtype, len(pairs), make_from, f"Reading {recording.name}")
        return Part(footage, self.scene, key, pairs, records, keys)

    def _record(self, index: int, load: Callable[[], Frames]) -> tuple:
        frames = attempt(load)
        expected = self.footage.rectification.frame_size
        if not isinstance(frames, str) and (odd := {frame_size(frame) for frame in frames} - {expected}):
            label = self.footage.recording.label(index)
            frames = f"{label}: this pair has a frame of {size_text(odd.pop())}; the others are {size_text(expected)}."
        if isinstance(frames, str):
            return frames.encode(errors="replace")[-MAX_PROBLEM_BYTES:], 0, 0, 0, 0
        raw = [eight_bit(frame, self.footage.white_level) for frame in frames]
        images = np.stack([view.resample(frame) for view, frame in zip(self.views, raw)])
        greys = np.stack([view.resample(grey(frame)) for view, frame in zip(self.matching_views, raw)])
        # Of a sample of the raw pixels, which no other machine's rounding can change.
        checksum = zlib.crc32(b"".join(frame[::7, ::7].tobytes() for frame in frames))
        return b"", checksum, resize(greys[0], THUMBNAIL_SIZE), images, greys
