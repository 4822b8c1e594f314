"""Models move to OpenVINO once that pays, and give the same answers there."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from helpers import relative_gap

import fusedepth
from fusedepth.media.images import decode_image, images_in
from fusedepth.model import openvino_switch, torch_model
from fusedepth.model.check import mean_gap
from fusedepth.model.file import read_info
from fusedepth.network.config import NetworkConfig
from fusedepth.network.depth_network import DepthNetwork
from fusedepth.progress import reporting_to

GO_LIVE = openvino_switch.Switch.go_live


@pytest.fixture(autouse=True)
def may_go_live(monkeypatch):
    monkeypatch.setattr(openvino_switch.Switch, "go_live", GO_LIVE)


@pytest.fixture
def images(scenes):
    return [decode_image(path) for path in images_in(scenes / "test/images")[:4]]


@pytest.mark.parametrize("kind", ["trained", "exported"])
def test_a_cameras_first_frame_moves_a_model_and_its_answers_stay(kind, images, request):
    path = request.getfixturevalue(kind)
    plain, model = (fusedepth.load(path, device="cpu", precision="float32", openvino=use) for use in (False, None))
    for image in images:
        found, expected = model.estimate(image), plain.estimate(image)
        assert model.switch.has_switched and found.is_familiar
        assert relative_gap(found.depth_m, expected.depth_m) < 1e-4
        assert relative_gap(found.uncertainty, expected.uncertainty) < 1e-3

    blank = np.zeros_like(images[0])
    assert np.isnan(model.predict(blank)).all() and not model.estimate(blank).is_familiar
    assert np.isfinite(model.predict(blank, allow_unfamiliar=True)).all()
    with ThreadPoolExecutor(4) as pool:
        for found in (list(pool.map(model.predict, images)), model.predict(images)):
            assert relative_gap(np.array(found), np.array(plain.predict(images))) < 1e-4


def test_a_stream_moves_before_its_first_depth_and_so_never_stalls(exported, images):
    model = fusedepth.load(exported, device="cpu")
    assert next(model.stream(images)).is_familiar and model.switch.has_switched


def test_a_camera_that_changes_never_stalls_a_live_model_unless_it_was_asked_for():
    for pays_after, expected in ((5, ["first", "batched"]), (1, ["first", "second", "batched"])):
        converted = []
        switch = openvino_switch.Switch(lambda key: converted.append(key) or key, pays_after)  # noqa: B023
        switch.go_live()
        for keys in [["first"]] + [["second"]] * 9 + [["batched"] * 2] * 3:
            switch.graphs_for(keys)
        assert converted == expected


def test_a_few_files_do_not_wait_for_it_however_they_are_given(exported, scenes, images):
    model, paths = fusedepth.load(exported, device="cpu"), images_in(scenes / "test/images")[:5]
    assert len(model.predict(paths)) == len([model.predict(path) for path in paths]) == 5
    assert len(list(model.stream(scenes / "test/images"))) == 16 and not model.switch.has_switched


def test_batches_move_it_once_that_pays(trained, images, monkeypatch):
    monkeypatch.setattr(torch_model, "SWITCH_PAYS_AFTER", 9)
    model = fusedepth.load(trained, device="cpu", post_process=True)
    before = model.predict(images * 2)
    assert not model.switch.has_switched
    assert mean_gap(np.array(model.predict(images)), np.array(before[:4])) < 0.01
    assert model.switch.has_switched
    narrower = images[0][:, 40:280]  # another camera must not be given the first one's graph
    expected = fusedepth.load(trained, post_process=True, openvino=False).predict(narrower, focal_px=190)
    assert relative_gap(model.predict([narrower], focal_px=190)[0], expected) < 1e-4


def test_a_vits_resized_positions_survive(trained, images):
    torch.manual_seed(0)
    network = DepthNetwork(NetworkConfig(encoder="test_vit", frozen=True, min_tokens=16))
    torch.nn.init.normal_(network.encoder.backbone.pos_embed)
    torch.nn.init.normal_(network.head.first[0].weight, std=0.05)
    info = read_info(trained / "model.safetensors")
    plain, moved = (
        torch_model.TorchModel(network, info, torch.device("cpu"), "float32", False, use) for use in (False, True)
    )
    assert relative_gap(moved.predict(images[0]), plain.predict(images[0])) < 1e-4
    assert moved.switch.has_switched


def test_a_graph_that_gives_other_depth_is_not_used(trained, images, monkeypatch):
    right, events = openvino_switch.Graph.__call__, []
    monkeypatch.setattr(openvino_switch.Graph, "__call__", lambda *given: [2 * one for one in right(*given)])
    with reporting_to(events.append):
        found = fusedepth.load(trained, device="cpu", openvino=True).predict(images)
    assert np.array_equal(found, fusedepth.load(trained, device="cpu", openvino=False).predict(images))
    assert [event.is_warning and "differs by" in event.text for event in events] == [True]


def test_without_it_a_graph_still_runs(exported, images, monkeypatch):
    monkeypatch.setitem(sys.modules, "openvino", None)
    model = fusedepth.load(exported)
    assert all(np.isfinite(model.predict(image)).all() for image in images)
    with pytest.raises(fusedepth.UserError, match="pip install openvino"):
        fusedepth.load(exported, openvino=True)


def test_neither_runtime_starts_its_telemetry(exported, scenes, tmp_path):
    """Each would first keep an identifier in the home folder. Intel's package is replaced by one that only fails."""
    (tmp_path / "openvino_telemetry.py").write_text("raise SystemExit('imported')")
    (home := tmp_path / "home").mkdir()
    script = f"""
import os, sys, fusedepth
class Watch:
    def find_spec(self, name, *_):
        if name.startswith("onnxruntime.") and "ORT_DISABLE_TELEMETRY" not in os.environ:
            sys.exit("ONNX Runtime would report")
sys.meta_path.insert(0, Watch())
model = fusedepth.load({str(exported)!r}, device="cpu", openvino=True)
model.predict({str(scenes / "test/images/001000.png")!r})
assert model.switch.has_switched and "torch" not in sys.modules
assert "ORT_DISABLE_TELEMETRY" not in os.environ and "openvino_telemetry" not in sys.modules
"""
    names = set(os.environ) - {"ORT_DISABLE_TELEMETRY", "XDG_CACHE_HOME", "CI"}
    environment = {name: os.environ[name] for name in names} | {"HOME": str(home)}
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=environment, check=True)
    assert not list(home.iterdir())
