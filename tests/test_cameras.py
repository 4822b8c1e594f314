"""Which camera an image is taken for. A wrong guess gives wrong metres."""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from helpers import FIXTURES, RIG, RawRig, exif_of, pairs_of, relative_gap, tiny_options, with_lens
from PIL import Image

import fusedepth
from fusedepth import Camera, UserError
from fusedepth.demo.render import render
from fusedepth.demo.scenes import street
from fusedepth.geometry import view
from fusedepth.geometry.view import Lens, View
from fusedepth.media.exif import Exif
from fusedepth.model.frames import read_frame
from fusedepth.model.routes import CameraChoice, TrainedCamera
from fusedepth.model.routing import route_for


@pytest.fixture(scope="module")
def model(trained):
    return fusedepth.load(trained, precision="float32")


@pytest.fixture
def image(scenes):
    return Image.open(scenes / "test/images/001000.png")


def test_a_crop_of_the_same_shape_is_not_taken_for_a_resized_frame(cli, trained, model, image):
    image.crop((80, 24, 240, 72)).save("crop.png")
    for call in (model.predict, model.predict_disparity, model.estimate):
        with pytest.raises(UserError, match=r"160x48.*crop.*focal_px= or camera=.*resized=True"):
            call("crop.png")
        call("crop.png", resized=True)
    with pytest.raises(UserError, match="resized=True"):
        model.predict("crop.png", camera=RIG.left)
    assert model.estimate("crop.png", camera=RIG.left, resized=True).camera.fx == 95

    (rig := Path("rig.toml")).write_text("size = [320, 96]\nfocal_px = 190\nbaseline_m = 0.1")
    for camera in ([], ["--calibration", rig]):
        cli("predict", trained, "crop.png", "--out", "out", *camera).refused("crop.png", "--resized")
        cli("predict", trained, "crop.png", "--out", "out", *camera, "--resized").ok()


@pytest.mark.parametrize("turned", [False, True])
def test_a_whole_photo_brings_its_focal_length(cli, trained, model, turned):
    focal_px = 20 * 500 / 43.2666  # of a diagonal of 500 px
    pixels = render(street(np.random.default_rng(3)), Camera.centred((400, 300), focal_px))[0]
    stored = Image.fromarray(np.rot90(pixels) if turned else pixels)
    exif = exif_of(FocalLengthIn35mmFilm=20, ExifImageWidth=stored.width, ExifImageHeight=stored.height)
    exif[0x0112] = 6 if turned else 1
    stored.save("a.png", exif=exif)
    assert "EXIF gives a focal length of 231.1 px" in cli("predict", trained, "a.png", "--out", "out").ok().err
    for form in ("a.png", Image.open("a.png")):
        assert relative_gap(model.predict(form), model.predict(pixels, focal_px=focal_px)) < 1e-4
    assert model.estimate("a.png", focal_px=300).camera.fx == 300


@pytest.mark.parametrize(
    ("size", "tags", "xmp"),
    [
        ((400, 300), {"ExifImageWidth": 800, "ExifImageHeight": 600}, b""),
        ((400, 300), {"DigitalZoomRatio": 2.0}, b""),
        ((400, 300), {}, b'<rdf:Description crs:HasCrop="True"/>'),
        ((400, 300), {"FocalLengthIn35mmFilm": 0, "FocalLength": 4.2}, b""),
        ((400, 225), {}, b""),
        ((320, 96), {"FocalLengthIn35mmFilm": 52}, b""),  # the training camera's size
    ],
)
def test_a_photo_that_may_be_cropped_needs_its_camera(model, image, tmp_path, size, tags, xmp):
    image.resize(size).save(tmp_path / "a.jpg", exif=exif_of(**{"FocalLengthIn35mmFilm": 26} | tags), xmp=xmp)
    with pytest.raises(UserError, match="focal_px="):
        model.predict(tmp_path / "a.jpg")


def test_the_model_remembers_the_training_frames_lens(cli, scenes, tmp_path, image):
    for number, pair in enumerate(pairs_of(scenes / "few")):
        for side, pixels in zip(("left", "right"), pair):
            (tmp_path / "photos" / side).mkdir(exist_ok=True, parents=True)
            Image.fromarray(pixels).save(f"photos/{side}/{number}.jpg", exif=exif_of(FocalLength=4.2), quality=95)
    cli("train", "photos", "--focal", 190, "--baseline", 0.54, "--out", "run", *tiny_options(tmp_path)).ok()
    image.save("plain.jpg")
    image.save("same.jpg", exif=exif_of(FocalLength=4.2))
    image.save("tele.jpg", exif=exif_of(FocalLength=9.0))
    image.save("zoomed.jpg", exif=exif_of(FocalLength=4.2, DigitalZoomRatio=2.0))
    cli("predict", "run", "*.jpg", "--out", "out").refused("2 input", "tele.jpg", "zoomed.jpg", "another lens")
    assert np.array_equal(np.load("out/plain.npy"), np.load("out/same.npy"))


