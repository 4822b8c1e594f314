import os
import shutil
from io import BytesIO

import cv2
import numpy as np
import pytest
import safetensors.torch
import torch
from helpers import RIG, median_gap, read_video, relative_gap, tiny_options, write_video
from PIL import Image
from plyfile import PlyData

import fusedepth
from fusedepth.demo.render import render
from fusedepth.demo.scenes import street
from fusedepth.media.images import decode_image, write_image
from fusedepth.model.file import read_model
from fusedepth.model.point_cloud import write_ply
from fusedepth.model.routes import CameraChoice
from fusedepth.model.torch_model import TorchModel
from fusedepth.network.config import NetworkConfig
from fusedepth.network.depth_network import DepthNetwork
from fusedepth.prediction.writers import png16_bytes


@pytest.fixture(scope="module")
def model(trained):
    return fusedepth.load(trained, precision="float32")


@pytest.fixture
def image(scenes):
    return decode_image(scenes / "test/images/001000.png")


def test_paths_pillow_images_and_arrays_agree(model, scenes, image):
    depth_m = model.predict(image)
    assert (depth_m.shape, depth_m.dtype) == ((96, 320), np.float32)
    for form in (scenes / "test/images/001000.png", Image.fromarray(image), image / 255):
        assert np.array_equal(model.predict(form), depth_m)


def test_bfloat16_agrees_with_float32(trained, model, image):
    assert relative_gap(fusedepth.load(trained, precision="bfloat16").predict(image), model.predict(image)) < 0.01


def test_a_vit_in_bfloat16_gives_the_plain_features(trained):
    info, features = read_model(trained / "model.safetensors")[1], []
    for precision in ("float32", "bfloat16"):
        torch.manual_seed(0)
        network = DepthNetwork(NetworkConfig(encoder="test_vit"))
        TorchModel(network, info, torch.device("cpu"), precision, post_process=False)
        with torch.inference_mode(), torch.autocast("cpu", enabled=precision == "bfloat16"):
            features.append(network.encoder(torch.rand(2, 3, 32, 112))[-1].float())
    assert 0 < (features[0] - features[1]).norm() < 0.03 * features[0].norm()


@pytest.mark.parametrize("size", [(160, 48), (1001, 301)])
def test_a_resized_frame_gives_the_same_metres(model, image, size):
    depth_m = model.predict(Image.fromarray(image).resize(size), resized=True)
    assert median_gap(cv2.resize(depth_m, (320, 96)), model.predict(image)) < 0.03


def test_an_unknown_shape_asks_for_its_camera(model, image):
    with pytest.raises(fusedepth.UserError, match="focal_px= or camera="):
        model.predict(image[:, :200])


def test_another_lens_gives_metres_and_nan_outside_the_trained_view(model):
    camera = fusedepth.Camera.centred((400, 300), 200)
    views = [render(street(np.random.default_rng(seed)), camera) for seed in range(2000, 2008)]
    depths = np.array([model.predict(image, focal_px=200) for image, _ in views])
    assert np.isnan(depths[:, :90]).all() and np.isfinite(depths[:, 105:195, 40:360]).all()
    assert np.nanmedian(depths / [truth for _, truth in views]) == pytest.approx(1, abs=0.08)
    assert np.array_equal(model.predict(views[0][0], camera=camera), depths[0], equal_nan=True)


def test_a_longer_lens_gives_metres_everywhere(cli, trained, model):
    camera = fusedepth.Camera.centred((320, 96), 1.5 * RIG.left.fx)
    assert model.route(camera.size, CameraChoice(camera)).zoom == pytest.approx(1.5**0.5)
    views = [render(street(np.random.default_rng(seed)), camera) for seed in range(2000, 2008)]
    depths = np.array([model.predict(image, camera=camera) for image, _ in views])
    assert np.isfinite(depths).all()
    assert np.nanmedian(depths / [truth for _, truth in views]) == pytest.approx(1, abs=0.15)
    cli("export", trained, "--out", "long.onnx", "--size", "320x96", "--focal", camera.fx).ok()
    assert relative_gap(fusedepth.load("long.onnx").predict(views[0][0], camera=camera), depths[0]) < 1e-3


@pytest.mark.parametrize("mode", ["L", "LA", "RGBA", "P"])
def test_image_modes_equal_their_rgb_copy(model, image, tmp_path, mode):
    converted = Image.fromarray(image).convert(mode)
    converted.save(tmp_path / "a.png")
    assert np.array_equal(model.predict(tmp_path / "a.png"), model.predict(converted.convert("RGB")))


