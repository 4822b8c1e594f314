"""Random streets and rooms, and saving them in the layout that the commands read."""

from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np
import tomli_w

from fusedepth.demo.render import Box, Scene, render
from fusedepth.files import write_bytes
from fusedepth.geometry.camera import Camera, Rig
from fusedepth.media.images import write_image
from fusedepth.parallel import parallel_map
from fusedepth.progress import track

Random = np.random.Generator

STREET_RIG = Rig(Camera.centred((320, 96), 190.0), 159.5, 0.54)
ROOM_RIG = Rig(Camera.centred((192, 144), 150.0), 95.5, 0.06)
CAMERA_HEIGHT_M = 1.6


def turned(pitch: float, yaw: float, roll: float = 0.0) -> np.ndarray:
    turns = [cv2.Rodrigues(np.array(turn, float))[0] for turn in ((0, yaw, 0), (pitch, 0, 0), (0, 0, roll))]
    return turns[0] @ turns[1] @ turns[2]


def _colour(random: Random, low: float, high: float, tint: float) -> tuple[float, ...]:
    return tuple(random.uniform(low, high) + random.uniform(-tint, tint, 3))


def _standing(x: float, z: float, size: tuple[float, float, float], *look: object, lift: float = 0) -> Box:
    """A box of (width, height, length) whose near end is centred at x, z, `lift` above the ground."""
    return Box((x - size[0] / 2, -size[1] - lift, z), (x + size[0] / 2, -lift, z + size[2]), *look)  # type: ignore[arg-type]


def street(random: Random) -> Scene:
    """From a car: a road, pavements, buildings, cars, poles and trees."""
    uniform, end = random.uniform, random.uniform(25, 70)
    boxes = [
        Box((-200, 0, -5), (200, 1, end + 1), _colour(random, 0.25, 0.42, 0.01), 0.08),
        _standing(0, end, (300, uniform(5, 14), 5), _colour(random, 0.45, 0.7, 0.1), 0.3, 4.0),
    ]
    kerbs = -uniform(2, 8), uniform(2, 8)
    for kerb in kerbs:
        side, z = np.sign(kerb), uniform(-6, 2)
        boxes.append(_standing(kerb + side * 50, 1, (100, 0.12, end), _colour(random, 0.45, 0.6, 0.04), 0.08))
        while z < end:
            length, setback = uniform(6, 18), uniform(1, 7)
            if random.random() < 0.85:
                look = _colour(random, 0.45, 0.75, 0.14), 0.15, uniform(2.6, 3.2)
                boxes.append(_standing(kerb + side * (setback + 10), z, (20, uniform(4, 11), length), *look))
            z += length + uniform(0, 3)
        for z in uniform(5, end, random.integers(1, 4)):
            boxes.append(_standing(kerb + side * 0.5, z, (0.22, 4, 0.22), (0.25, 0.2, 0.15)))
            if random.random() < 0.5:
                boxes.append(
                    _standing(kerb + side * 0.5, z - 1, (2.4, 2.4, 2.4), (0.2, uniform(0.35, 0.5), 0.15), lift=3)
                )
    for z in uniform(5, 0.8 * end, random.integers(1, 6)):
        x, paint = uniform(kerbs[0] + 1, kerbs[1] - 1), _colour(random, 0.4, 0.6, 0.35)
        boxes.append(_standing(x, z + 0.1, (1.7, 0.3, 4), (0.06, 0.06, 0.06)))
        boxes.append(_standing(x, z, (1.8, 0.7, 4.2), paint, 0.06, lift=0.3))
        boxes.append(_standing(x, z + 0.7, (1.55, 0.5, 2.3), (0.18, 0.24, 0.3), 0.06, lift=1.0))
    boxes += [_standing(sum(kerbs) / 2, z, (0.16, 0.01, 2), (0.9, 0.9, 0.85)) for z in np.arange(uniform(2, 8), end, 6)]
    sky = uniform(0.55, 0.8), uniform(0.8, 0.88), 0.98
    return Scene(boxes, sky, np.array([0, -CAMERA_HEIGHT_M, 0]), turned(0, uniform(-0.3, 0.3)))


def room(random: Random) -> Scene:
    """From a hand-held rig: walls, a white ceiling and furniture."""
    uniform = random.uniform
    left, right, end, height = -uniform(0.8, 3), uniform(0.8, 3), uniform(2.5, 7), uniform(2.4, 2.8)
    wall = _colour(random, 0.6, 0.8, 0.08), 0.025
    boxes = [
        Box((-9, 0, -9), (9, 1, 9), _colour(random, 0.3, 0.5, 0.08), 0.02),
        Box((-9, -9, -9), (9, -height, 9), (0.93, 0.93, 0.95), 0.3),
        Box((-9, -9, -9), (left, 0, 9), *wall),
        Box((right, -9, -9), (9, 0, 9), *wall),
        Box((-9, -9, end), (9, 0, 9), *wall, uniform(1.4, 1.6)),
    ]
    for z in uniform(0.9, end - 0.4, random.integers(3, 8)):
        size = (
            uniform(0.4, 1.2),
            float(random.choice([0.45, 0.75, 0.9, 1.9], p=[0.3, 0.3, 0.3, 0.1])),
            uniform(0.4, 0.9),
        )
        boxes.append(_standing(uniform(left, right), z, size, _colour(random, 0.3, 0.6, 0.25), 0.015))
    turn = turned(uniform(-0.45, 0.1), uniform(-0.6, 0.6), uniform(-0.1, 0.1))
    return Scene(boxes, (0, 0, 0), np.array([0, -uniform(1.3, 1.6), 0]), turn)


def save_scenes(folder: Path, build: Callable[[Random], Scene], rig: Rig, seeds: range, with_truth: bool) -> None:
    """left/ and right/ to train on, or images/ and depth/ to score on."""

    def save(seed: int) -> None:
        scene, name = build(np.random.default_rng(seed)), f"{seed:06d}"
        image, depth_m = render(scene, rig.left)
        write_image(folder / ("images" if with_truth else "left") / f"{name}.png", image)
        if with_truth:
            (folder / "depth").mkdir(exist_ok=True)
            np.save(folder / "depth" / f"{name}.npy", depth_m)
        else:
            write_image(folder / "right" / f"{name}.png", render(scene, rig.right, rig.baseline_m)[0])

    for _ in track(parallel_map(save, seeds), f"Rendering {folder}", len(seeds)):
        pass
    camera = rig.left
    values = {"size": camera.size, "focal_px": camera.fx, "baseline_m": rig.baseline_m}
    write_bytes(
        folder / "rig.toml",
        tomli_w.dumps(values | {"cx": camera.cx, "cy": camera.cy, "right_cx": rig.right_cx}).encode(),
    )
