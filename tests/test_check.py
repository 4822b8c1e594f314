import json
import re
import shutil

import cv2
import numpy as np
import pytest
import yaml
from helpers import RawRig, pairs_of
from test_recordings import write_bag

import fusedepth
from fusedepth.calibration import load_documents, read_calibration
from fusedepth.calibration.formats import FrameFacts
from fusedepth.geometry.camera import Camera
from fusedepth.geometry.view import Lens
from fusedepth.media.images import decode_image, encode_image, write_image

RAW = RawRig()


def save(folder, pairs, names=("left", "right")):
    for number, pair in enumerate(pairs):
        for name, frame in zip(names, pair):
            write_image(folder / name / f"{number}.png", frame)
    return folder


def camchain(lenses, rotation, translation_m):
    cameras = {
        f"cam{number}": {
            "intrinsics": [lens.camera.fx, lens.camera.fy, lens.camera.cx, lens.camera.cy],
            "distortion_model": "radtan",
            "distortion_coeffs": list(lens.distortion),
            "resolution": [320, 96],
        }
        for number, lens in enumerate(lenses)
    }
    cameras["cam1"]["T_cn_cnm1"] = np.vstack([np.column_stack([rotation, translation_m]), [0, 0, 0, 1]]).tolist()
    return yaml.dump(cameras)


@pytest.fixture
def few(scenes):
    return scenes / "few"


def test_swapped_views(cli, few):
    cli("check", few / "right", "--right", few / "left").refused("swapped", "--swap")
    assert cli("check", few / "right", "--right", few / "left", "--swap", "--json").json()["baseline_m"] == 0.54


def test_identical_views(cli, few):
    cli("check", few / "left", "--right", few / "left").refused("identical")


@pytest.mark.parametrize(("baseline", "words"), [("0", "zero"), ("-0.54", "sign"), ("540", "millimetres")])
def test_impossible_baselines(cli, few, tmp_path, baseline, words):
    (tmp_path / "rig.toml").write_text(f"size = [320, 96]\nfocal_px = 190\nbaseline_m = {baseline}")
    cli("check", few, "--calibration", "rig.toml").refused(words)
    cli("check", few, "--focal", 190, "--baseline", baseline).refused("--baseline")


def test_a_calibration_that_lists_the_right_camera_first_is_reordered(cli, few, tmp_path):
    pairs = [RAW.frames(pair) for pair in pairs_of(few)]
    text = camchain(RAW.lenses[::-1], RAW.rotation.T, -RAW.rotation.T @ RAW.translation_m)
    for names in (("cam1", "cam0"), ("left", "right")):
        folder = save(tmp_path / names[0], pairs, names)
        (folder / "camchain.yaml").write_text(text)
        outcome = cli("check", folder, "--json")
        assert outcome.json()["baseline_m"] == pytest.approx(0.54)
        assert "reordered" in outcome.err


def test_a_translation_with_the_wrong_sign(cli, few, tmp_path):
    folder = save(tmp_path / "raw", map(RAW.frames, pairs_of(few)))
    (folder / "camchain.yaml").write_text(camchain(RAW.lenses, RAW.rotation, -RAW.translation_m))
    cli("check", folder).refused("sign")


def test_rectified_footage_is_not_rectified_again(cli, few, tmp_path):
    (tmp_path / "raw.toml").write_text(RAW.text())
    cli("check", few, "--calibration", "raw.toml").refused("rectified already", "--focal")
    assert cli("check", few, "--calibration", "raw.toml", "--focal", 190, "--json").json()["focal_px"] == 190


def test_frames_out_of_step(cli, data, tmp_path):
    drive = data / "kitti-630/train/2011_09_26/2011_09_26_drive_0013_sync"
    lines = [f"{drive}/image_02/data/{i:010d}.avif {drive}/image_03/data/{i + 1:010d}.avif" for i in range(0, 100, 20)]
    (tmp_path / "list.txt").write_text("\n".join(lines))
    cli("check", "list.txt").refused("px apart", "not rectified", "out of step")


