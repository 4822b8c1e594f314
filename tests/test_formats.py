"""Files of each released format version must keep opening. Never regenerate the fixtures."""

import numpy as np
import pytest
import torch
from helpers import FIXTURES

import fusedepth
from fusedepth.model.file import read_model, read_tensors, write_tensors
from fusedepth.recordings.source import Source
from fusedepth.training.run_folder import CHECKPOINT, RunState

FORMAT_1 = FIXTURES / "format-1"


def test_a_version_1_model_gives_its_depth():
    depth_m = fusedepth.load(FORMAT_1, device="cpu", precision="float32").predict(FORMAT_1 / "image.png")
    assert depth_m == pytest.approx(np.load(FORMAT_1 / "depth_m.npy"), rel=0.01)


def test_a_version_1_checkpoint_resumes_with_its_config(cli, scenes, tmp_path):
    tensors, metadata = read_tensors(CHECKPOINT, FORMAT_1 / "checkpoint.safetensors")
    weights = read_model(FORMAT_1 / "model.safetensors")[0].state_dict()
    assert all(torch.equal(tensors[f"network/{name}"], weight) for name, weight in weights.items())

    state = RunState.model_validate_json(metadata[CHECKPOINT.key])
    state.request.source = Source(data=scenes / "few")  # a checkpoint remembers where its footage lies
    write_tensors(CHECKPOINT, tmp_path / "run/checkpoint.safetensors", tensors, state)
    cli("train", scenes / "few", "--out", "run").refused("after an upgrade", "config.toml")
    outcome = cli("train", scenes / "few", "--out", "run", "--config", FORMAT_1 / "config.toml", "--device", "cpu").ok()
    assert "Resuming from step 48" in outcome.err and "(step 60)" in outcome.err
