import errno
import os
import shutil
import signal
import subprocess
import sys
from dataclasses import replace
from functools import partial

import cv2
import numpy as np
import pytest
import torch
from helpers import RIG, TINY, RawRig, material_of, pairs_of, relative_gap, run_of, tiny_options, write_video
from safetensors.torch import load_file

import fusedepth
from fusedepth.dataset.augment import Draw
from fusedepth.demo.render import render
from fusedepth.demo.run import MeanDepth
from fusedepth.demo.scenes import ROOM_RIG, room, save_scenes, street
from fusedepth.evaluation.evaluate import Benchmark
from fusedepth.evaluation.scoring import compare
from fusedepth.media.images import write_image
from fusedepth.model.check import mean_gap
from fusedepth.network.depth_network import DepthNetwork
from fusedepth.training.learner import Learner, with_shared_statistics
from fusedepth.training.presets import PRESETS
from fusedepth.training.run_folder import RunFolder


def abs_rel(cli, run, test):
    return cli("evaluate", run, test, "--protocol", "depth", "--json").json()["abs_rel"]


def weights_of(run):
    return {
        name: tensor
        for name, tensor in load_file(run / "checkpoint.safetensors").items()
        if name.startswith("network/")
    }


def same(a, b):
    return a.keys() == b.keys() and all(torch.equal(a[name], b[name]) for name in a)


def test_training_learns_depth(cli, trained, scenes):
    frames = Benchmark(scenes / "test", "depth").frames()
    assert abs_rel(cli, trained, scenes / "test") < 0.6 * compare([MeanDepth(frames)], frames)[0].scores["abs_rel"]
    assert {"config.toml", "model.safetensors", "checkpoint.safetensors", "report.html"} <= set(os.listdir(trained))
    assert list((trained / "tensorboard").glob("events.*"))
    assert all(
        str(scenes).encode() not in (trained / name).read_bytes() for name in ("report.html", "model.safetensors")
    )


def test_metres_do_not_depend_on_the_training_baseline(cli, scenes, tmp_path):
    save_scenes(tmp_path / "narrow", street, replace(RIG, baseline_m=0.22), range(40), with_truth=False)
    cli("train", "narrow", "--out", "run", *tiny_options(tmp_path, steps=150)).ok()
    model, frames = fusedepth.load("run"), Benchmark(scenes / "test", "depth").frames()
    ratios = [frame.truth().depth_m / model.predict(frame.image) for frame in frames]
    assert np.median(ratios) == pytest.approx(1, abs=0.08)


def test_raw_side_by_side_video_trains_to_metres_on_raw_frames(cli, trained, scenes, tmp_path):
    raw = RawRig()
    write_video(tmp_path / "clip.mp4", (np.hstack(raw.frames(pair)) for pair in pairs_of(scenes / "train")))
    (tmp_path / "rig.toml").write_text(raw.text())
    (tmp_path / "test/depth").mkdir(parents=True)
    for frame in Benchmark(scenes / "test", "depth").frames():
        write_image(tmp_path / "test/images" / frame.image.name, raw.frames([cv2.imread(frame.image)[..., ::-1]])[0])
        np.save(tmp_path / "test/depth" / frame.image.stem, raw.depth_m(frame.truth().depth_m))
    cli("train", "clip.mp4", "--out", "run", *tiny_options(tmp_path, steps=400)).ok()
    # Runs this short differ by a tenth between seeds; benchmarks/rendered.py has the full comparison.
    assert abs_rel(cli, "run", "test") < 1.25 * abs_rel(cli, trained, scenes / "test")

    cli("export", "run", "--out", "raw.onnx").ok()
    image = next((tmp_path / "test/images").iterdir())
    exported, direct = (
        fusedepth.load("raw.onnx").predict(image),
        fusedepth.load("run", precision="float32").predict(image),
    )
    assert relative_gap(exported, direct) < 1e-3
    assert np.array_equal(np.isnan(exported), np.isnan(direct))


def test_without_a_calibration_the_model_refuses_metres(cli, scenes, tmp_path):
    shutil.copytree(scenes / "few", tmp_path / "bare", ignore=shutil.ignore_patterns("rig.toml"))
    cli("train", "bare", "--out", "run", *tiny_options(tmp_path)).ok()
    cli("predict", "run", "bare/left/000000.png", "--out", "out").ok()
    assert [path.name for path in (tmp_path / "out").glob("*.npy")] == ["000000.disparity.npy"]
    assert 0.01 < np.median(np.load("out/000000.disparity.npy")) < 0.1
    cli("predict", "run", "bare/left", "--out", "out", "--format", "ply").refused("cannot give metres")
    with pytest.raises(fusedepth.UserError, match="cannot give metres"):
        fusedepth.load("run").predict("bare/left/000000.png")


