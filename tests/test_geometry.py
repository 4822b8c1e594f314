from dataclasses import astuple

import cv2
import numpy as np
import pytest
import torch

from fusedepth.dataset.augment import Draw, zoom
from fusedepth.demo.render import render
from fusedepth.demo.scenes import street
from fusedepth.geometry.camera import Camera, Rig
from fusedepth.geometry.rectification import Rectification
from fusedepth.geometry.view import Lens, View, resize
from fusedepth.geometry.warp import columns_from_shift, disparity_from_q, sample_columns, seen_from_right
from fusedepth.network.coordconv import coordinates_from_extent


def test_resizing_keeps_pixel_centres():
    assert astuple(Camera(100, 50, 80, 80, 49.5, 9.5).resized((50, 10))) == pytest.approx((50, 10, 40, 16, 24.5, 1.5))


def test_depth_allows_for_differing_principal_points():
    rig = Rig(Camera(1000, 500, 700, 700, 480, 250), 510, 0.2)
    assert rig.depth_m_from_disparity(np.array(0.04)) == pytest.approx(700 * 0.2 / (40 + 30))
    assert rig.mirrored().offset == pytest.approx(rig.offset)
    assert rig.mirrored().mirrored() == rig


def test_warping_shifts_by_the_disparity():
    image = torch.arange(10.0).view(1, 1, 1, 10)
    disparity = disparity_from_q(torch.full((1, 1, 1, 10), 0.6), torch.tensor([0.5]), torch.tensor([0.05]))
    warped = sample_columns(image, columns_from_shift(-disparity))
    assert warped.flatten().tolist() == pytest.approx([0, 0, 0, 0.5, 1.5, 2.5, 3.5, 4.5, 5.5, 6.5])


def test_warping_has_the_right_gradients():
    torch.manual_seed(0)
    image, columns = torch.rand(1, 2, 3, 8).double(), torch.rand(1, 1, 3, 8).double() * 7
    assert torch.autograd.gradcheck(sample_columns, (image.requires_grad_(), columns.requires_grad_()))


def test_a_near_object_hides_the_background_to_its_left():
    disparity_px = torch.tensor([1.0, 1, 1, 1, 1, 3, 3, 1]).view(1, 1, 1, 8)
    assert seen_from_right(columns_from_shift(-disparity_px / 8)).flatten().tolist() == [
        0,
        1,
        1,
        1,
        0,
        1,
        1,
        1,
    ]


def test_an_off_centre_rig_warps_as_well_mirrored():
    rig = Rig(Camera(320, 96, 190, 190, 130, 40), 141, 0.4)
    scene = street(np.random.default_rng(3))
    (left, left_m), (right, right_m) = render(scene, rig.left), render(scene, rig.right, rig.baseline_m)

    def error(rig, target, source, depth_m):
        q = torch.tensor(np.nan_to_num(rig.left.relative_focal / depth_m))[None, None]
        shift = -disparity_from_q(q, torch.tensor([rig.baseline_m]), torch.tensor([rig.offset]))
        warped = sample_columns(torch.tensor(source / 255).permute(2, 0, 1)[None], columns_from_shift(shift))
        return np.median(np.abs(warped[0].permute(1, 2, 0).numpy() - target / 255))

    plain = error(rig, left, right, left_m)
    assert plain < 0.01
    assert error(rig.mirrored(), right[:, ::-1], left[:, ::-1], right_m[:, ::-1]) == pytest.approx(plain, rel=0.15)


def test_coordinates_are_half_sizes_about_the_principal_point():
    extent = torch.tensor([Camera(4, 2, 1, 1, 1.0, 0.0).extent()])
    rows, columns, radius = coordinates_from_extent(extent, 2, 4)[0]
    assert columns[0].tolist() == [-0.5, 0, 0.5, 1]
    assert rows[:, 0].tolist() == [0, 1]
    assert radius[1, 3] == pytest.approx(2**0.5)


@pytest.mark.parametrize("seed", range(5))
def test_coordinates_stay_true_under_zoom_and_crop(seed):
    random = np.random.default_rng(seed)
    rig, factor = Rig(Camera(64, 32, 50, 50, *random.uniform(10, 25, 2)), 30, 0.1), random.uniform(1.2, 2)
    draw = Draw(zoom=factor, corner=tuple(random.uniform(0.02, 0.98 - 1 / factor, 2)))
    whole = coordinates_from_extent(torch.tensor([rig.left.extent()]).float(), 32, 64)
    extent = draw.applied_to(rig).left.extent(factor)
    moved = zoom(whole.contiguous(), torch.tensor([[factor, *draw.corner]]).float(), "bilinear")
    assert torch.allclose(
        coordinates_from_extent(torch.tensor([extent]).float(), 32, 64)[:, :2], moved[:, :2], atol=1e-4
    )


@pytest.mark.parametrize("fisheye", [False, True])
@pytest.mark.parametrize("seed", range(4))
def test_rectified_points_share_a_row_and_give_their_distance(seed, fisheye):
    random = np.random.default_rng(seed)
    lenses = [
        Lens(
            Camera(640, 480, *random.uniform(400, 410, 2), *random.normal((320, 240), 8)),
            (-0.2, 0.04, 0.001, 0),
            fisheye,
        )
        for _ in range(2)
    ]
    turn, shift = random.normal(0, 0.03, 3), random.normal((-0.2, 0, 0), 0.01)
    points = random.uniform((-1, -1, 2), (1, 1, 9), (50, 3))
    rectification = Rectification.of_pose(*lenses, cv2.Rodrigues(turn)[0], shift)
    project = cv2.fisheye.projectPoints if fisheye else cv2.projectPoints
    left, right = (
        view.project(
            view.lens.rays(project(points[None], *pose, view.lens.camera.matrix, np.array(view.lens.distortion))[0])
        )[0]
        for view, pose in zip(rectification.views(), [(np.zeros(3), np.zeros(3)), (turn, shift)])
    )
    assert left[:, 1] == pytest.approx(right[:, 1], abs=0.02)
    z_m = (points @ np.reshape(rectification.rotations[0], (3, 3)).T)[:, 2]
    assert rectification.rig.depth_m_from_disparity((left[:, 0] - right[:, 0]) / 640) == pytest.approx(z_m, rel=2e-3)


def test_depth_comes_back_as_z_of_the_raw_camera():
    lens = Lens(Camera.centred((200, 100), 150), (-0.2, 0.03, 0, 0))
    turn = cv2.Rodrigues(np.array([0.0, 0.2, 0.0]))[0]
    view = View(lens, Camera.centred((100, 50), 75), tuple(turn.ravel()))
    # A wall 5 m ahead of the raw camera, as the turned one sees it.
    wall_m = 5 / (Lens(view.camera).pixel_rays() @ turn)[..., 2]
    depth_m = view.depth_m_from_q((view.camera.relative_focal / wall_m).astype(np.float32))
    assert np.isnan(depth_m[:, -10:]).all()
    assert depth_m[30:70, 20:140] == pytest.approx(5, rel=2e-3)


def test_shrinking_does_not_alias():
    stripes = np.tile(np.array([0, 255], np.uint8), (64, 300))
    assert np.abs(resize(stripes, (130, 16)).astype(int) - 128).max() < 30
