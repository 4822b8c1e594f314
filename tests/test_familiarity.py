"""Frames unlike the training footage."""

import json
from pathlib import Path

import cv2
import numpy as np
import onnxruntime
import pytest
import torch
from helpers import FIXTURES, relative_gap, tiny_options, write_video
from PIL import Image
from plyfile import PlyData

import fusedepth
from fusedepth.media.images import decode_image, images_in
from fusedepth.model.file import read_model
from fusedepth.network.familiarity import regions_of
from fusedepth.training.familiarity import VIT_LIMITS
from fusedepth.training.familiarity_fit import fitted, limited, sample_of

BLANK = np.full((96, 320, 3), 128, np.uint8)


@pytest.fixture(scope="module")
def model(trained):
    return fusedepth.load(trained, precision="float32")


@pytest.fixture(scope="module")
def images(scenes):
    return [decode_image(path) for path in images_in(scenes / "test/images")]


def half_covered(image):
    return np.concatenate([image[:, : image.shape[1] // 2], np.full_like(image, 70)[:, image.shape[1] // 2 :]], axis=1)


def test_blank_and_covered_frames_get_nan_and_ordinary_ones_do_not(model, images):
    noise = np.random.default_rng(0).integers(0, 12, BLANK.shape, np.uint8)
    finger = cv2.resize(np.array([[(90, 10, 5), (160, 30, 20)]], np.uint8), (320, 96))
    for seen in model.estimate([BLANK, 0 * BLANK, noise, finger]):
        assert not seen.is_familiar and np.isnan(seen.depth_m).all() and np.isnan(seen.uncertainty).all()
        assert np.isnan(seen.points()).all() and seen.picture().shape == BLANK.shape
    for seen in model.estimate([*images, images[0] // 2, cv2.add(images[0], images[0]), half_covered(images[0] // 2)]):
        assert seen.is_familiar is True and np.isfinite(seen.depth_m).all()
    assert model.estimate(images[0][24:72, 120:200], focal_px=190).is_familiar


def test_allowing_them_gives_metres_and_keeps_the_flag(model, trained):
    lenient = fusedepth.load(trained, allow_unfamiliar=True, post_process=True)
    for seen in (lenient.estimate(BLANK), model.estimate([BLANK], allow_unfamiliar=True)[0]):
        assert not seen.is_familiar and np.isfinite(seen.depth_m).all() and np.isfinite(seen.uncertainty).all()
    assert np.isnan(lenient.predict(BLANK, allow_unfamiliar=False)).all()


def test_predict_names_the_images_and_has_a_status_for_them(cli, trained, images):
    Image.fromarray(BLANK).save("blank.png")
    Image.fromarray(images[0]).save("street.png")
    formats = [word for kind in ("npy", "png16", "color", "ply", "uncertainty") for word in ("--format", kind)]
    command = "predict", trained, "blank.png", "street.png", "--out", "out", *formats
    outcome = cli(*command)
    assert outcome.code == 3 and "blank.png" in outcome.err and "street.png" not in outcome.err
    assert np.isnan(np.load("out/blank.npy")).all() and np.isfinite(np.load("out/street.npy")).all()
    assert not np.any(Image.open("out/blank.depth.png")) and not PlyData.read("out/blank.ply")["vertex"].count
    assert cli(*command, "missing.png").code == 1
    assert "blank.png" in cli(*command, "--allow-unfamiliar").ok().err and np.isfinite(np.load("out/blank.npy")).all()
    assert fusedepth.predict(trained, ["blank.png", "street.png"], out="out").withheld == (Path.cwd() / "blank.png",)


def test_a_video_goes_on_and_gives_a_count(cli, trained, images):
    write_video("clip.mp4", [images[0], BLANK, BLANK, images[1], images[2]])
    assert "2 of 5 frames" in cli("predict", trained, "clip.mp4", "--out", "out", "--format", "npy").ok().err
    assert [np.isnan(np.load(f"out/clip.frames/{index:06d}.npy")).all() for index in range(5)] == [0, 1, 1, 0, 0]
    write_video("dark.mp4", [BLANK] * 3)
    assert fusedepth.predict(trained, "dark.mp4", out="out").unfamiliar == {Path.cwd() / "dark.mp4": 3}


@pytest.mark.parametrize("allow", [False, True])
def test_a_graph_withholds_by_itself(cli, trained, model, images, allow):
    cli("export", trained, "--out", "a.onnx", *["--allow-unfamiliar"] * allow).ok()
    session = onnxruntime.InferenceSession("a.onnx")
    assert json.loads(session.get_modelmeta().custom_metadata_map["allow_unfamiliar"]) is allow
    for image, is_familiar in ((images[0], True), (BLANK, False)):
        *maps, flag = session.run(["depth_m", "uncertainty", "familiar"], {"image": image[None]})
        assert flag.tolist() == [is_familiar] and (np.isfinite(maps) == (is_familiar or allow)).all()
    graph = fusedepth.load("a.onnx")
    assert not graph.estimate(BLANK).is_familiar and np.isfinite(graph.predict(BLANK)).all() == allow
    assert relative_gap(*(one.predict(BLANK, allow_unfamiliar=True) for one in (graph, model))) < 1e-3


@pytest.mark.parametrize("name", ["model.safetensors", "model.onnx"])
def test_format_1_models_withhold_nothing(name):
    seen = fusedepth.load(FIXTURES / "format-1" / name).estimate(BLANK, resized=True)
    assert seen.is_familiar and np.isfinite(seen.depth_m).all()


def test_a_summary_tells_other_places_and_overturned_ones_from_covered_and_padded_ones():
    random = torch.Generator().manual_seed(0)
    sky, ground, other, turned = torch.randn(4, 1, 48, 1, 1, generator=random)
    street, valid = torch.cat([sky, ground], 2).repeat_interleave(4, 2).repeat(1, 1, 1, 16), torch.ones(60, 1, 32, 64)

    def frames(scene):
        return (
            scene
            + 0.5 * torch.randn(60, 48, 8, 16, generator=random)
            + 0.2 * torch.randn(60, 48, 1, 1, generator=random)
        )

    def kept(scene, valid=valid):
        return summary(torch.rand(60, 3, 32, 64, generator=random), frames(scene), regions_of(valid)).float().mean()

    held_out, overturned = [(frames(street), valid)], sample_of([(frames(street.flip(2) + turned)[:8], valid[:8])])
    summary = fitted(sample_of([(frames(street), valid)]), overturned, held_out, 3)
    limited(summary, held_out, [], VIT_LIMITS.indoors, 0)
    covered, middle = street.clone(), torch.zeros_like(valid)
    padded = other.repeat(1, 1, 8, 16)
    covered[..., 4:12], padded[..., 4:12], middle[..., 16:48] = other, street[..., 4:12], 1
    slanted = torch.where(torch.arange(16) > 2 * torch.arange(8)[:, None] + 1, other, street)
    assert kept(street) == kept(covered) == kept(slanted) == kept(padded, middle) == 1
    assert kept(street + 0.6 * other) < 0.1 and kept(street + 0.6 * other, middle * (torch.arange(64) < 32)) > 0.9
    assert kept(other) == kept(street.flip(2) + turned) == 0


def test_random_weights_judge_by_detail_alone(trained, model, images):
    assert not read_model(trained / "model.safetensors")[0].familiarity.mean.numel()
    assert model.estimate(images[0][::-1]).is_familiar
    assert "cannot tell them" in (trained / "report.html").read_text()


def test_an_encoder_that_learns_is_summarised_with_its_saved_weights(cli, trained, scenes, images, tmp_path):
    options = tiny_options(tmp_path, pretrained=True, steps=2)
    assert "cannot tell" not in cli("train", scenes / "train", "--out", "run", "--init", trained, *options).ok().err
    cli("export", "run", "--out", "a.onnx").ok()
    stripes = (np.indices(BLANK.shape)[1] // 12 % 2 * (255, 0, 255)).astype(np.uint8)
    for model in (fusedepth.load("run"), fusedepth.load("a.onnx")):
        assert sum(not seen.is_familiar for seen in model.estimate(images)) <= 1
        assert not model.estimate(stripes).is_familiar and np.isnan(model.predict(stripes)).all()
