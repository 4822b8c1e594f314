"""Uncertainty, as it reaches users."""

import numpy as np
import onnxruntime
import pytest
from helpers import FIXTURES, RawRig, median_gap, relative_gap, with_lens, write_video
from plyfile import PlyData

import fusedepth
from fusedepth.media.images import decode_image


@pytest.fixture
def path(scenes):
    return scenes / "test/images/001000.png"


def test_an_estimate_has_it_with_or_without_the_mirrored_pass(trained, path):
    seen = fusedepth.load(trained).estimate(path)
    assert (seen.uncertainty.shape, seen.uncertainty.dtype) == ((96, 320), np.float32)
    mirrored = fusedepth.load(trained, post_process=True).estimate(path)
    assert 0 < median_gap(mirrored.uncertainty, seen.uncertainty) < 0.3


def test_files_hold_it_and_clouds_keep_unsure_points(cli, trained, path):
    write_video("clip.mp4", [decode_image(path)] * 2)
    cli("predict", trained, path, "clip.mp4", "--out", ".", "--format", "uncertainty", "--format", "ply").ok()
    expected = fusedepth.load(trained).estimate(path).uncertainty
    assert relative_gap(np.load(next(path.cwd().rglob("001000.uncertainty.npy"))), expected) < 0.02
    assert median_gap(np.load(next(path.cwd().rglob("000001.uncertainty.npy"))), expected) < 0.1
    points = PlyData.read(next(path.cwd().rglob("001000.ply")))["vertex"]
    columns, rows = (
        np.rint(points[axis] / points["z"] * 190 + at).astype(int) for axis, at in zip("xy", (159.5, 47.5))
    )
    assert relative_gap(points["uncertainty"], expected[rows, columns]) < 0.02


def test_a_raw_lens_and_its_graph_agree_on_it(trained, path, tmp_path):
    model = fusedepth.load(with_lens(trained, RawRig().lenses[0], tmp_path), precision="float32", post_process=True)
    seen = model.estimate(path, focal_px=120)
    assert np.isnan(seen.depth_m).any() and np.array_equal(np.isnan(seen.uncertainty), np.isnan(seen.depth_m))

    graph, expected = fusedepth.export(model, out=tmp_path / "a.onnx").out, model.estimate(path).uncertainty
    session = onnxruntime.InferenceSession(graph)
    assert [one.name for one in session.get_outputs()][:2] == ["depth_m", "uncertainty"]
    assert relative_gap(session.run(None, {"image": decode_image(path)[None]})[1][0], expected) < 0.01
    assert relative_gap(fusedepth.load(graph).estimate(path).uncertainty, expected) < 0.01


@pytest.mark.parametrize("name", ["model.safetensors", "model.onnx"])
def test_a_model_with_none_says_so(cli, name):
    model, image = FIXTURES / "format-1" / name, FIXTURES / "format-1/image.png"
    assert fusedepth.load(model).estimate(image, resized=True).uncertainty is None
    cli("predict", model, image, "--out", "out", "--format", "uncertainty").refused("has no uncertainty")
