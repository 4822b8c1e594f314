"""The geometry of one moving camera, and the hints that it gives."""

from dataclasses import replace

import numpy as np
import pytest
from drives import CAMERA, driven, frames_of

from fusedepth.demo.render import Box, render
from fusedepth.demo.scenes import CAMERA_HEIGHT_M, ROOM_RIG, room, turned
from fusedepth.geometry.camera import Camera, Rig
from fusedepth.geometry.motion import Motion, angle_of, inverse_depths, motion_between, parallax_between, unit
from fusedepth.geometry.view import Lens
from fusedepth.hints.measured import MeasuredHints
from fusedepth.hints.source import Scene, Shot
from fusedepth.media.images import grey
from fusedepth.odometry.bundle import adjusted
from fusedepth.odometry.clocks import clock_fault
from fusedepth.odometry.focal import bent_lens, fit_lens, focal_of_fov, fov_of
from fusedepth.odometry.ground import ground_plane
from fusedepth.odometry.overlays import bonnet_in, find_overlays
from fusedepth.odometry.tracking import levelled
from fusedepth.odometry.walk import Step
from fusedepth.recordings.travel import Travel

GROUND = np.array([0, 1 / CAMERA_HEIGHT_M, 0])


def between(a, b):
    return Motion(b.rotation.T @ a.rotation, b.rotation.T @ (a.position - b.position))


def rays_of(points):
    return points / points[:, 2:]


@pytest.mark.parametrize("seed", range(8))
def test_motion_and_depth_are_found_in_any_direction_despite_false_tracks(seed):
    random = np.random.default_rng(seed)
    truth = Motion(turned(*random.normal(0, 0.05, 3)), unit(random.normal(size=3)))
    points = random.uniform((-6, -4, 6), (6, 4, 25), (300, 3))
    first, second = rays_of(points), rays_of(points @ truth.rotation.T + truth.shift)
    assert 1 / inverse_depths(first, second, truth)[0] == pytest.approx(points[:, 2], rel=1e-4)
    second[:, :2] += random.normal(0, 3e-4, (300, 2)) + (np.arange(300) < 60)[:, None] * random.normal(
        0, 0.05, (300, 2)
    )
    found = motion_between(first, second, 2e-3)
    assert angle_of(found.rotation @ truth.rotation.T) < 2e-3
    assert found.shift @ truth.shift > 0.999
    there_and_back = truth.then(truth.reversed())
    assert np.allclose(there_and_back.rotation, np.eye(3)) and np.allclose(there_and_back.shift, 0)


def test_turning_on_the_spot_has_no_parallax():
    rays = rays_of(np.random.default_rng(0).uniform((-1, -1, 2), (1, 1, 3), (50, 3)))
    assert parallax_between(rays, rays_of(rays @ turned(0.1, 0.2, 0.05).T)).max() < 1e-6


@pytest.mark.parametrize("order", [1, -1])
def test_the_ground_is_found_at_the_cameras_height_forwards_and_reversing(order):
    before, after = driven(3)[:2][::order]
    images = np.stack([levelled(grey(image)) for image in frames_of([after, before])])
    motion = between(after, before)
    length_m = np.linalg.norm(motion.shift)
    plane = ground_plane(images, np.ones(images[0].shape, bool), CAMERA, motion.scaled(1 / length_m))
    assert plane / length_m == pytest.approx(GROUND, abs=0.015)
    blank = np.full_like(images, 128)
    assert ground_plane(blank, np.ones(images[0].shape, bool), CAMERA, motion.scaled(1 / length_m)) is None


def hinted_m(scenes, camera, baseline_m, ground=None):
    """For the first scene, from the others. Also its truth."""
    images, truths_m = zip(*(render(scene, camera) for scene in scenes))
    valid = np.ones((2, *truths_m[0].shape), bool)
    scene = Scene(Rig(camera, camera.cx, baseline_m), valid, valid, 0.2, 0, ground)
    motions = tuple(between(scenes[0], other) for other in scenes[1:])
    hints = MeasuredHints()(scene, Shot(images[0][None], np.stack(list(map(grey, images))), motions))
    return camera.relative_focal / np.where(hints.weight[0] > 0, hints.q[0], np.nan), truths_m[0]


@pytest.mark.parametrize("step_m", [(0.1, 0, 0), (0, 0.1, 0), (0, 0, 0.2), (-0.07, 0.02, -0.1)])
def test_hints_are_the_true_depth_whichever_way_the_camera_goes(step_m):
    scene = room(np.random.default_rng(1))
    moved = [
        replace(
            scene, position=scene.position + scene.rotation @ step_m * n, rotation=scene.rotation @ turned(0, n / 50)
        )
        for n in (0, -1, 1, 2)
    ]
    depth_m, truth_m = hinted_m(moved, ROOM_RIG.left, 0.08)
    errors = (depth_m / truth_m - 1)[np.isfinite(depth_m)]
    assert len(errors) > 0.4 * truth_m.size
    assert abs(np.median(errors)) < 0.015 and np.abs(errors).mean() < 0.06


