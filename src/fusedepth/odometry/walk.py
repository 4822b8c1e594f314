"""Walking through one camera's frames, from each key frame to the first that shows enough parallax."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from fusedepth.geometry.camera import Camera
from fusedepth.geometry.motion import (
    Motion,
    epipolar_errors,
    inverse_depths,
    motion_between,
    parallax_between,
)
from fusedepth.geometry.view import Lens
from fusedepth.odometry.ground import ground_plane
from fusedepth.odometry.tracking import corners_of, levelled, track
from fusedepth.recordings.recording import Frames, Recording, attempt
from fusedepth.recordings.tracks import StreamTrack, VideoTrack

ENOUGH_PARALLAX, LEAST_PARALLAX = np.radians(0.9), np.radians(0.45)  # which a quarter of the corners exceed
MIN_TRACKS, FADING = 40, 0.4  # with a smaller share of its corners left, a key frame is about to be lost
LOST = 0.25  # a cut between two like streets can leave a fifth
NOISE_PX, STILL_PX = 0.7, 0.3
MIN_FITTING = 0.6  # of the tracks; with fewer, things moved or the frame is torn
MAX_STRIDE = 8
NO_TRACKS = np.zeros(0, int)
BURST_STEPS, BURST_FRAMES = 6, 120  # how much is seen of each place, where there is no time for all
DECODING_EFFORT = 0.3 / (1920 * 1080)  # for a pixel, where tracking a frame takes 1


class Step(NamedTuple):
    """From one key frame to the next. Lengths count in the step's own."""

    first: int
    second: int
    motion: Motion
    pixels: np.ndarray
    """(N, 2, 2): each track's place in the two frames."""
    before: np.ndarray
    """(N,): each one's place among the tracks of the step that leads into this one, or -1."""
    inverse: np.ndarray
    """(N,): each one's inverse depth in the second frame, NaN where it cannot be told."""
    growth: float
    """The log of its length over that of the step which leads into it. NaN if there is none."""
    ground: np.ndarray | None
    """The plane, in the second frame."""
    sharpness: float
    """Of the second frame."""


@dataclass(frozen=True)
class Walk:
    steps: list[Step]
    visited: np.ndarray
    """For each frame, whether the way to it from the one before was walked. The rest were skipped, for time."""
    still: int
    """How many frames showed a camera that stood, or only turned."""


class _Key(NamedTuple):
    at: int
    image: np.ndarray
    corners: np.ndarray
    tracks: np.ndarray
    """The first corners' places among the tracks of the step that led here."""


class _Try(NamedTuple):
    at: int
    grey: np.ndarray
    image: np.ndarray
    found: np.ndarray
    parallax: float
    """NaN if the key frame is lost."""


