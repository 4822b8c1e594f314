import json
import logging
import re
import shutil
import subprocess
import sys
import warnings
from collections import Counter
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from helpers import FIXTURES, RIG, RawRig, relative_gap, tiny_options, with_lens
from PIL import Image

import fusedepth
from fusedepth.exporting.frame_to_depth import FrameToDepth
from fusedepth.exporting.resizing import enlarged_map, shrunk_frame
from fusedepth.geometry.view import resize
from fusedepth.model.check import street_picture


@pytest.mark.parametrize("runtime", ["onnxruntime", "openvino"])
def test_the_docs_lines_run_without_fusedepth(exported, trained, scenes, runtime):
    page = (Path(__file__).parents[1] / "docs/deployment.md").read_text()
    (lines,) = [block for block in re.findall(r"```python\n(.*?)```", page, re.DOTALL) if f"import {runtime}" in block]
    Image.open(scenes / "test/images/001000.png").save(exported.parent / "frame.png")
    # Importing OpenVINO's converter would send usage statistics.
    blocked = "import sys; sys.modules.update(dict.fromkeys(['fusedepth', 'torch', 'openvino_telemetry']))"
    script = f"{blocked}\n{lines}\nnp.save('depth.npy', depth_m)"
    subprocess.run([sys.executable, "-c", script], cwd=exported.parent, check=True)
    expected = fusedepth.load(trained, precision="float32").predict(exported.parent / "frame.png")
    # OpenVINO picks bfloat16 where the processor has it.
    assert relative_gap(np.load(exported.parent / "depth.npy"), expected) < (1e-5 if runtime == "onnxruntime" else 0.02)


def test_the_file_holds_the_camera_and_no_paths(exported):
    metadata = onnxruntime.InferenceSession(exported).get_modelmeta().custom_metadata_map
    assert [float(metadata[key]) for key in ("width", "height", "fx", "cx")] == [320, 96, 190, 159.5]
    graph = onnx.load(exported)
    graph.graph.ClearField("initializer")  # weights can spell anything
    assert b".py" not in graph.SerializeToString()
    assert [path.name for path in exported.parent.glob("*.onnx*")] == ["model.onnx"]


def test_commands_take_the_exported_file(cli, exported, trained, scenes):
    rows = cli("evaluate", exported, trained, scenes / "test", "--protocol", "depth", "--json").json()["models"]
    assert rows[0]["abs_rel"] == pytest.approx(rows[1]["abs_rel"], abs=0.003)
    Image.open(scenes / "test/images/001000.png").resize((640, 192)).save("large.png")
    cli("predict", exported, "large.png", "--out", "out", "--resized").ok()
    assert relative_gap(np.load("out/large.npy"), fusedepth.load(trained).predict("large.png", resized=True)) < 0.02
    cli("predict", exported, "large.png", "--out", "out", "--focal", 900).refused("Export again")


def test_a_graph_honours_or_refuses_another_calibration(cli, exported, trained, scenes):
    image = np.asarray(Image.open(scenes / "test/images/001000.png"))
    graph = fusedepth.load(exported)
    lowered = graph.predict(np.pad(image, ((3, 0), (0, 0), (0, 0)))[:96], camera=replace(RIG.left, cy=50.5))
    expected = graph.predict(np.pad(image[:93], ((0, 3), (0, 0), (0, 0)), "edge"))
    assert np.isnan(lowered[:3]).all() and relative_gap(lowered[4:], expected[1:93]) < 1e-4
    for camera in (replace(RIG.left, cy=60), replace(RIG.left, fy=220), fusedepth.Lens(RIG.left, (-0.2, 0, 0, 0))):
        with pytest.raises(fusedepth.UserError, match="Export again"):
            graph.predict(image, camera=camera)


def test_a_raw_cameras_graph_states_its_distortion_and_takes_no_other(trained, scenes, tmp_path):
    lens, image = RawRig().lenses[0], scenes / "test/images/001000.png"
    logger = logging.getLogger("torch.onnx")
    before = logger.level, list(warnings.filters)
    result = fusedepth.export(fusedepth.load(with_lens(trained, lens, tmp_path)), out=tmp_path / "raw.onnx")
    assert (logger.level, warnings.filters) == before
    assert result.size == (320, 96) and result.difference < 1e-3

    stated = onnxruntime.InferenceSession(result.out).get_modelmeta().custom_metadata_map
    fx, fy, cx, cy = (float(stated[name]) for name in ("fx", "fy", "cx", "cy"))
    graph = fusedepth.load(result.out)
    seen = graph.estimate(image, focal_px=fx)
    matrix, distortion = np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]]), np.array(json.loads(stated["distortion"]))
    pixel = cv2.projectPoints(seen.points()[80, 30][None], np.zeros(3), np.zeros(3), matrix, distortion)[0]
    assert stated["distortion_model"] == "plumb_bob" and pixel.ravel() == pytest.approx([30, 80], abs=0.02)
    for other in (replace(lens, distortion=(-0.3, 0.03, 0, 0)), replace(lens, camera=replace(lens.camera, cy=49))):
        with pytest.raises(fusedepth.UserError, match="Export again"):
            graph.predict(image, camera=other)
    with pytest.raises(fusedepth.UserError, match="with rectified=True"):
        graph.predict(image, camera=lens.camera)


