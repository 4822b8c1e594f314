"""Calibrations as hobbyists' tools save them, and files that cannot be read."""

import json
import pickle
import shutil
import time

import numpy as np
import pytest
import yaml

import fusedepth
from fusedepth import UserError
from fusedepth.calibration import load_documents, read_calibration, read_camera
from fusedepth.calibration.formats import FrameFacts
from fusedepth.training.presets import build_config

K = np.array([[500.0, 0, 322], [0, 500, 236], [0, 0, 1]])
D = np.array([[-0.1, 0.02, 1e-05, 0, 0.01]])
POSE = {"R": np.eye(3), "T": np.array([[-60.0], [0], [0]])}
ARRAYS = {"mtxL": K, "distL": D, "mtxR": K, "distR": D} | POSE
LISTS = {key: value.tolist() for key, value in ARRAYS.items()}
GROUPED = {side: {"camera_matrix": K.tolist(), "dist_coeffs": D.tolist()} for side in ("cam0", "cam1")}
HOLDERS = {
    "npz": lambda at: np.savez_compressed(at / "a.npz", **ARRAYS, map_x=np.zeros((480, 640)), notes={"by": "me"}),
    "npy": lambda at: [np.save(at / f"{key}.npy", value) for key, value in ARRAYS.items()],
    "a file a camera": lambda at: [
        np.savez(at / name, **({"mtx": K, "dist": D} if name != "stereo" else POSE))
        for name in ("left", "right", "stereo")
    ],
    "json": lambda at: (at / "a.json").write_text(json.dumps(LISTS | {"image_size": [480, 640]})),
    "grouped": lambda at: (at / "a.json").write_text(
        json.dumps(GROUPED | {"stereo": {"R": [0, 0, 0], "T": LISTS["T"]}})
    ),
    "yaml": lambda at: (at / "a.yaml").write_text(yaml.dump(LISTS | {"size": (640, 480), "mtxR": LISTS["mtxL"]})),
}


def rectification_of(paths, size, *views):
    return read_calibration(load_documents(paths), FrameFacts(size, views)).rectification


@pytest.mark.parametrize("holder", HOLDERS)
def test_opencvs_arrays_whatever_holds_them(tmp_path, holder):
    HOLDERS[holder](tmp_path)
    found = rectification_of([tmp_path], (640, 480))
    assert (found.frame_size, found.rig.baseline_m, found.rig.left.fx) == ((640, 480), 60, 500)
    assert found.lenses[1].distortion == tuple(D[0])


def test_nothing_is_unpickled(tmp_path):
    class Trap:
        def __reduce__(self):
            return (tmp_path / "sprung").touch, ()

    np.savez(tmp_path / "a.npz", **ARRAYS | {"T": np.array([Trap()])})
    (tmp_path / "a.pkl").write_bytes(pickle.dumps(Trap()))
    for name in ("a.npz", "a.pkl"):
        with pytest.raises(UserError, match="rig file"):
            rectification_of([tmp_path / name], (640, 480))
    assert not (tmp_path / "sprung").exists()


@pytest.mark.parametrize(
    ("name", "size", "focal_px", "baseline"),
    [
        ("npz/stereo_calibration.npz", (640, 480), 723.83, 0.101290),
        ("json/stereo_calibration.json", (320, 240), 209.37, 0.062730),
        ("oak/calib.json", (1280, 720), 577.72, 0.073789),
        ("ost/ost.txt", (640, 480), 515.639, -0.063119),
        ("orb-slam/orb3_EuRoC.yaml", (752, 480), 457.42, 0.110078),
        ("orb-slam/orb2_KITTI04-12.yaml", (1226, 370), 707.09, 0.537151),
        ("orb-slam/orb3_RealSense_D435i.yaml", (848, 480), 430.67, 0.05),
    ],
)
def test_real_files(data, name, size, focal_px, baseline):
    rig = rectification_of([data / "cases" / name], size).rig
    assert (rig.left.size, round(rig.baseline_m, 6)) == (size, baseline)
    assert rig.left.fx == pytest.approx(focal_px, abs=0.01)


def test_zeds_fuller_distortion_wins(data, tmp_path):
    text = (data / "cases/zed-2/SN00000000.conf").read_text()
    only_disto = "\n".join(line for line in text.splitlines() if not line.startswith(("k1=-0.06", "k2=0.04", "k3=-0")))
    for content in (text, only_disto, text.replace("\n", "  ; checked\n")):
        (tmp_path / "SN1.conf").write_text(content)
        terms = rectification_of([tmp_path], (1280, 720)).lenses[0].distortion
        assert terms == (-1.44439, 2.67939, 0.000352861, 3.34753e-06, 0.103744, -1.35324, 2.52438, 0.272006)


def test_a_ros_file_may_name_its_fisheye_apart(data, tmp_path):
    for path in (data / "calibrations/ros/usb_60mm").iterdir():
        (tmp_path / path.name).write_text("camera_model: fisheye\n" + path.read_text())
    assert rectification_of([tmp_path], (640, 480)).lenses[0].fisheye


