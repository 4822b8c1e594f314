"""Files of each released format version must keep opening. Never regenerate the fixtures.

DINOv2 is too large to keep, so each vit.json has what its release wrote about a default run, and its tensors' shapes.
"""

import json
import shutil
import zlib

import numpy as np
import pytest
import safetensors.torch
import torch
from helpers import FIXTURES
from PIL import Image
from safetensors import safe_open

import fusedepth
from fusedepth.model.info import MODEL
from fusedepth.training.run_folder import CHECKPOINT, RunFolder

FORMAT_1, FORMAT_2 = FIXTURES / "format-1", FIXTURES / "format-2"
IMAGE_2 = FORMAT_2 / "footage/left/000000.png"
VIT, VIT_2 = (json.loads((folder / "vit.json").read_text()) for folder in (FORMAT_1, FORMAT_2))


def seeded(described):
    def filled(name, shape):
        noise = np.random.default_rng(zlib.crc32(name.encode())).uniform(-1, 1, shape)
        return torch.tensor(noise * (1.5 / np.prod(shape[1:]) ** 0.5 if len(shape) > 1 else 0.5)).float()

    weights = {name: filled(name, shape) for name, shape in described["shapes"].items()}
    return weights | {name: torch.tensor(values) for name, values in described["values"].items()}


@pytest.fixture(scope="module")
def vit_weights():
    return seeded(VIT)


def save_version_2(tensors, metadata, key, path):
    """With the checksum that docs/formats.md describes."""
    content = metadata[key].encode() + b"".join(tensors[name].numpy().tobytes() for name in sorted(tensors))
    safetensors.torch.save_file(tensors, path, metadata | {"checksum": f"{zlib.crc32(content):08x}"})


def leave_unfinished(folder, tensors, metadata, data):
    """A checkpoint remembers where its footage lies."""
    state = json.loads(metadata[CHECKPOINT.key])
    state["request"]["source"]["data"] = str(data)
    folder.mkdir()
    safetensors.torch.save_file(
        tensors, folder / "checkpoint.safetensors", metadata | {CHECKPOINT.key: json.dumps(state)}
    )


def test_a_version_1_model_and_its_graph_give_their_depth():
    model, image = fusedepth.load(FORMAT_1, device="cpu", precision="float32"), Image.open(FORMAT_1 / "image.png")
    assert model.predict(image, resized=True) == pytest.approx(np.load(FORMAT_1 / "depth_m.npy"), rel=0.01)
    frame = image.resize((320, 96))  # the graph's own size, so that neither resamples it twice
    assert fusedepth.load(FORMAT_1 / "model.onnx").predict(frame) == pytest.approx(model.predict(frame), rel=1e-3)


def test_a_version_1_vit_gives_its_depth(vit_weights, tmp_path):
    safetensors.torch.save_file(vit_weights, tmp_path / "model.safetensors", VIT["model"])
    depth_m = fusedepth.load(tmp_path, device="cpu", precision="float32").predict(FORMAT_1 / "image.png", resized=True)
    assert depth_m[::2, ::2] == pytest.approx(np.load(FORMAT_1 / "vit_depth_m.npy"), rel=0.01)


def test_a_version_1_checkpoint_resumes_with_its_config(cli, scenes, tmp_path):
    with safe_open(FORMAT_1 / "checkpoint.safetensors", "pt") as file:
        metadata = file.metadata()
    data = shutil.copytree(scenes / "few", tmp_path / "few")
    leave_unfinished(tmp_path / "run", safetensors.torch.load_file(FORMAT_1 / "checkpoint.safetensors"), metadata, data)
    shutil.copy(FORMAT_1 / "model.safetensors", "run")
    cli("train", data, "--out", "run").refused("network.encoder")

    command, rig = (
        ("train", data, "--out", "run", "--config", FORMAT_1 / "config.toml"),
        (data / "rig.toml").read_text(),
    )
    (data / "rig.toml").write_text(rig.replace("0.54", "0.3"))
    cli(*command).refused("calibration changed")
    (data / "rig.toml").write_text(rig)
    outcome = cli(*command, "--device", "cpu").ok()
    assert "Resuming from step 48" in outcome.err and "(step 60)" in outcome.err
    assert not RunFolder(tmp_path / "run").read_checkpoint().state.request.config.whole_picture