def test_a_damaged_graph_is_refused(exported, tmp_path):
    whole, random = exported.read_bytes(), np.random.default_rng(0)
    for at in [*random.integers(len(whole), size=8), len(whole) - 1, len(whole) - 15]:
        (tmp_path / "a.onnx").write_bytes(whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :])
        with pytest.raises(fusedepth.UserError, match="damaged"):
            fusedepth.load(tmp_path / "a.onnx")
    (tmp_path / "a.onnx").write_bytes(whole[:-22])
    with pytest.raises(fusedepth.UserError, match="damaged"):
        fusedepth.load(tmp_path / "a.onnx")


def test_a_version_1_graph_with_a_zeroed_stretch_is_refused(tmp_path):
    whole = (FIXTURES / "format-1/model.onnx").read_bytes()
    weights = max((one.raw_data for one in onnx.load_from_string(whole).graph.initializer), key=len)
    (tmp_path / "a.onnx").write_bytes(whole.replace(weights, bytes(len(weights))))
    with pytest.raises(fusedepth.UserError, match="damaged"):
        fusedepth.load(tmp_path / "a.onnx")


def test_a_graph_that_is_wrong_in_a_few_rows_replaces_nothing(cli, exported, trained, monkeypatch):
    depth_m = fusedepth.load(trained).predict(street_picture((320, 96)))
    assert np.median(depth_m[50:56]) > 2 * np.median(depth_m[-6:])  # trained weights see a ground in the picture
    assert relative_gap(np.where(depth_m == depth_m.max(), np.nan, depth_m), depth_m) == np.inf

    right, rows = FrameToDepth.forward, torch.tensor([1.1] * 3 + [1.0] * 93)[:, None]
    monkeypatch.setattr(
        FrameToDepth, "forward", lambda self, image: (right(self, image)[0] * rows, *right(self, image)[1:])
    )
    shutil.copy(exported, "a.onnx")
    cli("export", trained, "--out", "a.onnx").refused("differs from PyTorch by 10.0")
    assert Path("a.onnx").read_bytes() == exported.read_bytes()


def test_another_programs_graph_is_not_replaced(cli, exported, trained):
    graph = onnx.load(exported)
    graph.ClearField("metadata_props")
    onnx.save(graph, "theirs.onnx")
    cli("export", trained, "--out", "theirs.onnx").refused("theirs.onnx", "--out")
    assert not onnx.load("theirs.onnx").metadata_props


def test_options_that_a_graph_cannot_honour_are_refused(cli, exported, scenes):
    command = "predict", exported, scenes / "test/images/001000.png", "--out", "out"
    for options in (("--device", "mps"), ("--device", "cuda:99"), ("--precision", "bfloat16"), ("--pp",)):
        cli(*command, *options).refused(options[0])
    cli(*command, "--device", "cpu", "--precision", "float32").ok()


def test_a_graph_needs_no_pytorch(exported, scenes, tmp_path):
    script = f"""
import sys, fusedepth
model, image = fusedepth.load({str(exported)!r}), {str(scenes / "test/images/001000.png")!r}
assert model.estimate([image, image])[1].points().shape == (96, 320, 3)
assert len(fusedepth.predict(model, image, out="out").files) == 2
assert "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


def test_the_graph_keeps_hardswish_whole_and_resizes_only_when_it_must(cli, scenes, tmp_path):
    options = tiny_options(tmp_path, network={"encoder": "mobilenetv3_small_050"})
    cli("train", scenes / "few", "--out", "run", *options).ok()
    counts = []
    for size in ("112x32", "320x96"):
        cli("export", "run", "--out", f"{size}.onnx", "--size", size).ok()
        counts.append(Counter(node.op_type for node in onnx.load(f"{size}.onnx").graph.node))
    assert counts[0]["HardSwish"] > 10 and counts[0]["Resize"] == counts[1]["Resize"]
    assert counts[0]["Gather"] <= counts[1]["Gather"] - 8


@pytest.mark.parametrize("size", [(100, 61), (100, 20), (90, 55), (33, 20), (7, 5), (130, 80)])
def test_a_graph_resizes_as_opencv_does(size):
    frame = np.random.default_rng(0).random((61, 100, 3), np.float32)
    shrunk = shrunk_frame(torch.from_numpy(frame)[None], size)
    assert np.allclose(shrunk[0].permute(1, 2, 0), resize(frame, size), atol=1e-4)
    assert np.allclose(
        enlarged_map(shrunk[:, :1], (100, 61))[0], cv2.resize(shrunk[0, 0].numpy(), (100, 61)), atol=1e-4
    )
