"""Bundle adjustment. Between two frames, a small turn and a sideways step look alike. Over several they do not."""

from itertools import pairwise

import cv2
import numpy as np

from fusedepth.geometry.camera import Camera
from fusedepth.geometry.motion import Motion, inverse_depths
from fusedepth.geometry.view import Lens
from fusedepth.odometry.lengths import runs_of
from fusedepth.odometry.walk import Step

KEPT, MARGIN = 8, 3  # steps taken from each window, and those on either side that only steady it
ROUNDS = 8
NOISE_PX = 0.5
MAX_CHANGE = 0.15  # radians in one round; past it, the window has diverged


def adjusted(steps: list[Step], camera: Camera) -> list[Step]:
    """With better motions and growths."""
    result = list(steps)
    for run in runs_of(steps):
        for first in range(run.start, run.stop, KEPT):
            start, stop = max(run.start, first - MARGIN), min(run.stop, first + KEPT + MARGIN)
            if (motions := _window(result[start:stop], camera)) is None:
                continue
            lengths = [np.linalg.norm(motion.shift) for motion in motions]
            for at in range(first, min(stop, first + KEPT)):
                step, place = steps[at], at - start
                motion = motions[place].scaled(1 / lengths[place])
                rays = Lens(camera).rays(step.pixels[:, 1]), Lens(camera).rays(step.pixels[:, 0])
                inverse = inverse_depths(*rays, motion.reversed())[0] + 0 * step.inverse
                growth = np.log(lengths[place] / lengths[place - 1]) if place else np.nan
                result[at] = step._replace(motion=motion, inverse=inverse.astype(np.float32), growth=growth)
    return result


def _window(steps: list[Step], camera: Camera) -> list[Motion] | None:
    """Each step's motion, in one unit. A point is a place and an inverse depth, as its first frame was first posed."""
    poses, sightings, points, anchors = [Motion(np.eye(3), np.zeros(3))], [], [], []
    length, names, count = 1.0, np.zeros(0, int), 0
    for at, step in enumerate(steps):
        length *= np.exp(step.growth) if at else 1
        poses.append(poses[-1].then(step.motion.scaled(length)))
        first, second = (Lens(camera).rays(pixels) for pixels in step.pixels.swapaxes(0, 1))
        is_new = (step.before < 0) | (at == 0)
        fresh = count + np.cumsum(is_new) - 1
        names, count = np.where(is_new, fresh, names[step.before] if at else 0), count + int(is_new.sum())
        inverse = inverse_depths(first[is_new], second[is_new], step.motion.scaled(length))[0]
        points.append(np.column_stack([first[is_new, :2], inverse.clip(0, 1 / length)]))
        anchors += [at] * len(inverse)
        sightings += [(fresh[is_new], np.full(len(inverse), at), first[is_new]), (names, 0 * names + at + 1, second)]
    point, frame, seen = map(np.concatenate, zip(*sightings))
    places, rotations, shifts = np.concatenate(points), *map(np.stack, zip(*poses))
    back = rotations.swapaxes(1, 2)[anchors]
    # From a point's three numbers and a 1 to its direction in the world.
    bases = np.concatenate([back[..., :2], -back @ shifts[anchors, :, None], back[..., 2:]], axis=2)[point]

    for turn in range(ROUNDS):
        maps = rotations[frame] @ bases
        maps[..., 2] += shifts[frame]
        x, y, z = np.einsum("nij,nj->in", maps, np.column_stack([places[point], np.ones(len(point))]))
        z = np.maximum(z, 0.05)
        x, y, zero = x / z, y / z, 0 * z
        errors = np.column_stack([x, y]) - seen[:, :2]
        noise = NOISE_PX / camera.fx * max(1, 4 - turn)
        root = (1 + (errors**2).sum(axis=1) / noise**2) ** -0.5
        by_place = np.stack([1 / z, zero, -x / z, zero, 1 / z, -y / z], axis=1).reshape(-1, 2, 3)
        by_turn = np.stack([-x * y, 1 + x * x, -y, -1 - y * y, x * y, x], axis=1).reshape(-1, 2, 3)
        by_pose = np.concatenate([by_turn, by_place * places[point, 2, None, None]], axis=2)
        both = np.concatenate([by_pose, by_place @ maps[..., :3], errors[..., None]], axis=2) * root[:, None, None]
        pose_changes, place_changes = _solved(both.swapaxes(1, 2) @ both, frame, point)
        if not np.abs(pose_changes[:, :3]).max() < MAX_CHANGE:
            return None
        turns = np.stack([cv2.Rodrigues(change)[0] for change in pose_changes[:, :3]])
        rotations, shifts = turns @ rotations, (turns @ shifts[..., None])[..., 0] + pose_changes[:, 3:]
        places = places + place_changes
    poses = list(map(Motion, rotations, shifts))
    return [before.reversed().then(after) for before, after in pairwise(poses)]


def _solved(products: np.ndarray, frame: np.ndarray, point: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A damped Gauss-Newton step, by the Schur complement.

    `products` is each sighting's (10, 10) normal matrix: over its pose's 6 numbers, its point's 3, and its error.
    """

    def summed(index: np.ndarray, values: np.ndarray) -> np.ndarray:
        columns = [np.bincount(index, column) for column in values.reshape(len(index), -1).T]
        return np.stack(columns, axis=1).reshape(-1, *values.shape[1:])

    own, of_points = summed(frame, products[:, :6]), summed(point, products[:, 6:9, 6:])
    frames, points = len(own), len(of_points)
    inverses = np.linalg.inv(of_points[..., :3] * (1 + 1e-4 * np.eye(3)) + 1e-6 * np.eye(3))
    links = np.zeros((points, 3, 6 * frames))
    links.reshape(points, 3, frames, 6)[point, :, frame] = products[:, 6:9, :6]
    reduced = (inverses @ links).reshape(3 * points, -1)
    system = -links.reshape(3 * points, -1).T @ reduced
    for at, block in enumerate(own[..., :6] * (1 + 1e-6 * np.eye(6)) + 1e-9 * np.eye(6)):
        system[6 * at : 6 * at + 6, 6 * at : 6 * at + 6] += block
    poses = np.linalg.solve(system, reduced.T @ of_points[..., 3].ravel() - own[..., 9].ravel())
    return poses.reshape(-1, 6), -(inverses @ of_points[..., 3:])[..., 0] - (reduced @ poses).reshape(-1, 3)