def test_a_version_1_default_run_resumes_by_its_own_command(cli, vit_weights, scenes, tmp_path):
    tensors = {f"network/{name}": weight for name, weight in vit_weights.items()}
    leave_unfinished(tmp_path / "run", tensors, VIT["checkpoint"], scenes / "few")
    assert "Resuming from step 2" in cli("train", scenes / "few", "--out", "run", "--steps", 4).ok().err
    saved = safetensors.torch.load_file("run/model.safetensors")
    assert {name for name in saved if not name.startswith("familiarity.")} == vit_weights.keys()


@pytest.mark.parametrize("name", ["model.safetensors", "model.onnx"])
def test_a_version_2_model_and_its_graph_give_their_estimates(name):
    model, image = fusedepth.load(FORMAT_2 / name, precision="float32"), Image.open(IMAGE_2)
    seen, expected = model.estimate(image), np.load(FORMAT_2 / "estimate.npz")
    assert seen.depth_m[::2, ::2] == pytest.approx(expected["depth_m"], rel=0.02)
    assert seen.uncertainty[::2, ::2] == pytest.approx(expected["uncertainty"], rel=0.02)
    assert seen.is_familiar and not model.estimate(image.rotate(180)).is_familiar


def test_a_version_2_default_model_gives_its_estimate(tmp_path):
    save_version_2(seeded(VIT_2["model"]), VIT_2["model"]["metadata"], MODEL.key, tmp_path / "model.safetensors")
    model = fusedepth.load(tmp_path, device="cpu", precision="float32", allow_unfamiliar=True)
    seen, expected = model.estimate(IMAGE_2), np.load(FORMAT_2 / "vit_estimate.npz")
    assert seen.depth_m[::2, ::2] == pytest.approx(expected["depth_m"], rel=0.01)
    assert seen.uncertainty[::2, ::2] == pytest.approx(expected["uncertainty"], rel=0.01)


def test_a_version_2_default_run_resumes_with_its_config(cli, tmp_path):
    data, metadata = FORMAT_2 / "footage", VIT_2["checkpoint"]["metadata"]
    state = json.loads(metadata[CHECKPOINT.key])
    state["request"]["source"]["data"] = str(data)
    tensors = {name: one.abs() if "exp_avg_sq" in name else one for name, one in seeded(VIT_2["checkpoint"]).items()}
    (tmp_path / "run").mkdir()
    metadata = metadata | {CHECKPOINT.key: json.dumps(state)}
    save_version_2(tensors, metadata, CHECKPOINT.key, "run/checkpoint.safetensors")
    outcome = cli("train", data, "--out", "run", "--config", FORMAT_2 / "config.toml", "--device", "cpu").ok()
    assert "Resuming from step 2" in outcome.err and "(step 4)" in outcome.err


@pytest.mark.parametrize("where", [0.3, 0.99])
@pytest.mark.parametrize("version", [1, 2])
def test_a_model_with_a_stretch_of_zeros_is_refused(trained, vit_weights, tmp_path, version, where):
    whole = (
        safetensors.torch.save(vit_weights, VIT["model"])
        if version == 1
        else (trained / "model.safetensors").read_bytes()
    )
    content = np.frombuffer(whole, np.uint8).copy()
    content[int(where * len(content)) :][: len(content) // 100 + 1] = 0
    content.tofile(tmp_path / "model.safetensors")
    with pytest.raises(fusedepth.UserError, match="damaged"):
        fusedepth.load(tmp_path)
