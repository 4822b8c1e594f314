import json
from pathlib import Path

import cv2
import numpy as np
import pytest
import yaml

from fusedepth.calibration import load_documents, read_calibration
from fusedepth.calibration.formats import Document, FrameFacts
from fusedepth.calibration.ros import MESSAGE_KEYS
from fusedepth.errors import UserError

SAMPLES = [
    ("kitti-630/train/2011_09_26/calib_cam_to_cam.txt", (1242, 375), 721.5377, 0.532725),
    ("calibrations/kitti_odometry/calib.txt", (1241, 376), 718.856, 0.532332),
    ("calibrations/kitti_object/000000.txt", (1224, 370), 707.0493, 0.537256),
    ("calibrations/kitti_object/000001.txt", (1242, 375), 721.5377, 0.532725),
    ("calibrations/opencv/yaml/*", (1280, 720), 522.690, 4.723257),
    ("calibrations/opencv/xml/*", (640, 480), 503.573, 62.98984),
    ("calibrations/ros/usb_60mm/*", (640, 480), 759.362, 0.059656),
    ("calibrations/ros/zed_wrong_scale/*", (1280, 720), 696.389, 0.516187),
    ("calibrations/kalibr/camchain_radtan.yaml", (640, 480), 380.6, 0.049961),
    ("calibrations/kalibr/camchain_equidistant.yaml", (640, 480), 278.1, 0.079621),
    ("calibrations/zed/*", (1280, 720), 700.0, 0.120),
    ("rigs/euroc/mav0/*/sensor.yaml", (752, 480), 457.4, 0.110078),
    ("rigs/middlebury/calib.txt", (707, 481), 713.189, 0.178089),
]
RESAVINGS = {
    "as it is": lambda text: text,
    "Notepad": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "blank lines and spaces": lambda text: "\n" + text.replace("\n", " \n\n").rstrip(),
}


def rig_of(documents, size):
    return read_calibration(documents, FrameFacts(size)).rectification.rig


@pytest.mark.parametrize("resave", RESAVINGS)
@pytest.mark.parametrize(("pattern", "size", "focal_px", "baseline"), SAMPLES)
def test_real_calibrations(data, tmp_path, pattern, size, focal_px, baseline, resave):
    paths = []
    for number, original in enumerate(sorted(data.glob(pattern))):
        paths.append(tmp_path / f"{number}.calibration")  # only the content can tell the format
        paths[-1].write_bytes(RESAVINGS[resave](original.read_text()).encode())
    rig = rig_of(load_documents(paths[::-1]), size)
    assert rig.left.fx == pytest.approx(focal_px, abs=0.06)
    assert rig.baseline_m == pytest.approx(baseline, rel=2e-5)


@pytest.mark.parametrize(("pattern", "size"), [sample[:2] for sample in SAMPLES])
def test_damaged_calibrations_give_a_rig_or_a_message(data, pattern, size):
    documents, random, refusals = load_documents(sorted(data.glob(pattern))), np.random.default_rng(0), 0
    for _ in range(25):
        text = documents[0].text
        start = random.integers(len(text))
        damaged = Document(
            documents[0].path,
            text[:start] + random.choice(["", "x", "nan"]) + text[start + random.integers(400) :],
        )
        try:
            assert np.isfinite(rig_of([damaged, *documents[1:]], size).baseline_m)
        except UserError as error:
            assert str(damaged.path) in str(error)
            refusals += 1
    assert refusals


def test_zed_modes_are_never_rescaled(data):
    documents = load_documents([data / "calibrations/zed"])
    assert rig_of(documents, (1920, 1080)).left.fx == pytest.approx(1400, abs=1)
    with pytest.raises(UserError, match="not a ZED mode"):
        rig_of(documents, (640, 360))


def test_ros_topic_echo(data):
    documents = []
    for side in ("left", "right"):
        saved = yaml.safe_load((data / f"calibrations/ros/usb_60mm/{side}.yaml").read_text())
        message = {
            MESSAGE_KEYS.get(key, key): value["data"] if isinstance(value, dict) else value
            for key, value in saved.items()
        }
        documents.append(Document(Path(side), yaml.dump(message) + "---\n"))
    assert rig_of(documents, (640, 480)).baseline_m == pytest.approx(0.059656, abs=1e-6)


@pytest.mark.parametrize("suffix", ["yml", "xml", "json"])
@pytest.mark.parametrize("keys", ["K1 D1 K2 D2 R T", "cameraMatrixL distCoeffsL cameraMatrixR distCoeffsR Rot Trans"])
def test_opencv_key_names(tmp_path, suffix, keys):
    matrix = np.array([[500.0, 0, 320], [0, 500, 240], [0, 0, 1]])
    storage = cv2.FileStorage(str(tmp_path / f"stereo.{suffix}"), cv2.FILE_STORAGE_WRITE)
    for key, value in zip(keys.split(), [matrix, np.zeros((1, 5))] * 2 + [np.eye(3), np.array([[-60.0], [0], [0]])]):
        storage.write(key, value)
    storage.release()
    calibration = read_calibration(load_documents([tmp_path]), FrameFacts((640, 480)))
    assert (calibration.rectification.rig.baseline_m, calibration.states_unit) == (60, False)


def test_home_made_json_is_not_guessed_at(data):
    with pytest.raises(UserError, match="rig file"):
        load_documents([data / "rigs/side-by-side/camera_config.json"])


def test_a_typed_rig_file_rectifies_the_side_by_side_sample(data, cli, tmp_path):
    values = json.loads((data / "rigs/side-by-side/camera_config.json").read_text())
    text = (
        f"size = [640, 480]\nrotation = {values['rotation_vector']}\ntranslation_mm = {values['translation_vector']}\n"
    )
    for side in ("left", "right"):
        text += (
            f"[{side}]\nmatrix = {values[f'{side}_camera_matrix']}\ndistortion = {values[f'{side}_camera_distcoeff']}\n"
        )
    (tmp_path / "rig.toml").write_text(text)
    cli("check", data / "rigs/side-by-side/car.jpg").refused("rows are 6.", "not rectified", "out of step")
    result = cli("check", data / "rigs/side-by-side/car.jpg", "--calibration", "rig.toml", "--json").json()
    assert result["baseline_m"] == pytest.approx(0.120358, abs=1e-6)
    assert result["row_error_px"] < 0.5


@pytest.mark.parametrize(
    ("name", "pairs", "baseline_m"),
    [("euroc", 6, 0.110078), ("fisheye", 1, 0.101087), ("middlebury", 1, 0.178089)],
)
def test_real_rigs(data, cli, tmp_path, name, pairs, baseline_m):
    result = cli("check", data / "rigs" / name, "--json").json()
    assert (result["pairs"], round(result["baseline_m"], 6)) == (pairs, baseline_m)
    assert result["row_error_px"] < 0.5
    assert (tmp_path / "fusedepth-check.png").exists()


def test_an_oversized_calibration_is_refused(tmp_path):
    (tmp_path / "huge.yaml").write_bytes(b" " * (2 << 20))
    with pytest.raises(UserError, match="limit"):
        load_documents([tmp_path / "huge.yaml"])
