"""Hints, and what every source of them offers. Training does not care which source it has."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from fusedepth.geometry.camera import Rig
from fusedepth.geometry.motion import Motion


class Hints(NamedTuple):
    """Each is (V, H, W): the left and the right view, or one camera's, at the network's size."""

    q: np.ndarray
    weight: np.ndarray
    """0 where there is no hint, and 1 for an ordinary one."""
    sky: np.ndarray
    """Where q was not measured, but only says that the pixel is as far away as can be told."""


@dataclass(frozen=True)
class Scene:
    """What is the same for every rectified pair of a recording."""

    rig: Rig
    """At the network's size."""
    valid: np.ndarray
    """(2, H, W): the pixels that are inside the lens's picture and outside the user's mask."""
    matching_valid: np.ndarray
    """The same, (2, h, w), at the size for matching."""
    max_parallax: float
    """The largest q * baseline to expect."""
    far_m: float
    """A tenth of the recording's features are farther than this. 0 without a calibration."""
    ground: np.ndarray | None = None
    """The plane that one camera drives on, as inverse depth along a ray."""


class Shot(NamedTuple):
    """A stereo pair, or one camera's frame with its partners."""

    images: np.ndarray
    """(V, H, W, 3) RGB, of the pair's two views or of the one frame."""
    greys: np.ndarray
    """(N, h, w) at the size for matching: the same views, and then the partners."""
    motions: tuple[Motion, ...] = ()
    """To each partner."""


class HintSource(Protocol):
    @property
    def key(self) -> Hashable:
        """Equal only where the hints are, since they are cached by it."""

    def __call__(self, scene: Scene, shot: Shot) -> Hints: ...