def test_a_version_1_model_takes_its_own_photos_but_no_other_lens(tmp_path):
    model, path = fusedepth.load(FIXTURES / "format-1"), tmp_path / "a.png"
    image = Image.open(FIXTURES / "format-1/image.png").resize((320, 96))
    for tags in ({"FocalLength": 4.2}, {"FocalLengthIn35mmFilm": 25}):
        image.save(path, exif=exif_of(**tags))
        assert np.array_equal(model.predict(path), model.predict(image))
    image.save(path, exif=exif_of(FocalLengthIn35mmFilm=50))
    with pytest.raises(UserError, match="another lens"):
        model.predict(path)


@pytest.mark.filterwarnings("ignore::UserWarning")  # Pillow's, about the damage
def test_damaged_exif_raises_nothing(image, tmp_path):
    whole = exif_of(FocalLengthIn35mmFilm=26, FocalLength=4.2, LensModel="wide", ExifImageWidth=8).tobytes()
    random, lenses = np.random.default_rng(0), set()
    for _ in range(200):
        damaged = bytearray(whole)
        damaged[random.integers(6, len(whole))] = random.integers(256)
        image.resize((8, 6)).save(tmp_path / "a.jpg", exif=bytes(damaged))
        lenses.add(read_frame(tmp_path / "a.jpg")[1].lens)
    assert None in lenses and len(lenses) > 2


def test_a_raw_cameras_own_focal_length_keeps_its_lens(trained, image, tmp_path):
    lens = RawRig().lenses[0]
    raw = fusedepth.load(with_lens(trained, lens, tmp_path), precision="float32")
    seen = raw.estimate(image)
    assert seen.camera == lens and seen.camera.fx == 204
    for camera in ({"focal_px": 204}, {"camera": seen.camera}):
        assert np.array_equal(raw.predict(image, **camera), seen.depth_m, equal_nan=True)
    assert raw.estimate(image, focal_px=206).camera.distortion == lens.distortion
    assert raw.estimate(image.resize((640, 192)), focal_px=408).camera == lens.resized((640, 192))
    assert raw.estimate(image, focal_px=190, rectified=True).camera == RIG.left
    assert raw.estimate(image, focal_px=300).camera == Camera.centred((320, 96), 300)


def test_a_large_frame_mapped_at_a_smaller_size_keeps_its_metres(monkeypatch):
    fine = view.View(RawRig().lenses[0].resized((960, 288)), RIG.left.resized((112, 32)))
    q = np.add.outer(np.linspace(0.01, 0.1, 32), np.linspace(0, 0.05, 112)).astype(np.float32)
    expected = fine.depth_m_from_q(q)
    monkeypatch.setattr(view, "MAX_MAPPED_PIXELS", 400 * 120)
    found = replace(fine).depth_m_from_q(q)
    assert np.nanquantile(np.abs(found / expected - 1), 0.99) < 0.005
    assert (np.isnan(found) != np.isnan(expected)).mean() < 0.02


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_48_megapixel_photo_takes_under_2_gb(trained, image, tmp_path):
    image.resize((8000, 6000), Image.Resampling.NEAREST).save(tmp_path / "a.jpg")
    script = (
        f"import fusedepth; fusedepth.predict({str(trained)!r}, 'a.jpg', out='out', focal=6000, device='cpu', "
        "precision='float32'); print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    )
    assert int(subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path)) < 2e6
    assert np.isfinite(np.load(tmp_path / "out/a.npy", mmap_mode="r")[3000, 4000])


def test_two_cameras_that_differ_only_in_distortion_are_not_guessed_between():
    camera = Camera.centred((320, 240), 260)
    lenses = Lens(camera), Lens(camera, (-0.36, 0.17, 0, 0))
    trained = tuple(TrainedCamera(View(lens, camera), camera, 0.1, None) for lens in lenses)
    with pytest.raises(fusedepth.UserError, match="several different cameras"):
        route_for(camera.size, CameraChoice(), Exif(), trained, 1.0)
