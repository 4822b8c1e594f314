import shutil
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from helpers import tiny_options
from playwright.sync_api import sync_playwright

import fusedepth
from fusedepth.evaluation.depth_maps import read_depth_map
from fusedepth.evaluation.evaluate import Benchmark
from fusedepth.evaluation.frames import Frame, Prediction, Truth
from fusedepth.evaluation.kitti import depth_from_lidar
from fusedepth.evaluation.metrics import d1_all, depth_scores
from fusedepth.evaluation.scoring import compare
from fusedepth.media.images import write_image

NAMES = ["abs_rel", "sq_rel", "rmse", "rmse_log", "delta1", "delta2", "delta3", "d1_all"]
ROWS, COLUMNS = np.indices((192, 640))
RAMP = (0.004 + 0.06 * (ROWS / 191) ** 2 + 0.004 * COLUMNS / 639).astype(np.float32)


def test_metrics_of_two_pixels():
    scores = depth_scores(np.array([10.0, 20.0]), np.array([11.0, 30.0]))
    log_error = np.sqrt((np.log(1.1) ** 2 + np.log(1.5) ** 2) / 2)
    assert list(scores.values()) == pytest.approx([0.3, 2.55, 50.5**0.5, log_error, 0.5, 1, 1])
    assert d1_all(np.array([100.0, 100, 10, 10]), np.array([104.0, 106, 12, 14])) == 50


def test_the_nearest_lidar_point_wins():
    points = np.array([[10, 2, 1, 0], [5, 1, 0.5, 0], [-5, -1, -0.5, 0]])
    depth_m = depth_from_lidar(points, np.array([[0, 10, 0, 0], [0, 0, 10, 0], [1, 0, 0, 0]]), 3, 1)
    assert depth_m.tolist() == [[np.inf, 5, np.inf]]


@pytest.mark.parametrize(
    ("folder", "options", "images", "expected"),
    [
        (
            "kitti-630/test",
            ["kitti2015"],
            46,
            [0.3457, 3.8176, 11.4016, 0.5158, 0.1757, 0.6645, 0.8230, 94.8182],
        ),
        ("eigen-4", ["eigen"], 4, [0.3509, 3.8743, 11.8994, 0.5419, 0.1174, 0.6278, 0.8150]),
        (
            "eigen-4",
            ["eigen", "--max-depth", 50],
            4,
            [0.3390, 2.9796, 9.1431, 0.4985, 0.1211, 0.6476, 0.8408],
        ),
    ],
)
def test_the_reference_scores(cli, data, folder, options, images, expected):
    np.save("ramp.npy", np.stack([RAMP] * images))
    outcome = cli("evaluate", "ramp.npy", data / folder, "--json", "--protocol", *options)
    assert [outcome.json()[name] for name in NAMES[: len(expected)]] == pytest.approx(expected, abs=2e-4)
    assert f"{images} images" in outcome.err and "cannot be known" in outcome.err


def test_a_perfect_model_scores_zero(data):
    class Perfect:
        name = "perfect"

        def predict(self, frame, truth):
            disparity_px = cv2.imread(frame.image.parents[1] / f"disp_noc_0/{frame.image.stem}.png", -1) / 256
            return Prediction(truth.rig.left.fx * truth.rig.baseline_m / disparity_px.clip(min=0.1))

        def notes(self, frames):
            return []

    # Uncapped, because the protocol caps the prediction but not the truth.
    frames = Benchmark(data / "kitti-630/test", "kitti2015", max_depth_m=1e6).frames()
    scores = compare([Perfect()], frames)[0].scores
    assert (scores["abs_rel"], scores["d1_all"], scores["delta1"]) == pytest.approx((0, 0, 1), abs=1e-6)


def test_disparity_files_in_other_units(cli, data):
    np.save("monodepth2.npy", np.stack([RAMP / 0.058] * 4))
    command = "evaluate", "monodepth2.npy", data / "eigen-4", "--protocol", "eigen"
    cli(*command).refused("cannot be disparities", "0.058")
    assert cli(*command, "--disparity-scale", 0.058, "--json").json()["abs_rel"] == pytest.approx(0.3509, abs=1e-4)
    np.save("monodepth2.npy", np.stack([RAMP] * 5))
    cli(*command).refused("shape")


def test_eigen_improved_scores_the_frames_that_have_maps(cli, data, tmp_path):
    root = shutil.copytree(data / "eigen-4", tmp_path / "kitti", copy_function=shutil.copyfile)
    root.chmod(0o755)
    maps = root / "val/2011_09_26_drive_0002_sync/proj_depth/groundtruth/image_02"
    write_image(maps / "0000000003.png", np.full((375, 1242), 10 * 256, np.uint16))
    disparities = np.full((4, 8, 8), 0.1, np.float32)
    disparities[1] = 721.5377 * 0.532725 / 12 / 1242
    np.save("all.npy", disparities)
    result = cli("evaluate", "all.npy", root, "--protocol", "eigen-improved", "--json").json()
    assert (result["images"], result["abs_rel"]) == (1, pytest.approx(0.2, abs=1e-5))