@pytest.mark.parametrize("pace", [0, 1, 0.5, -1])
def test_traffic_is_hinted_neither_as_a_hole_nor_as_too_near(pace):
    """`pace` is the car's speed over the camera's."""
    scenes, camera = [driven(3, turn=0)[at] for at in (2, 1, 3, 0, 4)], CAMERA.resized((640, 192))

    def with_car(scene):
        z = 11 + pace * (scene.position[2] - scenes[0].position[2])
        # Its near end alone, since the renderer's texture would slide along a moving side.
        return replace(scene, boxes=[*scene.boxes, Box((1.4, -1.5, z), (3.2, 0, z + 0.01), (0.6, 0.3, 0.3), 0.04)])

    depth_m, truth_m = hinted_m(list(map(with_car, scenes)), camera, 0.5, GROUND)
    car = np.abs(truth_m / render(scenes[0], camera)[1] - 1) > 0.2
    wrong, right = (test(np.abs(np.log(depth_m / truth_m))[car], 0.25).mean() for test in (np.greater, np.less))
    assert wrong < 0.1
    assert right > 0.6 or pace


def test_a_bonnet_and_a_time_stamp_are_found_and_a_plain_street_has_none():
    greys = [grey(frames_of(driven(seed, 1))[0]) for seed in range(16)]
    assert find_overlays(greys).mean() < 0.02
    # A grey bonnet is darker than a sunny road, and brighter than a shaded one.
    assert find_overlays(
        [np.vstack([image[:80] // 3 + 170 * (at % 2), 0 * image[80:] + 110]) for at, image in enumerate(greys)]
    )[80:].all()
    random = np.random.default_rng(0)
    digits = random.integers(0, 2, (4, 20)).repeat(2, 0).repeat(3, 1) * 255
    for image in greys:
        image[80:] = image[80:] // 8 + 200  # a shiny one
        image[4:12, 10:70] = digits
        image[4:12, 40:46] = random.integers(0, 2, (8, 6)) * 255
    found = find_overlays(greys)
    assert found[80:].all() and found[4:12, 10:70].all() and found[24:70].mean() < 0.03
    assert bonnet_in(found)[80:].all() and not bonnet_in(found)[:60].any()
    found[:, 150:170] = False  # as between two lane lines
    assert not bonnet_in(found).any()


@pytest.mark.parametrize("bend", [0, 0.5, 1.0])
def test_a_lens_is_estimated_from_turns_but_not_from_a_straight_drive(bend):
    size, random = (640, 360), np.random.default_rng(0)
    lens = bent_lens(size, focal_of_fov(640, 100, bend), bend)
    assert fov_of(lens) == pytest.approx(100, abs=0.3)

    def moves(turn):
        for _ in range(16):
            motion = Motion(turned(*random.normal(0, turn, 3)), unit(random.normal((0, 0, 1), 0.3)))
            pixels = random.uniform((40, 30), (600, 330), (150, 2))
            seen = rays_of(lens.rays(pixels) * random.uniform(8, 40, (150, 1)) @ motion.rotation.T + motion.shift)
            radius, root = np.linalg.norm(seen[:, :2], axis=1, keepdims=True), np.sqrt(1 - bend + 1e-9)
            found = seen[:, :2] / radius * np.tan(root * np.arctan(radius)) / root * lens.fx + (lens.cx, lens.cy)
            yield np.stack([pixels, found + random.normal(0, 0.2, (150, 2))], axis=1), motion

    start = Lens(Camera.centred(size, 380))
    fit = fit_lens(list(moves(0.05)), start, None, None)
    assert fit.is_known and fit.lens.fisheye == bool(bend)
    assert fit.lens.fx == pytest.approx(lens.fx, rel=0.03)
    assert fit_lens(list(moves(0.05)), start, None, 100).lens.fx == pytest.approx(lens.fx, rel=0.03)
    assert not fit_lens(list(moves(0.001)), start, None, None).is_known


def steps_of(lengths, random, stride=1, count=0):
    """Straight ahead, with `count` tracks each that are all false."""
    pixels = random.uniform(0, 96, (len(lengths), count, 2, 2)).astype(np.float32)
    ahead, growths = Motion(np.eye(3), np.array([0, 0, -1.0])), np.diff(np.log(lengths), prepend=np.nan)
    return [
        Step(at * stride, at * stride + 1, ahead, pixels[at], np.arange(count), np.ones(count), growth, None, 1)
        for at, growth in enumerate(growths)
    ]


@pytest.mark.filterwarnings("error")
def test_an_adjustment_that_diverges_changes_nothing():
    steps = steps_of(np.ones(40), np.random.default_rng(0), count=40)
    assert all(step.motion.turn == 0 for step in adjusted(steps, CAMERA))


def test_a_noisy_log_of_smooth_speeds_is_told_from_a_shifted_one_and_from_another_drives():
    random, times_s, seconds = np.random.default_rng(0), np.arange(601) / 10, np.arange(61.0)

    def speed(at_s):
        return 9 + 4 * np.sin(at_s / 5) + 2 * np.sin(at_s / 2.3)

    lengths_m = speed(times_s[:-1] + 0.05) / 10
    steps, heights = steps_of(lengths_m, random), lengths_m / 1.5 * random.normal(1, 0.03, 600)

    def fault(speeds, late_s=0):
        path_m = np.cumsum([0, *(speeds[1:] + speeds[:-1]) / 2 + random.normal(0, 0.3, 60)])
        return clock_fault(
            steps, heights, times_s, Travel("log", seconds + late_s, np.outer(path_m, (1, 0, 0))), True, 0
        )

    assert fault(speed(seconds)) is None
    assert float(fault(speed(seconds), 2).split()[-1][:-1]) == pytest.approx(-2, abs=0.3)
    assert "out of step" in fault(speed(seconds), 50)  # it covers a sixth of the frames
    assert "out of step" in fault(np.full(61, 9.0))