@pytest.mark.parametrize("preset", ["paper", "accurate"])
def test_presets_train_predict_and_export(cli, scenes, preset):
    encoder = ["--encoder", "vit_small_patch14_dinov2.lvd142m"] * (preset == "accurate")
    options = (
        "--preset",
        preset,
        "--no-pretrained",
        *encoder,
        "--size",
        "112x48",
        "--steps",
        2,
        "--batch-size",
        2,
    )
    cli("train", scenes / "few", "--out", "run", *options).ok()
    cli("export", "run", "--out", "model.onnx").ok()
    image = scenes / "few/left/000000.png"
    assert fusedepth.load("model.onnx").post_process == (preset == "paper")
    assert relative_gap(fusedepth.load("model.onnx").predict(image), fusedepth.load("run").predict(image)) < 0.01


@pytest.mark.parametrize("size", [(1280, 720), (200, 360)])
def test_one_pair_of_any_shape_trains(cli, tmp_path, size):
    camera, scene = fusedepth.Camera.centred(size, 0.7 * size[0]), street(np.random.default_rng(1))
    for name, shift in (("l.png", 0), ("r.png", 0.2)):
        write_image(tmp_path / name, render(scene, camera, shift)[0])
    options = "--focal", camera.fx, "--baseline", 0.2, *tiny_options(tmp_path, size=None)
    cli("train", "l.png", "--right", "r.png", "--out", "run", *options).ok()
    model = fusedepth.load("run")
    assert model.predict("l.png").shape == size[::-1]
    assert np.divide(*model.info.cameras[0].view.camera.size) == pytest.approx(np.divide(*size), rel=0.05)


def test_the_range_follows_the_footage(scenes, tmp_path):
    save_scenes(tmp_path, room, replace(ROOM_RIG, baseline_m=0.35), range(8), with_truth=False)
    config = run_of(tmp_path, tmp_path / "run").state.plan
    assert config.max_disparity > 0.4
    assert 0.07 < config.start_disparity < 0.25


def test_a_mask_keeps_pixels_out_of_training_and_gives_no_depth(cli, scenes, tmp_path):
    write_image(tmp_path / "mask.png", np.repeat([255, 0], [72, 24]).astype(np.uint8)[:, None].repeat(320, 1))
    material = material_of(scenes / "few", mask=(tmp_path / "mask.png",))
    assert material.parts[0].scene.valid[:, :24].all() and not material.parts[0].scene.valid[:, 24:].any()
    assert not material.training.hints["weight"][:, :, 24:].any()

    cli("train", scenes / "few", "--mask", "mask.png", "--out", "run", *tiny_options(tmp_path)).ok()
    cli("export", "run", "--out", "model.onnx").ok()
    for name in ("run", "model.onnx"):
        depth_m = fusedepth.load(name).predict(scenes / "few/left/000000.png")
        assert np.isfinite(depth_m[:69]).all() and np.isnan(depth_m[72:]).all()
    # Through a longer lens, the mask's edge lies 24 * 1.5 rows below the centre.
    depth_m = fusedepth.load("run").predict(scenes / "few/left/000000.png", focal_px=1.5 * RIG.left.fx)
    assert np.isfinite(depth_m[:78]).all() and np.isnan(depth_m[84:]).all()
    assert "--mask again" in cli("train", scenes / "few", "--init", "run", "--out", "next", "--steps", 1).ok().err


def test_a_disparity_range_from_other_footage_is_pointed_out(cli, scenes, tmp_path):
    for name, changes in {"fits": {}, "short": {"max_disparity": 0.03}, "far": {"start_disparity": 0.002}}.items():
        outcome = cli("train", scenes / "few", "--out", name, *tiny_options(tmp_path, **changes)).ok()
        assert ("start_disparity" in outcome.err) == bool(changes)


@pytest.mark.parametrize(("join", "swap"), [(np.hstack, []), (np.vstack, ["--swap"])])
def test_frames_that_hold_both_views_are_predicted_as_they_were_trained(cli, scenes, tmp_path, join, swap):
    pairs = pairs_of(scenes / "few")
    for number, pair in enumerate(pairs):
        write_image(tmp_path / f"both/{number}.png", join(pair[::-1] if swap else pair))
    options = "--focal", 190, "--baseline", 0.54, *swap, *tiny_options(tmp_path, steps=10)
    cli("train", "both", "--out", "run", *options).ok()
    assert "left views" in cli("predict", "run", "both/0.png", "--out", "out", "--precision", "float32").ok().err
    model = fusedepth.load("run", precision="float32")
    left, right = (relative_gap(np.load("out/0.npy"), model.predict(view)) for view in pairs[0])
    assert left < 1e-6 < right
    for camera in (["--focal", 190], ["--calibration", scenes / "few/rig.toml"]):
        cli("predict", "run", "both/0.png", "--out", "named", "--precision", "float32", *camera).ok()
        assert relative_gap(np.load("named/0.npy"), np.load("out/0.npy")) < 1e-3
    assert model.predict(join(pairs[0]), focal_px=300).shape == join(pairs[0]).shape[:2]  # another camera


