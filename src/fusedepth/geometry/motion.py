"""One camera seen from two places. Rays are (N, 3) with z = 1, and angles are in radians."""

from typing import NamedTuple

import cv2
import numpy as np

MIN_POINTS = 16


class Motion(NamedTuple):
    """A point x in the first view's frame is at rotation @ x + shift in the second's."""

    rotation: np.ndarray
    shift: np.ndarray

    @property
    def heading(self) -> np.ndarray:
        """Where the second view stands, in the first's frame."""
        return -self.rotation.T @ self.shift

    @property
    def turn(self) -> float:
        return angle_of(self.rotation)

    @property
    def essential(self) -> np.ndarray:
        x, y, z = self.shift
        return np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]]) @ self.rotation

    def reversed(self) -> "Motion":
        return Motion(self.rotation.T, self.heading)

    def scaled(self, factor: float) -> "Motion":
        return Motion(self.rotation, self.shift * factor)

    def then(self, next: "Motion") -> "Motion":
        return Motion(next.rotation @ self.rotation, next.rotation @ self.shift + next.shift)


def angle_of(rotation: np.ndarray) -> float:
    return float(np.linalg.norm(cv2.Rodrigues(rotation)[0]))


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def parallax_between(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """(N,) angles that no turn of the camera explains."""
    a, b, weights = unit(first), unit(second), np.ones(len(first))
    for _ in range(5):
        u, _, vt = np.linalg.svd((b.T * weights) @ a)
        left = np.linalg.norm(a @ (u @ np.diag([1, 1, np.linalg.det(u @ vt)]) @ vt).T - b, axis=1)
        weights = 1 / (left + 0.3 * np.median(left) + 1e-9)
    return left


def epipolar_errors(first: np.ndarray, second: np.ndarray, motion: Motion) -> np.ndarray:
    """(N,) signed Sampson distances."""
    essential = motion.essential
    onward, back = first @ essential.T, second @ essential
    return (onward * second).sum(axis=1) / np.sqrt((onward[:, :2] ** 2 + back[:, :2] ** 2).sum(axis=1) + 1e-18)


def inverse_depths(first: np.ndarray, second: np.ndarray, motion: Motion) -> tuple[np.ndarray, np.ndarray]:
    """Each point's 1 / z in the first view, and how far it moves in the second for a unit of that."""
    along = np.cross(second, motion.shift)
    leverage = np.linalg.norm(along, axis=1) + 1e-9
    return -(np.cross(second, first @ motion.rotation.T) * along).sum(axis=1) / leverage**2, leverage


def refined(first: np.ndarray, second: np.ndarray, motion: Motion, noise: float, rounds: int = 5) -> Motion:
    """Gauss-Newton on the epipolar errors, with Cauchy weights. The shift has length 1."""

    def moved(motion: Motion, by: np.ndarray) -> Motion:
        return Motion(cv2.Rodrigues(by[:3])[0] @ motion.rotation, unit(motion.shift + by[3:] @ across))

    for _ in range(rounds):
        across, errors = np.linalg.svd(motion.shift[None])[2][1:], epipolar_errors(first, second, motion)
        slopes = (
            np.stack([epipolar_errors(first, second, moved(motion, by)) - errors for by in 1e-6 * np.eye(5)]) / 1e-6
        )
        weighted = slopes / (1 + (errors / noise) ** 2)
        motion = moved(motion, -np.linalg.lstsq(weighted @ slopes.T, weighted @ errors, rcond=None)[0])
    return motion


def motion_between(first: np.ndarray, second: np.ndarray, noise: float) -> Motion | None:
    """With a shift of length 1. `noise` is how far a true match may be off."""
    if len(first) < MIN_POINTS:
        return None
    a, b = (np.ascontiguousarray(rays[:, :2]) for rays in (first, second))
    essential, agreeing = cv2.findEssentialMat(a, b, np.eye(3), cv2.USAC_DEFAULT, 0.999, noise)
    if essential is None or np.count_nonzero(agreeing) < MIN_POINTS:
        return None
    *rotations, shift = cv2.decomposeEssentialMat(essential[:3])
    # The other rotation turns the camera over, which no two tracked frames do.
    motion = refined(first, second, Motion(min(rotations, key=angle_of), shift.ravel()), noise / 2)
    fits = np.abs(epipolar_errors(first, second, motion)) < noise
    inverse, leverage = inverse_depths(first[fits], second[fits], motion)
    return motion.scaled(1 if np.tanh(inverse * leverage / noise).sum() >= 0 else -1)
