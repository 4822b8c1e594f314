import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image

import fusedepth


@pytest.fixture
def one_scene(trained, scenes, tmp_path):
    """A test set whose truth is twice the model's own depth."""
    root = tmp_path / "set"
    (root / "depth").mkdir(parents=True)
    (root / "images").mkdir()
    image = shutil.copy(scenes / "test/images/001000.png", root / "images/a.png")
    np.save(root / "depth/a.npy", 2 * fusedepth.load(trained).predict(image))
    return root


def test_median_scaling_takes_out_the_scale(cli, trained, one_scene):
    command = "evaluate", trained, one_scene, "--protocol", "depth", "--json"
    plain, scaled = cli(*command).json(), cli(*command, "--median-scaling").json()
    assert (plain["abs_rel"], plain["delta3"]) == pytest.approx((0.5, 0), abs=1e-4)
    assert (scaled["abs_rel"], scaled["delta1"]) == pytest.approx((0, 1), abs=1e-4)
    assert "scaled to its truth's median" in scaled["notes"][-1]


def test_the_camera_is_chosen_as_for_predict(cli, trained, one_scene):
    command = "evaluate", trained, one_scene, "--protocol", "depth", "--json"
    path = one_scene / "images/a.png"
    with Image.open(path) as image:
        larger = image.resize((640, 192))
    larger.save(path)
    cli(*command).refused("a.png", "--resized")
    assert cli(*command, "--resized").json()["abs_rel"] == pytest.approx(0.5, abs=0.02)

    exif = Image.Exif()
    exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.FocalLengthIn35mmFilm] = 50
    photo = path.with_suffix(".jpg")
    larger.resize((320, 240)).save(photo, exif=exif)
    path.unlink()
    np.save(one_scene / "depth/a.npy", 2 * fusedepth.load(trained).predict(photo))
    assert cli(*command).json()["abs_rel"] == pytest.approx(0.5, abs=1e-4)


def test_from_python(cli, capsys, trained, one_scene, tmp_path):
    scores = fusedepth.evaluate([trained, fusedepth.load(trained)], one_scene, protocol="depth")
    assert [one.model for one in scores.models] == [str(trained), "model 2"]
    assert (scores.abs_rel, scores.models[1].abs_rel) == pytest.approx((0.5, 0.5), abs=1e-4)
    assert (scores.images, scores.d1_all) == (1, None)
    assert not any(capsys.readouterr()) and not list(tmp_path.rglob("*.html"))
    alone = fusedepth.evaluate(str(trained), one_scene, protocol="depth", report="pages/a.html")
    assert "Abs Rel" in Path("pages/a.html").read_text()
    assert cli("evaluate", trained, one_scene, "--protocol", "depth").ok().out == f"{alone}\n"


@pytest.mark.parametrize(
    ("keywords", "words"),
    [
        ({"protocol": "nyu"}, "protocol"),
        ({"max_depth": -1}, "max_depth"),
        ({"png_scale": float("nan")}, "png_scale"),
        ({"colour": True}, "colour"),
        ({"time_offset": 1}, "time_offset= cannot apply"),
        ({"device": "cpu"}, "loaded already"),
    ],
)
def test_bad_keywords(trained, one_scene, keywords, words):
    with pytest.raises(fusedepth.UserError, match=words):
        fusedepth.evaluate(fusedepth.load(trained), one_scene, **{"protocol": "depth"} | keywords)


@pytest.mark.parametrize(
    "line",
    [
        "run eigen --focal 2000 --depth none --png-scale 7",
        "run kitti2015 --calibration a.toml --rectified --resized",
        "run eigen-improved --right r --baseline 1 --layout top-bottom --topics a b --swap",
        "run depth --mask a.png --time-offset 0 --disparity-scale 1",
        "run stereo --depth maps --png-scale 7 --rectified",
        "run eigen --disparity-scale 1",
        "a.npy eigen --no-pp --device cpu --precision float32",
    ],
)
def test_options_that_cannot_apply(cli, line):
    subject, protocol, *options = line.split()
    named = [word for word in options if word.startswith("--")]
    cli("evaluate", subject, ".", "--protocol", protocol, *options).refused("cannot apply", *named)


def test_only_our_own_page_is_replaced(cli, trained, one_scene):
    Path("mine.html").write_text("<p>My notes on fusedepth</p>")
    Path("folder.html").mkdir()
    for name in ("mine.html", "folder.html", "mine.html/a.html", "a.txt"):  # before the model is even looked for
        cli("evaluate", "absent", one_scene, "--protocol", "depth", "--report", name).refused(name, "--report")
    assert Path("mine.html").read_text() == "<p>My notes on fusedepth</p>"
    shutil.copy(trained / "report.html", "earlier.html")
    cli("evaluate", trained, one_scene, "--protocol", "depth", "--report", "earlier.html").ok()
    assert "Evaluation on" in Path("earlier.html").read_text()


def test_names_that_are_not_utf_8(cli, trained, one_scene, tmp_path):
    root = one_scene.rename(tmp_path / os.fsdecode(b"caf\xe9"))
    command = "evaluate", trained, root, "--protocol", "depth", "--report", root / "a.html"
    assert cli(*command, "--json").json()["abs_rel"] == pytest.approx(0.5, abs=1e-4)