def test_a_plain_frame_is_never_taken_for_two_half_width_views(cli, scenes, tmp_path):
    pairs = pairs_of(scenes / "few")
    for number, pair in enumerate(pairs):
        write_image(
            tmp_path / f"both/{number}.png", cv2.resize(np.hstack(pair), (320, 96), interpolation=cv2.INTER_AREA)
        )
    options = "--calibration", scenes / "few/rig.toml", "--resized", *tiny_options(tmp_path)
    cli("train", "both", "--out", "run", *options).ok()
    cli("predict", "run", scenes / "few/left/000000.png", "--out", "out").refused("--focal", "crop")
    assert fusedepth.load("run").predict(pairs[0][0], focal_px=190).shape == (96, 320)


def test_bad_frames_are_named_and_skipped_up_to_half(cli, scenes, tmp_path):
    folder = shutil.copytree(scenes / "few", tmp_path / "few")
    (folder / "right/000001.png").unlink()
    (folder / "left/000002.png").write_bytes(b"")
    os.truncate(folder / "right/000003.png", 2000)
    before, _, after = cli("train", folder, "--out", "run", *tiny_options(tmp_path)).ok().err.partition("Training")
    assert all(f"00000{number}.png" in before for number in (1, 2, 3))
    assert "on 3 pairs" in after
    (folder / "left/000004.png").write_bytes(b"")
    cli("train", folder, "--out", "other", *tiny_options(tmp_path)).refused("more than half")


def test_ctrl_c_then_a_kill_resume_to_the_same_weights(cli, scenes, tmp_path, monkeypatch):
    command = "train", scenes / "train", *tiny_options(tmp_path, steps=30, augment={"max_zoom": 1.5})
    cli(*command, "--out", "whole").ok()
    step, calls = Learner.step, []

    def troubled(self, *arguments):
        calls.append(None)
        if len(calls) == 11:
            signal.raise_signal(signal.SIGINT)
        if len(calls) == 25:
            raise SystemExit(137)  # nothing is saved, as in a kill
        return step(self, *arguments)

    monkeypatch.setattr(Learner, "step", troubled)
    assert cli(*command, "--out", "broken").code == 130
    assert cli(*command, "--out", "broken").code == 137
    cli(*command, "--out", "broken", "--seed", 1).refused("other data or options (seed)")
    assert "Resuming from step 11" in cli(*command, "--out", "broken").ok().err
    assert same(weights_of(tmp_path / "whole"), weights_of(tmp_path / "broken"))
    assert same(*(load_file(tmp_path / run / "model.safetensors") for run in ("whole", "broken")))


def test_a_finished_run_is_replaced_only_when_asked(cli, scenes, tmp_path):
    command = "train", scenes / "few", "--out", "run", *tiny_options(tmp_path)
    cli(*command).ok()
    before = weights_of(tmp_path / "run")
    cli(*command).refused("finished", "--overwrite")
    cli("train", "nowhere", *command[2:], "--overwrite").refused("no such")
    assert same(before, weights_of(tmp_path / "run"))
    cli(*command, "--overwrite", "--seed", 1).ok()
    assert not same(before, weights_of(tmp_path / "run"))


def test_a_full_disk_leaves_the_last_checkpoint(cli, scenes, tmp_path, monkeypatch):
    step, calls = Learner.step, []

    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    def filling(self, *arguments):
        calls.append(None)
        if len(calls) == 3:
            monkeypatch.setattr(os, "fsync", full)
        return step(self, *arguments)

    monkeypatch.setattr(Learner, "step", filling)
    monkeypatch.setattr("fusedepth.training.loop.CHECKPOINT_EVERY_S", 0)
    cli("train", scenes / "few", "--out", "run", *tiny_options(tmp_path, steps=5)).refused("No space left")
    assert RunFolder(tmp_path / "run").read_checkpoint().state.step == 1
    assert not list((tmp_path / "run").glob(".partial*"))


def prepared(scenes, tmp_path, **changes):
    run = run_of(scenes / "few", tmp_path, TINY.changed(changes))
    return run.learner, run.loader.batch(range(4), [Draw()] * 4)