@pytest.mark.parametrize(("drive", "words"), [("0002", "trained on 1 sequence"), ("0023", "None of the sequences")])
def test_it_says_whether_the_model_saw_the_test_drive(cli, data, tmp_path, drive, words):
    day = data / "kitti-630/train/2011_09_26"
    (tmp_path / f"2011_09_26_drive_{drive}_sync").symlink_to(day / "2011_09_26_drive_0023_sync")
    options = "--calibration", day / "calib_cam_to_cam.txt", *tiny_options(tmp_path)
    cli("train", f"2011_09_26_drive_{drive}_sync", "--out", "run", *options).ok()
    assert words in cli("evaluate", "run", data / "eigen-4", "--protocol", "eigen").ok().out


@pytest.mark.parametrize("kind", ["npy", "png", "pfm"])
def test_the_depth_protocol_reads_each_kind_of_map(cli, trained, scenes, tmp_path, kind):
    image = scenes / "test/images/001000.png"
    truth_m = fusedepth.load(trained).predict(image) / 1.1
    truth_m[truth_m > 60] = 0
    for folder in ("images", "depth"):
        (tmp_path / folder).mkdir()
    shutil.copy(image, "images/a.png")
    if kind == "npy":
        np.save("depth/a.npy", truth_m)
    elif kind == "pfm":
        (tmp_path / "depth/a.pfm").write_bytes(b"Pf\n320 96\n-0.0039\n" + truth_m[::-1].astype("<f4").tobytes())
    else:
        write_image(tmp_path / "depth/a.png", np.rint(truth_m * 1000).astype(np.uint16))
        cli("evaluate", trained, ".", "--protocol", "depth").refused("--png-scale")
    command, unit = ("evaluate", trained, ".", "--protocol", "depth", "--json"), ("--png-scale", 1000)
    if kind != "png":
        cli(*command, *unit).refused("--png-scale cannot apply")
    result = cli(*command, *unit * (kind == "png")).json()
    assert result["abs_rel"] == pytest.approx(0.1, abs=1e-3)


def test_models_are_compared_on_the_same_pixels():
    truth = Truth(np.full((1, 4), 10.0))
    whole, part = (
        SimpleNamespace(name="", predict=lambda *_, row=row: Prediction(np.array([row])), notes=lambda _: [])
        for row in ([11, 11, 11, 30.0], [12, 12, 12, np.nan])
    )
    results = compare([whole, part], [Frame(Path("a.png"), lambda: truth, None, 0)])
    assert [result.scores["abs_rel"] for result in results] == pytest.approx([0.1, 0.2])
    assert all("25.0% of the truth" in result.notes[0] for result in results)


def test_thin_things_are_pooled_over_the_images():
    def scene(*poles):
        depth_m = np.full((10, 200), 70.0)
        for start, width, distance_m in poles:
            depth_m[:, start : start + width] = distance_m
        return depth_m

    # The window is 7 pixels: the second and third things are too wide and too far to be thin.
    truths = [scene((10, 6, 10), (50, 7, 10), (90, 2, 41)), scene((10, 2, 10)), scene()]
    truths[0][:, 17:40] = 0
    depths = [scene((10, 6, 12)), scene((10, 2, 13)), scene()]
    subject = SimpleNamespace(name="", predict=lambda frame, _: Prediction(depths[frame.position]), notes=lambda _: [])
    frames = [Frame(Path("a.png"), partial(Truth, truth), None, index) for index, truth in enumerate(truths)]
    assert compare([subject], frames)[0].scores["thin_found"] == 6 / 8
    assert "thin_found" not in compare([subject], frames[2:])[0].scores


def test_a_real_pfm(data):
    disparity_px = read_depth_map(data / "rigs/middlebury/disp0GT.pfm", None)
    assert disparity_px.shape == (481, 707)
    assert 50 < disparity_px.max() < 57


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on PATH")
def test_reports_in_a_browser(cli, trained, scenes, tmp_path):
    name = "<img src=x onerror=alert(1)> & co"
    for folder, suffix in (("images", "png"), ("depth", "npy")):
        (tmp_path / folder).mkdir()
        shutil.copy(scenes / f"test/{folder}/001000.{suffix}", tmp_path / folder / f"{name}.{suffix}")
    cli(
        "evaluate",
        trained,
        trained / "model.safetensors",
        ".",
        "--protocol",
        "depth",
        "--report",
        "page.html",
    ).ok()
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        requests = []
        page.on("request", lambda request: requests.append(request.url))
        for path, models, curves in ((trained / "report.html", 1, 3), (tmp_path / "page.html", 2, 0)):
            page.goto(path.as_uri())
            assert page.locator("#scores tr").count() == 1 + models
            assert page.locator("svg").count() == curves
            assert page.evaluate("[...document.images].map(image => image.naturalWidth)") == [640] * 3 * (
                2 + 3 * models
            )
        assert f"Worst: {name}.png" in page.inner_text("body")
        assert len([url for url in requests if not url.startswith("data:")]) == 2
