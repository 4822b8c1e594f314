"""Rendered footage from one moving camera."""

from dataclasses import replace

import numpy as np
from helpers import RIG

from fusedepth.demo.render import render
from fusedepth.demo.scenes import street, turned

CAMERA = RIG.left


def driven(seed, count=12, turn=0.03):
    """The scene at each frame of a drive that weaves, and speeds up and slows down."""
    scene = street(np.random.default_rng(seed))
    clear = [
        box for box in scene.boxes if box.low[0] > 1.3 or box.high[0] < -1.3 or box.low[1] > -0.05 or box.low[2] > 20
    ]
    clear = [replace(box, grain_m=box.grain_m * (1 + 0.13 * seed)) for box in clear]  # no two streets share a road
    position, yaw, scenes = scene.position, 0.0, []
    for frame in range(count):
        scenes.append(replace(scene, boxes=clear, position=position, rotation=turned(0, yaw)))
        change = turn * np.cos(0.9 * frame + 0.45) * (-1) ** seed
        position = position + turned(0, yaw + change / 2)[:, 2] * (0.75 + 0.25 * np.sin(0.6 * frame + seed))
        yaw += change
    return scenes


def frames_of(scenes, lens=CAMERA):
    return [render(scene, lens)[0] for scene in scenes]


def poses_text(scenes, scale=1.0):
    """In KITTI's form, but in axes and with a mounting that the camera knows nothing of."""
    world, mount = turned(0.4, 2.0, -1.0), turned(1.2, -0.3, 0.5)
    matrices = [np.column_stack([world @ one.rotation @ mount, world @ one.position * scale]) for one in scenes]
    return "\n".join(" ".join(map(str, matrix.ravel())) for matrix in matrices)
