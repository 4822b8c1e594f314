"""A recording's pairs, decoded once and kept rectified at the network's size."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fusedepth.dataset.store import Records, Store, key_of
from fusedepth.dataset.variety import THUMBNAIL_SIZE
from fusedepth.geometry.camera import Rig, size_text
from fusedepth.geometry.view import View, resize
from fusedepth.hints.source import Scene, Shot
from fusedepth.inspection.footage import Footage
from fusedepth.media.images import eight_bit, frame_size, grey
from fusedepth.odometry.survey import Key
from fusedepth.parallel import parallel_map
from fusedepth.recordings.recording import Frames, attempt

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
        scale = footage.matching_scale(rig)
        matching_size = round(rig.left.width * scale), round(rig.left.height * scale)
        self.views, self.matching_views = footage.views(rig), footage.views(rig.resized(matching_size))
        focal = footage.rig.left.relative_focal
        self.scene = Scene(
            rig,
            _valid(self.views, footage.masks),
            _valid(self.matching_views, footage.masks) & _valid(self.matching_views, footage.unmatched),
            max_parallax=round(footage.max_parallax * rig.left.relative_focal / focal, 3),
            far_m=round(focal * rig.baseline_m / footage.far_parallax) * footage.is_metric,
            ground=footage.ground,
        )
        self.dtype = np.dtype(
            [
                ("problem", f"S{MAX_PROBLEM_BYTES}"),  # why the pair cannot be read; the rest is then zero
                ("checksum", np.uint32),
                ("thumbnail", np.uint8, THUMBNAIL_SIZE[::-1]),
                ("images", np.uint8, (len(self.views), *rig.left.size[::-1], 3)),
                ("greys", np.uint8, (len(self.views), *matching_size[::-1])),
            ]
        )

    @property
    def count(self) -> int:
        return self.footage.count

    def cached(self, most: int, store: Store) -> Part:
        """At most `most` pairs, evenly over the recording."""
        footage, recording = self.footage, self.footage.recording
        pairs, chosen = footage.chosen(most)
        files = [(path.absolute(), (status := path.stat()).st_size, status.st_mtime_ns) for path in recording.files]
        how = self.views, self.matching_views[0].camera, recording.layout, recording.swapped, footage.white_level
        right = recording.right and recording.right.label(0)  # one bag can hold several right cameras
        key = key_of(how, right, files, [(recording.label(index), recording.pairs[index]) for index in pairs])

        def make_from(start: int) -> Records:
            return parallel_map(lambda job: self._record(*job), zip(pairs[start:], recording.read(pairs[start:])))

        records = store.records(key, self.dtype, len(pairs), make_from, f"Reading {recording.name}")
        return Part(footage, self.scene, key, pairs, records, None if chosen is None else _by_row(chosen, pairs))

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


def _valid(views: tuple[View, ...], masks: list[np.ndarray]) -> np.ndarray:
    """(2, H, W). One camera's second view holds nothing, which keeps it out of the warping losses."""
    valid = np.stack([views[0].valid, views[-1].valid & (len(views) > 1)])
    for side, mask in enumerate(masks):
        valid[side] &= views[side].resample(mask) == 255
    return valid


def _by_row(keys: list[Key], pairs: list[int]) -> dict[int, Key]:
    rows = {frame: row for row, frame in enumerate(pairs)}
    return {
        rows[frame]: Key(frame, tuple((rows[other], motion) for other, motion in partners)) for frame, partners in keys
    }