def test_a_chains_cameras_are_chosen_by_topic_or_folder(tmp_path):
    camera = {"intrinsics": [500, 500, 320, 240], "distortion_model": "none", "resolution": [640, 480]}
    chain = {f"cam{number}": camera | {"rostopic": f"/{name}/image"} for number, name in enumerate("abc")}
    for name, step_m in (("cam1", 0.1), ("cam2", 0.25)):
        chain[name]["T_cn_cnm1"] = (np.eye(4) - step_m * np.eye(4, k=3)).tolist()
    (tmp_path / "camchain.yaml").write_text(yaml.dump(chain))
    for views, baseline_m in {
        ("/a/image", "/c/image/compressed"): 0.35,
        ("c/image", "b/image"): -0.25,
        ("/x/cam0/data/1.png", "/x/cam2/data/1.png"): 0.35,
    }.items():
        assert rectification_of([tmp_path], (640, 480), *views).rig.baseline_m == pytest.approx(baseline_m)
    for views in (("/a/image", "/d/image"), ("left/1.png", "right/1.png")):
        with pytest.raises(UserError, match="which of its 3 cameras"):
            rectification_of([tmp_path], (640, 480), *views)
    with pytest.raises(UserError, match="which of its cameras"):
        read_camera(load_documents([tmp_path]), (640, 480))


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("mine.toml", "size = [320, 96]\nfocal_px = 190  # 80°\nbaseline_m = 0.3".encode("cp1252"), "UTF-8"),
        ("mine.toml", "size = [320, 96]\nfocal_px = 190\nbaseline_m = 0.3".encode("utf-16"), "UTF-8"),
        ("mine.toml", b"focal_px = 190" + b" " * (2 << 20), "limit"),
        ("rig.toml", b"", "rig file"),
        ("stereo_calib.npz", b"PK", "damaged"),
    ],
    ids=range(5),
)
def test_a_calibration_that_cannot_be_read_is_not_passed_over(cli, scenes, tmp_path, name, content, words):
    folder = shutil.copytree(scenes / "few", tmp_path / "a/b")
    shutil.move(folder / "rig.toml", tmp_path / "a")
    (folder / name).write_bytes(content)
    for data in ("a", "a/b"):
        cli("check", data).refused(f"b/{name}", words)


def test_other_files_beside_the_footage_do_no_harm(cli, scenes, tmp_path):
    folder = shutil.copytree(scenes / "few", tmp_path / "a")
    (folder / "calibration notes.txt").write_bytes("80°".encode("cp1252"))
    (folder / "left/pose.json").write_text(json.dumps({key: LISTS[key] for key in "RT"}))
    HOLDERS["npz"](folder)  # what the rig file was typed from
    assert fusedepth.check(folder).baseline_m == 0.54


def test_an_unknown_format_is_answered_with_a_rig_file_to_type(cli, data, tmp_path):
    outcome = cli("check", data / "cases/npz", "--calibration", data / "cases/media/stereoParams.mat")
    outcome.refused("stereoParams.mat", "rig file")
    assert "UTF-8" not in outcome.err
    (tmp_path / "rig.toml").write_text(outcome.err.partition(":\n")[2])
    assert rectification_of([tmp_path], (640, 480)).rig.baseline_m == pytest.approx(0.12)


DEEP = "[" * 2000 + "]" * 2000
LAUGHS = "a0: &a0 {x: 1}\n" + "".join(f"a{n + 1}: &a{n + 1} {{<<: [{f'*a{n},' * 9}]}}\n" for n in range(12))
BOTTOMLESS = {
    "a.toml": f"focal_px = {DEEP}",
    "b.toml": "focal_px = 1\n" + "a." * 2000 + "a = 1",
    "a.yaml": f"cam0:\n  intrinsics: {DEEP}",
    "b.yaml": "cam0:\n  intrinsics:\n  " + "- " * 2000 + "1",
    "c.yaml": LAUGHS + "cam0:\n  intrinsics: *a12",
    "a.yml": f"%YAML:1.0\nK1: !!opencv-matrix\n  data: {DEEP}",
    "b.yml": "%YAML:1.0\n# opencv-matrix\n" + "a: " * 2000 + "1",
    "a.json": f'{{"cameraData": {DEEP}}}',
    "a.xml": '<?xml version="1.0"?><opencv_storage>' + "<a>" * 2000 + "</a>" * 2000 + "</opencv_storage>",
}


@pytest.mark.parametrize("name", BOTTOMLESS)
def test_bottomless_files_are_refused_quickly(tmp_path, name):
    (path := tmp_path / name).write_text(BOTTOMLESS[name])
    readers = [lambda: rectification_of([path], (640, 480))]
    if name.endswith(".toml"):
        readers += [lambda: fusedepth.check(path), lambda: build_config("fast", path, {})]
    for read in readers:
        started_s = time.process_time()
        with pytest.raises(UserError, match=f"{name}.*limit"):
            read()
        assert time.process_time() - started_s < 2