def test_a_non_finite_step_changes_nothing(scenes, tmp_path):
    learner, batch = prepared(scenes, tmp_path)
    assert learner.step(batch, 0.2).isfinite()
    before = {name: tensor.clone() for name, tensor in learner.state().items() if tensor.is_floating_point()}
    for field in ("network_input", "images"):
        assert learner.step(batch._replace(**{field: getattr(batch, field) * torch.nan}), 0.2).isnan()
        assert same(before, {name: learner.state()[name] for name in before})


def test_a_diverged_run_stops_early_and_says_why(cli, scenes, tmp_path):
    outcome = cli("train", scenes / "few", "--out", "run", *tiny_options(tmp_path, steps=200, learning_rate=30))
    outcome.refused("Stopped at step 20", "learning rate")
    assert not (tmp_path / "run/model.safetensors").exists()


def test_fine_tuning_starts_from_the_model_and_remembers_its_footage(cli, trained, scenes, tmp_path):
    cli(
        "train",
        scenes / "few",
        "--out",
        "run",
        "--init",
        trained,
        *tiny_options(tmp_path, learning_rate=1e-6),
    ).ok()
    before, after = fusedepth.load(trained), fusedepth.load("run")
    image = scenes / "test/images/001000.png"
    assert mean_gap(after.predict(image), before.predict(image)) < 0.02
    assert after.info.sequences == ["few", "train"]
    cli("train", scenes / "few", "--out", "plain", "--init", trained, "--steps", 1).ok()
    info = fusedepth.load("plain").info
    assert (info.cameras[0].view.camera.size, info.network, info.training["encoder_rate"]) == (
        TINY.size,
        TINY.network,
        0.5,
    )
    cli("train", scenes / "few", "--out", "run", "--init", "run", "--overwrite").refused("another --out")


@pytest.mark.parametrize("fast_path", [{"precision": "bfloat16"}, {"compile": True}])
def test_fast_paths_give_the_plain_gradients(trained, scenes, tmp_path, fast_path, monkeypatch):
    # Traced as for a GPU. Building kernels for the CPU would take minutes, and no default does it.
    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend="aot_eager"))
    gradients = []
    for changes in ({}, fast_path):
        learner, batch = prepared(scenes, tmp_path, **({"precision": "float32", "init": str(trained)} | changes))
        learner.backward(batch, 0.5)
        gradients.append(torch.cat([weight.grad.flatten() for weight in learner.parameters.values()]))
    assert torch.cosine_similarity(*gradients, dim=0) > (0.999 if "compile" in fast_path else 0.9)


@pytest.mark.parametrize(
    "launcher",
    ["fusedepth {} --devices 2", "torch.distributed.run --standalone --nproc-per-node 2 -m -- fusedepth {}"],
    ids=["devices", "torchrun"],
)
def test_two_processes_equal_one_on_the_joined_batch(cli, scenes, tmp_path, launcher):
    # No batch normalisation, whose statistics are each process's own on the CPU.
    options = tiny_options(tmp_path, network={"encoder": "test_vit"}, precision="float32", steps=3, max_gradient_norm=0)
    command = ["train", scenes / "few", *options, "--out"]
    environment = os.environ | {"FUSEDEPTH_CACHE": str(tmp_path / "cache"), "OMP_NUM_THREADS": "1"}
    before, after = (words.split() for words in launcher.split("{}"))
    arguments = [sys.executable, "-m", *before, *command, "two", "--batch-size", "2", *after]
    done = subprocess.run(arguments, env=environment, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    assert done.stderr.count("Saved") == len(list(tmp_path.rglob("events.*"))) == 1
    cli(*command, "one", "--batch-size", 4).ok()

    # Adam's first moments are running means of the gradients.
    one, two = (load_file(tmp_path / run / "checkpoint.safetensors") for run in ("one", "two"))
    one, two = (
        torch.cat([run[name].flatten() for name in sorted(run) if name.startswith("exp_avg/")]) for run in (one, two)
    )
    assert (one - two).norm() < 1e-3 * one.norm()


def test_sharing_batch_statistics_leaves_the_encoder_as_it_was():
    network, image = DepthNetwork(PRESETS["fast"].network).eval(), torch.rand(1, 3, 32, 64)
    before = network.encoder(image)[-1]
    assert torch.allclose(with_shared_statistics(network).eval().encoder(image)[-1], before)


def test_the_fused_optimiser_clips_through_its_private_inputs(scenes, tmp_path):
    learner, batch = prepared(scenes, tmp_path, max_gradient_norm=1e-3)
    learner.step(batch, 0.2)
    moments = torch.cat([tensor.flatten() for name, tensor in learner.state().items() if name.startswith("exp_avg/")])
    assert moments.norm().item() == pytest.approx(0.1 * 1e-3, rel=0.01)
