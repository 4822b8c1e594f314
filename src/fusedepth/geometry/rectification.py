"""From two real lenses to a rectified rig."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from fusedepth.geometry.camera import Camera, Rig, Size
from fusedepth.geometry.view import NO_ROTATION, Lens, Rotation, View


@dataclass(frozen=True)
class Rectification:
    """Turns a recording's left and right frames into those of `rig`."""

    lenses: tuple[Lens, Lens]
    rotations: tuple[Rotation, Rotation]
    rig: Rig

    @classmethod
    def unneeded(cls, rig: Rig) -> "Rectification":
        """For footage that is rectified already."""
        return cls((Lens(rig.left), Lens(rig.right)), (NO_ROTATION, NO_ROTATION), rig)

    @classmethod
    def of_pose(cls, left: Lens, right: Lens, rotation: np.ndarray, translation: np.ndarray) -> "Rectification":
        """From OpenCV's x_right = rotation @ x_left + translation, at the raw size and focal length.

        The baseline comes out negative if `right` is in fact on the left.
        """
        half = cv2.Rodrigues(cv2.Rodrigues(np.asarray(rotation, dtype=float))[0] / 2)[0]
        between = -half.T @ np.ravel(translation)  # the right camera's place, seen from halfway round
        length = float(np.linalg.norm(between))
        if length == 0:
            raise ValueError("the baseline is zero")
        if abs(between[0]) < 0.7 * length:
            raise ValueError("the cameras are not side by side; turn the frames upright and calibrate again")
        x = between / length * np.sign(between[0])
        y = np.cross([0, 0, 1], x) / np.hypot(x[0], x[1])
        level = np.stack([x, y, np.cross(x, y)])
        rotations = level @ half, level @ half.T

        # Keep the middle of the raw frames in the middle, so that little of them is lost.
        focal = float(np.mean([[lens.camera.fx, lens.camera.fy] for lens in (left, right)]))
        middle = (np.array([left.camera.size]) - 1) / 2
        rays = np.array([turn @ lens.rays(middle)[0] for lens, turn in zip((left, right), rotations)])
        cx, cy = (middle[0] - focal * (rays[:, :2] / rays[:, 2:]).mean(axis=0)).tolist()
        rig = Rig(Camera(*left.camera.size, focal, focal, cx, cy), cx, length * float(np.sign(between[0])))
        return cls((left, right), (flat(rotations[0]), flat(rotations[1])), rig)

    @property
    def frame_size(self) -> Size:
        return self.lenses[0].camera.size

    @property
    def is_needed(self) -> bool:
        return not all(view.is_resize for view in self.views())

    def views(self, rig: Rig | None = None) -> tuple[View, View]:
        """Straight from the raw frames to `rig`, a resized or cropped copy of the rectified one."""
        rig = rig or self.rig
        return (
            View(self.lenses[0], rig.left, self.rotations[0]),
            View(self.lenses[1], rig.right, self.rotations[1]),
        )

    def project(self, matches: np.ndarray) -> np.ndarray:
        """The (N, 2, 2) left and right pixels of the raw frames -> those of the rig."""
        if not len(matches):
            return matches
        return np.stack([view.project(view.lens.rays(matches[:, i]))[0] for i, view in enumerate(self.views())], axis=1)

    def resized(self, size: Size) -> "Rectification":
        left, right = (lens.resized(size) for lens in self.lenses)
        return Rectification((left, right), self.rotations, self.rig.resized(size))

    def with_other_lens_model(self) -> "Rectification | None":
        """The same coefficients as a fisheye's instead of a pinhole's, or the reverse. None if they cannot be."""
        if not self.is_needed or any(len(lens.distortion) > 4 for lens in self.lenses):
            return None
        left, right = (replace(lens, fisheye=not self.lenses[0].fisheye) for lens in self.lenses)
        return replace(self, lenses=(left, right))

    def with_right_turned(self, pitch: float, roll: float) -> "Rectification":
        """Moves the right view's rows down by fy * (pitch * (1 + y * y) + roll * x), for small angles in radians."""
        turn = cv2.Rodrigues(np.array([-pitch, 0.0, roll]))[0]
        return replace(self, rotations=(self.rotations[0], flat(turn @ np.reshape(self.rotations[1], (3, 3)))))

    def swapped(self) -> "Rectification":
        rig = Rig(self.rig.right, self.rig.left.cx, -self.rig.baseline_m)
        return Rectification(self.lenses[::-1], self.rotations[::-1], rig)


def flat(rotation: np.ndarray) -> Rotation:
    return tuple(np.ravel(rotation).astype(float).tolist())