@pytest.mark.parametrize("white", [4095, 65535])
@pytest.mark.parametrize("channels", [slice(3), 1])
def test_deep_images_equal_their_8_bit_copy(model, image, tmp_path, white, channels):
    write_image(tmp_path / "a.png", np.rint(image[..., channels] / 255 * white).astype(np.uint16))
    assert np.array_equal(model.predict(tmp_path / "a.png"), model.predict(image[..., channels]))


def test_the_white_level_is_the_recordings(cli, scenes, image, tmp_path):
    for path in (scenes / "few").rglob("*.png"):
        write_image(tmp_path / "deep" / path.parent.name / path.name, decode_image(path).astype(np.uint16) * 16)
    cli("train", "deep", "--focal", 190, "--baseline", 0.54, "--out", "run", *tiny_options(tmp_path)).ok()
    dark, deep = image // 5, fusedepth.load("run")  # on its own, this frame would pass for 10-bit data
    assert np.array_equal(deep.predict(dark.astype(np.uint16) * 16), deep.predict(dark))


def test_exif_rotation(model, image, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(image)).save(tmp_path / "a.jpg", exif=exif, quality=98)
    for form in (tmp_path / "a.jpg", Image.open(tmp_path / "a.jpg")):
        assert median_gap(model.predict(form), model.predict(image)) < 0.02


def test_an_oversized_image_is_refused_from_its_header(model, tmp_path):
    Image.new("1", (9000, 9000)).save(tmp_path / "a.png")
    with pytest.raises(fusedepth.UserError, match="limit"):
        model.predict(tmp_path / "a.png")


def test_every_format(cli, trained, model, image, tmp_path):
    write_image(tmp_path / "a.png", image)
    formats = [word for kind in ("npy", "png16", "color", "ply") for word in ("--format", kind)]
    outcome = cli(
        "predict", trained, "a.png", "--out", "out", *formats, "--precision", "float32", "--max-depth", 20
    ).ok()
    assert "training camera" in outcome.err
    depth_m = np.load("out/a.npy")
    # The command shares its threads between images, so float32 sums run in another order.
    np.testing.assert_allclose(depth_m, model.predict(image), rtol=1e-5)
    assert np.asarray(Image.open("out/a.depth.png"))[depth_m < 255] / 256 == pytest.approx(
        depth_m[depth_m < 255], abs=0.002
    )
    assert Image.open("out/a.color.jpg").size == (320, 96)
    points = PlyData.read("out/a.ply")["vertex"]
    columns, rows = (
        np.rint(points[axis] / points["z"] * 190 + centre).astype(int) for axis, centre in (("x", 159.5), ("y", 47.5))
    )
    assert len(rows) > 10_000 and points["z"].max() <= 20
    assert np.array_equal(points["z"], depth_m[rows, columns])
    assert np.array_equal(points["red"], image[rows, columns, 0])


def test_png16_never_wraps():
    written = Image.open(BytesIO(png16_bytes(np.array([[1.5, 65.5, 70, np.nan]], np.float32), 1000)))
    assert (np.asarray(written).tolist(), written.info["units_per_metre"]) == ([[1500, 65500, 0, 0]], "1000")


def test_point_clouds_have_no_streaks(image):
    step = cv2.blur(np.repeat([[4.0, 12.0]], 160, axis=1).repeat(96, axis=0).astype(np.float32), (5, 5))
    write_ply(file := BytesIO(), step, image, fusedepth.Lens(RIG.left), 80)
    points = PlyData.read(BytesIO(file.getvalue()))["vertex"]
    assert set(points["z"]) == {4, 12}


def test_folders_are_mirrored_and_one_bad_file_spoils_nothing(cli, trained, image, tmp_path):
    for name in ("a.jpg", "a.png", "deeper/b.PNG", "c.color.jpg"):
        write_image(tmp_path / "in" / name, image)
    (tmp_path / "in/bad.jpg").write_bytes((tmp_path / "in/a.jpg").read_bytes()[:3000])
    for _ in range(2):
        cli("predict", trained, "in", "--out", "in/out").refused("bad.jpg", "1 input")
        found = sorted(path.relative_to(tmp_path / "in/out").as_posix() for path in tmp_path.rglob("*.npy"))
        assert found == ["a.jpg.npy", "a.png.npy", "c.color.npy", "deeper/b.npy"]
    cli("predict", trained, "in/*.png", "--out", "globbed").ok()
    assert (tmp_path / "globbed/a.npy").exists()