def test_another_resolution_needs_the_users_word_and_the_rows_to_agree(cli, few, tmp_path):
    pairs = [RAW.frames(pair) for pair in pairs_of(few)]
    (tmp_path / "raw.toml").write_text(RAW.text())
    save(tmp_path / "resized", [[cv2.resize(frame, (480, 144)) for frame in pair] for pair in pairs])
    cli("check", "resized", "--calibration", "raw.toml").refused("320x96", "480x144", "--resized")
    result = cli("check", "resized", "--calibration", "raw.toml", "--resized", "--json").json()
    assert result["focal_px"] == pytest.approx(205 * 1.5)
    save(tmp_path / "cropped", [[frame[:60, :200] for frame in pair] for pair in pairs])
    cli("check", "cropped", "--calibration", "raw.toml", "--resized").refused("px apart")


def test_an_unstated_unit_is_asked_for(cli, few, tmp_path):
    storage = cv2.FileStorage(str(tmp_path / "stereo.yml"), cv2.FILE_STORAGE_WRITE)
    for key, shift in (("P1", 0), ("P2", -190 * 54.0)):
        storage.write(key, np.array([[190, 0, 159.5, shift], [0, 190, 47.5, 0], [0, 0, 1, 0]]))
    storage.release()
    cli("check", few, "--calibration", "stereo.yml").refused("unit", "--baseline")
    cli("check", few, "--calibration", "stereo.yml", "--resized").refused("states no image size")
    assert cli("check", few, "--calibration", "stereo.yml", "--baseline", 0.54, "--json").json()["baseline_m"] == 0.54


def test_another_folders_calibration_is_not_picked_up(cli, few, tmp_path):
    shutil.copy(few / "rig.toml", tmp_path)
    assert cli("check", save(tmp_path / "other", pairs_of(few)), "--json").json()["baseline_m"] is None


def test_exposure_mismatch_is_measured(cli, few, tmp_path):
    save(tmp_path / "dim", [(left, (right * 0.7).astype(np.uint8)) for left, right in pairs_of(few)])
    assert cli("check", "dim", "--json").json()["exposure_ratio"] == pytest.approx(0.7, abs=0.02)


@pytest.mark.parametrize("fisheye", [False, True])
def test_checkerboard_footage_gives_the_rig(cli, tmp_path, fisheye):
    lens = Lens(
        Camera.centred((480, 360), 260 if fisheye else 400),
        (0.02, 0, 0, 0) if fisheye else (-0.15, 0.03, 0, 0),
        fisheye,
    )
    rays, random = lens.resized((960, 720)).pixel_rays(), np.random.default_rng(0)

    def photograph(turn, corner):
        origin, directions = -corner @ turn, rays @ turn
        x, y = np.moveaxis((origin + directions * (-origin[2] / directions[..., 2:]))[..., :2] / 0.04, 2, 0)
        is_black = (np.floor(x) + np.floor(y)) % 2 * (x > -1) * (x < 7) * (y > -1) * (y < 4)
        return cv2.resize((230 - 200 * is_black).astype(np.uint8), (480, 360), interpolation=cv2.INTER_AREA)

    poses = [
        (
            cv2.Rodrigues(random.uniform(-0.5, 0.5, 3))[0],
            random.uniform((-0.15, -0.15, 0.45), (0.0, 0.03, 0.6)),
        )
        for _ in range(12)
    ]
    save(
        tmp_path / "board",
        [[photograph(turn, corner - (shift, 0, 0)) for shift in (0, 0.08)] for turn, corner in poses],
    )
    cli("calibrate", "board", "--board", "7x4", "--square", 0.04, *["--fisheye"] * fisheye).ok()
    rig = read_calibration(load_documents([tmp_path / "rig.toml"]), FrameFacts((480, 360))).rectification.rig
    assert (rig.baseline_m, rig.left.fx) == pytest.approx((0.08, lens.camera.fx), rel=0.015)


