"""What the matches settle: the lens model, the views' order, and row errors."""

import json

import cv2
import numpy as np
import pytest
from helpers import pairs_of
from test_check import RAW, save

import fusedepth
from fusedepth import UserError
from fusedepth.inspection import inspect_source
from fusedepth.media.images import decode_image, images_in
from fusedepth.model.camera_options import CameraOptions
from fusedepth.recordings.source import Source


def footage_of(data, **options):
    return inspect_source(Source(data=data, **options))[0]


@pytest.mark.parametrize(
    ("case", "baseline", "boards_m"),
    [
        ("zed-mini", None, (3, 4.5)),
        ("zed-2", None, (3, 4.5)),
        ("unflagged-fisheye-1", 0.063907, (7.5, 11.25)),
        ("unflagged-fisheye-2", 0.109961, (3, 4.5)),
        ("mislabelled-fisheye", 0.064, (3, 4.5)),
        ("npz", 0.101290, (3, 4.5)),
        ("oak", None, (3, 4.5)),
        ("ost", None, (3, 4.5)),
    ],
)
def test_boards_stand_at_their_distances(data, case, baseline, boards_m):
    footage = footage_of(data / "cases" / case, baseline=baseline)
    assert footage.fault is None and footage.agreement.row_error_px < 0.1
    pixels, rig = footage.agreement.pixels[0], footage.rig
    depth_m = rig.depth_m_from_disparity((pixels[:, 0, 0] - pixels[:, 1, 0]) / rig.left.width)
    for board_m in boards_m:
        on_board = depth_m[np.abs(depth_m / board_m - 1) < 0.1]
        assert len(on_board) > 5 and np.median(on_board) == pytest.approx(board_m, rel=0.02)


def test_the_users_lens_model_is_refused_if_clearly_wrong(cli, data):
    command = "check", data / "cases/unflagged-fisheye-2", "--baseline", 0.11
    cli(*command, "--no-fisheye").refused("fisheyes", "--no-fisheye")
    assert "raw fisheye" in cli(*command, "--fisheye").ok().out


def test_a_lens_model_that_nothing_settles_is_asked_for(cli, scenes, tmp_path):
    # Through so long a lens, both models fit.
    camera = {"K": [[3000, 0, 159.5], [0, 3000, 47.5], [0, 0, 1]], "D": [0.01, 0, 0, 0]}
    path = tmp_path / "a.json"
    path.write_text(json.dumps({"left": camera, "right": camera, "R": [0, 0, 0], "T": [-1, 0, 0]}))
    command = "check", scenes / "few", "--calibration", path, "--baseline", 0.54
    cli(*command).refused("--fisheye or --no-fisheye")
    assert "fisheye" not in cli(*command, "--no-fisheye").ok().out

    with pytest.raises(UserError, match="distortion_model"):
        CameraOptions([path]).choice_for((320, 96), tuple(RAW.lenses))
    trained = footage_of(scenes / "few", calibration=path, baseline=0.54, fisheye=True).rectification.lenses[0]
    assert CameraOptions([path]).choice_for((320, 96), (trained,)).camera == trained
    path.write_text(json.dumps(camera | {"distortion_model": "fisheye"}))
    assert CameraOptions([path]).choice_for((320, 96), ()).camera == trained


def test_converged_views_are_never_inverted(cli, data, tmp_path):
    pair = [decode_image(data / f"cases/converged/{side}/0.jpg") for side in ("left", "right")]
    folder = save(tmp_path / "a", [[cv2.resize(view, (912, 684), interpolation=cv2.INTER_AREA) for view in pair]])
    assert fusedepth.check(folder).disparity_px == pytest.approx((-19, 8), abs=2.5)
    cli("check", folder, "--swap").refused("are swapped")
    for order in ([], ["--swap"]):
        cli("check", folder, "--focal", 900, "--baseline", 0.07, *order).refused("swapped", "converge")


def test_a_rig_that_is_upside_down_is_not_taken_as_converged(cli, scenes, tmp_path):
    save(tmp_path / "a", [[view[::-1, ::-1] for view in pair] for pair in pairs_of(scenes / "few")])
    cli("check", "a").refused("swapped", "converge")
    cli("check", "a", "--swap").ok()


def test_hobby_rigs(cli, data):
    assert fusedepth.check(data / "cases/hobby").baseline_m == pytest.approx(0.0606, abs=1e-4)
    cli("check", data / "cases/hobby-swapped").refused("are swapped", "--swap")
    assert fusedepth.check(data / "cases/hobby-swapped", swap=True).baseline_m == pytest.approx(0.063119, abs=1e-6)


def test_a_steady_row_error_is_taken_out_and_a_good_rig_is_left_alone(scenes, tmp_path):
    good = footage_of(scenes / "few")
    assert not good.rectification.is_needed and not good.notes

    def sagged(name, drops_px):
        turns = (
            cv2.getRotationMatrix2D((159.5, 47.5), 0.3, 1) + np.array([[0, 0, 0], [0, 0, drop]]) for drop in drops_px
        )
        pairs = [
            (left, cv2.warpAffine(right, turn, (320, 96)))
            for (left, right), turn in zip(pairs_of(scenes / "few"), turns)
        ]
        return footage_of(save(tmp_path / name, pairs), focal=190, baseline=0.54)

    steady = sagged("steady", [1.8] * 6)
    assert steady.fault is None and steady.agreement.row_error_px < 0.2
    assert steady.rectification == footage_of(tmp_path / "steady", focal=190, baseline=0.54).rectification
    assert steady.rectification.views()[0].is_resize
    assert steady.parallax(0.5) == pytest.approx(good.parallax(0.5), rel=0.1)
    assert "out of step" in sagged("shaking", [0.8, -0.8] * 3).fault
    assert "px apart" in sagged("far out", [5] * 6).fault


def test_small_frames_out_of_step_are_refused_within_the_row_limit(cli, data, tmp_path):
    drive = data / "kitti-630/train/2011_09_26/2011_09_26_drive_0013_sync"
    lefts, rights = (images_in(drive / f"image_0{camera}/data") for camera in (2, 3))
    pairs = zip(lefts[::25], rights[1::25])
    save(tmp_path / "a", [[cv2.resize(decode_image(path), (416, 128)) for path in pair] for pair in pairs])
    cli("check", "a").refused("out of step")


def test_options_with_nothing_to_do_are_refused(cli, scenes, tmp_path):
    few = scenes / "few"
    cli("check", few, "--resized").refused("--resized")
    cli("check", few, "--focal", 190, "--baseline", 0.54, "--resized").refused("--resized")
    cli("check", few, "--fisheye").refused("--fisheye")
    (save(tmp_path / "raw", map(RAW.frames, pairs_of(few))) / "rig.toml").write_text(RAW.text())
    cli("check", "raw", "--focal", 190).refused("raw", "--focal")