class _Walker:
    def __init__(self, camera: Camera, valid: np.ndarray) -> None:
        self.camera, self.valid, self.rays = camera, valid, Lens(camera).rays
        self.steps: list[Step] = []
        self.key: _Key | None = None
        self.last: _Try | None = None
        self.still = 0

    def see(self, at: int, grey: np.ndarray) -> int:
        """Gives the next frame that is worth a look."""
        image = levelled(grey)
        now = self.key and self._tried(at, grey, image, self.key)
        if now and np.isnan(now.parallax) and self.last:
            now = self._tried(at, grey, image, self._advance(self.last))
        if not self.key or not now or np.isnan(now.parallax):
            self._start(at, image)
            return at + 1
        gap = at - self.key.at
        wanted = gap * 1.15 * ENOUGH_PARALLAX / max(now.parallax, 1e-6)
        if now.parallax < ENOUGH_PARALLAX and np.isfinite(now.found).mean() > FADING:
            self.last = now
            return at + int(np.clip(np.ceil(wanted - gap), 1, min(gap, MAX_STRIDE)))
        self._advance(now)
        # After a long wait, the pace is anyone's guess.
        return at + (int(np.clip(wanted, 1, min(gap, MAX_STRIDE))) if gap <= 2 * MAX_STRIDE else 1)

    def stop(self) -> None:
        if self.last:
            self._advance(self.last)
        self.key = None

    def _start(self, at: int, image: np.ndarray, tracks: np.ndarray = NO_TRACKS) -> _Key:
        kept = self.steps[-1].pixels[tracks, 1] if len(tracks) else np.zeros((0, 2), np.float32)
        self.key, self.last = _Key(at, image, corners_of(image, self.valid, kept), tracks), None
        return self.key

    def _tried(self, at: int, grey: np.ndarray, image: np.ndarray, key: _Key) -> _Try:
        found = track(key.image, image, key.corners)
        first, second = (pixels[np.isfinite(found[:, 0])] for pixels in (key.corners, found))
        if len(first) < max(MIN_TRACKS, LOST * len(key.corners)):
            return _Try(at, grey, image, found, np.nan)
        # Traffic past a parked camera has parallax too, but leaves much of the picture exactly where it was.
        is_parked = np.mean(np.linalg.norm(second - first, axis=1) < STILL_PX) > 0.35
        parallax = 0 if is_parked else np.quantile(parallax_between(self.rays(first), self.rays(second)), 0.75)
        return _Try(at, grey, image, found, float(parallax))

    def _advance(self, to: _Try) -> _Key:
        assert self.key is not None
        key, noise, tracked = self.key, NOISE_PX / self.camera.fx, np.flatnonzero(np.isfinite(to.found[:, 0]))
        if to.parallax < LEAST_PARALLAX:
            self.still += to.at - key.at
            return self._start(to.at, to.image)
        first, second = self.rays(key.corners[tracked]), self.rays(to.found[tracked])
        motion = motion_between(first, second, noise)
        if motion is None or (fits := np.abs(epipolar_errors(first, second, motion)) < noise).mean() < MIN_FITTING:
            return self._start(to.at, to.image)

        before, after = (
            np.where(fits & (inverse * leverage > 3 * noise), inverse, np.nan)
            for inverse, leverage in (
                inverse_depths(first, second, motion),
                inverse_depths(second, first, motion.reversed()),
            )
        )
        carried = tracked < len(key.tracks)
        earlier = np.full(len(tracked), -1)
        earlier[carried] = key.tracks[tracked[carried]]
        ratios = np.log(before[carried] / (self.steps[-1].inverse[earlier[carried]] if carried.any() else 1))
        ratios = ratios[np.isfinite(ratios)]
        if np.isfinite(after).sum() < MIN_TRACKS:
            return self._start(to.at, to.image)
        step = Step(
            key.at,
            to.at,
            motion,
            np.stack([key.corners[tracked], to.found[tracked]], axis=1),
            earlier,
            after.astype(np.float32),
            float(np.median(ratios)) if len(ratios) >= 10 else np.nan,
            ground_plane(np.stack([to.image, key.image]), self.valid, self.camera, motion.reversed()),
            float(cv2.mean(cv2.convertScaleAbs(cv2.Laplacian(to.grey, cv2.CV_16S)))[0] / (to.grey.std() + 1)),
        )
        self.steps.append(step)
        return self._start(to.at, to.image, np.flatnonzero(fits))


def walk(
    recording: Recording,
    grey_of: Callable[[np.ndarray], np.ndarray | None],
    camera: Camera,
    valid: np.ndarray,
    effort: float,
    on_progress: Callable[[float], None],
) -> Walk:
    """`grey_of` turns a raw frame into `camera`'s. Past about `effort` frames tracked, it visits places evenly."""
    walker, count, track = _Walker(camera, valid), len(recording.pairs), recording.stored
    spent, visited, wanted, burst = 0.0, np.zeros(count, bool), 0, (0, 0)
    loaders: Iterator[tuple[int, Callable[[], Frames]]] = enumerate(recording.read(range(count)))
    while wanted < count:
        at, load = next(loaders)
        visited[at] = walker.key is not None or not at
        if at < wanted:
            continue
        frames, wanted = attempt(load), at + 1
        if isinstance(frames, str) or (grey := grey_of(frames[0])) is None:
            continue
        wanted = min(walker.see(at, grey), max(at + 1, count - 1))
        spent += 1 + (wanted - at) * frames[0][..., 0].size * DECODING_EFFORT * isinstance(track, StreamTrack)
        on_progress(at / count)
        due = int(count * spent / effort)  # where this much work should have led
        if due > wanted + BURST_STEPS and (len(walker.steps) - burst[0] >= BURST_STEPS or at - burst[1] > BURST_FRAMES):
            walker.stop()
            if isinstance(track, VideoTrack) and track.key_frame_before(due) > wanted:
                due = track.key_frame_before(due)  # nothing before it needs decoding
            wanted, burst = due, (len(walker.steps), due)
            if isinstance(track, StreamTrack) and wanted < count and track.seeking_pays(at, wanted):
                loaders = enumerate(recording.read(range(wanted, count)), wanted)
    walker.stop()
    return Walk(walker.steps, visited, walker.still)