def test_pictures_in_a_format_that_cannot_be_read_are_named(cli, trained, image, tmp_path):
    write_image(tmp_path / "in/a.png", image)
    (tmp_path / "in/b.SVO").write_bytes(b"")
    for given in ("in", "in/b.SVO"):
        cli("predict", trained, given, "--out", "out").refused("b.SVO", "Convert", "1 input")
    assert (tmp_path / "out/a.npy").exists()


def test_a_focal_length_in_millimetres_is_refused(cli, model, scenes, image):
    cli("check", scenes / "few", "--focal", 4.2, "--baseline", 0.5).refused("millimetres")
    with pytest.raises(fusedepth.UserError, match="millimetres"):
        model.predict(image, focal_px=4.2)


def test_the_users_files_are_never_overwritten(cli, trained, image, tmp_path):
    write_image(tmp_path / "a.png", image)
    (tmp_path / "a.npy").write_text("my ground truth")
    cli("predict", trained, "a.png", "--out", ".").refused("a.npy", "--out")
    assert (tmp_path / "a.npy").read_text() == "my ground truth"


def test_a_calibration_file_describes_another_camera(cli, trained, model, image, tmp_path):
    write_image(tmp_path / "a.png", image[:, 40:])
    (tmp_path / "rig.toml").write_text("size = [280, 96]\nfocal_px = 190\nbaseline_m = 0.1\ncx = 119.5")
    cli("predict", trained, "a.png", "--out", "out").refused("--focal")
    cli("predict", trained, "a.png", "--out", "out", "--calibration", "rig.toml").ok()
    assert median_gap(np.load("out/a.npy"), model.predict(image)[:, 40:]) < 0.08

    storage = cv2.FileStorage("single.yml", cv2.FILE_STORAGE_WRITE)
    storage.write("camera_matrix", RIG.left.cropped(40, 0, (280, 96)).matrix)
    storage.write("distortion_coefficients", np.zeros((1, 5)))
    storage.release()
    cli("predict", trained, "a.png", "--out", "single", "--calibration", "single.yml").ok()
    assert np.array_equal(np.load("single/a.npy"), np.load("out/a.npy"))


def test_video_keeps_its_timing_and_one_colour_range(cli, trained, scenes, image, tmp_path):
    others = [decode_image(path) for path in sorted((scenes / "test/images").iterdir())[1:5]]
    times_s = [0, 0.1, 0.25, 0.3, 0.7, 0.8]
    write_video(tmp_path / "clip.mp4", [image, *others, image], times_s)
    cli("predict", trained, "clip.mp4", "--out", "out", "--format", "color", "--format", "npy").ok()
    times, frames = zip(*read_video("out/clip.color.mp4"))
    assert times == pytest.approx(times_s, abs=1e-3)
    assert max(np.abs(frame[-20:].astype(int) - frames[0][-20:]).mean() for frame in frames) < 3  # the scale bar
    assert len(os.listdir("out/clip.frames")) == 6
    write_video(tmp_path / "clip.mp4", others)
    cli("predict", trained, "clip.mp4", "--out", "out", "--format", "npy").ok()
    assert len(os.listdir("out/clip.frames")) == 4
    (tmp_path / "bad.mp4").write_bytes(b"not a video")
    cli("predict", trained, "bad.mp4", "--out", "out").refused("bad.mp4")


def test_bad_model_files(cli, trained, tmp_path):
    shutil.copy(trained / "model.safetensors", "cut.safetensors")
    os.truncate("cut.safetensors", 50_000)
    safetensors.torch.save_file({"weight": torch.zeros(1)}, "foreign.safetensors")
    safetensors.torch.save_file({}, "newer.safetensors", {"format_version": "99"})
    torch.save({}, "pickled.pth")
    (tmp_path / "bad.onnx").write_text("no")
    cases = {
        "cut.safetensors": "truncated",
        "foreign.safetensors": "not a fusedepth model",
        "newer.safetensors": "Upgrade",
        "pickled.pth": "not a fusedepth model",
        "bad.onnx": "not an ONNX file",
        "nothing": "no such",
    }
    for name, words in cases.items():
        cli("predict", name, "a.png", "--out", "out").refused(name, words)


def test_a_hugging_face_id(trained, model, image, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    hub = {("someone/street", "model.safetensors"): trained / "model.safetensors"}
    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda *name: hub[name])
    loaded = fusedepth.load("hf://someone/street", precision="float32")
    assert np.array_equal(loaded.predict(image), model.predict(image))
    with pytest.raises(fusedepth.UserError, match=r"no such run folder.*hf://"):
        fusedepth.load("someone/street")
    with pytest.raises(fusedepth.UserError, match="not a reachable"):
        fusedepth.load("hf://someone/else")