def test_resized_kitti_frames_with_a_calibration_that_states_no_size(cli, data, tmp_path):
    drive = data / "kitti-630/train/2011_09_26/2011_09_26_drive_0023_sync"
    pair = [decode_image(drive / f"image_0{camera}/data/0000000000.avif") for camera in (2, 3)]
    save(tmp_path / "small", [[cv2.resize(frame, (1024, 320)) for frame in pair]])
    command = "check", "small", "--calibration", data / "calibrations/kitti_object/000001.txt"
    cli(*command).refused("1242x375", "--resized")
    assert cli(*command, "--resized", "--json").json()["focal_px"] == pytest.approx(594.9, abs=0.1)


def test_options_that_do_not_apply_are_refused(cli, few):
    cli("check", few / "left", "--right", few / "right", "--list", "some.txt").refused("--list")
    cli("check", few, "--time-offset", 1).refused("--time-offset")


@pytest.mark.parametrize(("name", "shades"), [("a.png", [255, 20]), ("a.png", [1, 0]), ("a.jpg", [255, 0])])
def test_masks_as_people_paint_them(cli, scenes, tmp_path, name, shades):
    write_image(tmp_path / name, np.repeat(shades, [67, 29]).astype(np.uint8)[:, None].repeat(320, 1))
    assert "hides 30%" in cli("check", scenes / "few", "--mask", name).ok().out
    cli("check", scenes / "few", "--mask", scenes / "few/left/000000.png").refused("black where")


def test_it_says_how_much_of_a_wide_lens_is_kept(cli, data):
    assert re.search(r"depth for (9[89]|100)% of the left frame", cli("check", data / "rigs/euroc").ok().out)


def test_python_gives_the_commands_figures_and_writes_nothing(cli, few, tmp_path, capsys):
    rig = fusedepth.check(few, calibration=few / "rig.toml")
    assert (rig.baseline_m, rig.size, rig.recordings[0].pairs) == (0.54, (320, 96), 6)
    assert not any([*capsys.readouterr(), *tmp_path.iterdir()])
    assert cli("check", few, "--json").json() == json.loads(json.dumps(rig.as_dict()))
    with pytest.raises(fusedepth.UserError, match="swap=True"):
        fusedepth.check(few / "right", right=few / "left", focal=190, baseline=0.54)


@pytest.mark.parametrize("name", ["a.png", "a.jpg"])
def test_only_our_own_picture_is_replaced(cli, few, tmp_path, name):
    for _ in range(2):
        cli("check", few, "--picture", name).ok()
    lawn = np.full((300, 1800, 3), (40, 200, 40), np.uint8)
    for content in (encode_image(lawn, name[1:]), b"notes"):
        (tmp_path / name).write_bytes(content)
        cli("check", few, "--picture", name).refused(name, "exists already")
        assert (tmp_path / name).read_bytes() == content


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"data": "all.toml"}, "manifest"),
        ({"square": 25}, "square= is"),
        ({"board": "9x6"}, "board"),
        ({"board": (6, 6)}, "two different counts"),
        ({"out": "rig.yaml"}, "toml"),
        ({"baseline": 0.1}, "baseline= does not apply"),
    ],
)
def test_calibrate_refuses_what_cannot_apply(few, tmp_path, changes, words):
    with pytest.raises(fusedepth.UserError, match=words):
        fusedepth.calibrate(**{"data": few, "board": (9, 6), "square": 0.025, "out": tmp_path / "a.toml"} | changes)


def test_a_bags_topics_choose_the_cameras_of_a_chain(cli, few, tmp_path):
    write_bag(tmp_path / "a.bag", "ros1", pairs_of(few), "rgb8")
    camera = {"intrinsics": [190, 190, 159.5, 47.5], "distortion_model": "none", "resolution": [320, 96]}
    topics = [f"/{name}/image" for name in ("left", "middle", "right")]
    step = {"T_cn_cnm1": (np.eye(4) - 0.27 * np.eye(4, k=3)).tolist()}
    chain = {f"cam{number}": camera | step | {"rostopic": topic} for number, topic in enumerate(topics)}
    (tmp_path / "chain.yaml").write_text(yaml.dump(chain))
    for chosen in ([], ["--topics", *topics[::2]], ["--topics", *topics[::-2]]):
        result = cli("check", "a.bag", "--calibration", "chain.yaml", *chosen, "--json").json()
        assert result["baseline_m"] == pytest.approx(0.54)
