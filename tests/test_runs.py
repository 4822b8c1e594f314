"""The run folder, resuming, timed runs and the choice of checkpoint."""

import os
import shutil
import signal
import time
from itertools import count
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from helpers import FIXTURES, RIG, material_of, pairs_of, tiny_options, write_video
from safetensors.torch import load_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import fusedepth
from fusedepth.demo.scenes import ROOM_RIG, room, save_scenes
from fusedepth.media.images import write_image
from fusedepth.training import loop, run, team
from fusedepth.training.learner import Learner
from fusedepth.training.run_folder import RunFolder


def interrupt_at(monkeypatch, step):
    original, calls = Learner.step, count(1)

    def interrupted(self, *arguments):
        if next(calls) == step:
            signal.raise_signal(signal.SIGINT)
        return original(self, *arguments)

    monkeypatch.setattr(Learner, "step", interrupted)


@pytest.mark.parametrize("what", ["calibration", "masks", "footage"])
def test_a_run_does_not_resume_on_changed_inputs(cli, scenes, tmp_path, monkeypatch, what):
    folder, mask = shutil.copytree(scenes / "few", tmp_path / "few"), np.full((96, 320), 255, np.uint8)
    write_image(tmp_path / "mask.png", mask)
    command = "train", "few", "--mask", "mask.png", "--out", "run", *tiny_options(tmp_path, steps=4)
    interrupt_at(monkeypatch, 2)
    assert cli(*command).code == 130
    kept = shutil.copytree(tmp_path, tmp_path / "kept", ignore=shutil.ignore_patterns("run"))

    if what == "calibration":
        (folder / "rig.toml").write_text((folder / "rig.toml").read_text().replace("0.54", "0.26"))
    elif what == "masks":
        mask[80:] = 0
        write_image(tmp_path / "mask.png", mask)
    else:
        for side in ("left", "right"):
            shutil.copy(scenes / f"train/{side}/000050.png", folder / side / "000003.png")
    cli(*command).refused(f"the {what} changed", "--overwrite")

    shutil.copytree(kept, tmp_path, dirs_exist_ok=True, copy_function=shutil.copy)  # the same bytes, with new times
    assert "Resuming from step 2" in cli(*command).ok().err


def test_a_run_does_not_resume_on_a_corrected_right_camera(cli, scenes, tmp_path, monkeypatch):
    rig = shutil.copytree(scenes / "few", tmp_path / "few") / "rig.toml"
    text = "size = [320, 96]\nfocal_px = 190\nbaseline_m = 0.54\n"
    rig.write_text(text + "right_cx = 165")
    command = "train", "few", "--out", "run", *tiny_options(tmp_path, steps=4)
    interrupt_at(monkeypatch, 2)
    assert cli(*command).code == 130
    rig.write_text(text)
    cli(*command).refused("the calibration changed")


def test_a_seed_or_a_recipe_that_cannot_be_used_gives_a_message(cli, scenes):
    command = "train", scenes / "few", "--out", "run"
    cli(*command, "--seed", 2**64).refused("seed")
    cli(*command, "--init", FIXTURES / "format-1", "--preset", "paper").refused("right view", "--preset")


def test_a_short_video_from_a_second_rig_is_trained_on(scenes, tmp_path):
    save_scenes(tmp_path / "rooms", room, ROOM_RIG, range(18), with_truth=False)
    write_video(tmp_path / "rooms/clip.mp4", map(np.hstack, pairs_of(tmp_path / "rooms")))
    (tmp_path / "all.toml").write_text(
        f"[[recording]]\ndata = '{scenes / 'train'}'\n[[recording]]\ndata = 'rooms/clip.mp4'"
    )
    material = material_of(tmp_path / "all.toml")
    assert material.is_held_out
    assert sum(pair.sequence == "clip" for pair in material.training.pairs) >= 13


def test_validation_footage_of_the_users_choice(cli, scenes, tmp_path):
    shutil.copytree(scenes / "few", tmp_path / "other", ignore=shutil.ignore_patterns("rig.toml"))
    command = (
        "train",
        scenes / "train",
        "--calibration",
        scenes / "few/rig.toml",
        "--out",
        "run",
        *tiny_options(tmp_path),
    )
    cli(*command, "--validation", scenes / "train").refused("training footage too")
    assert "on 120 pairs (6 held out)" in cli(*command, "--validation", "other").ok().err
    assert fusedepth.load("run").info.sequences == ["train"]


def test_a_timed_run_uses_its_time_and_ends_within_it(cli, scenes, tmp_path, monkeypatch):
    # A clock on which each step takes half a second, and nothing else takes any time.
    start_s, steps, step = time.monotonic(), [], Learner.step
    monkeypatch.setattr(Learner, "step", lambda *arguments: steps.append(None) or step(*arguments))
    for module in (loop, run):
        monkeypatch.setattr(module, "time", SimpleNamespace(monotonic=lambda: start_s + len(steps) / 2))
    fusedepth.train(scenes / "few", out="run", config=tiny_options(tmp_path)[1], minutes=0.7, device="cpu")
    assert 0.8 * 42 < len(steps) / 2 < 42
    assert RunFolder(tmp_path / "run").read_checkpoint().state.saved_step == len(steps)


def test_too_few_minutes_give_no_model_and_leave_the_folder_free(cli, scenes, tmp_path):
    command = "train", scenes / "few", "--out", "run", *tiny_options(tmp_path)
    cli(*command, "--minutes", 0.001).refused("No model", "--minutes")
    assert not (tmp_path / "run/model.safetensors").exists()
    cli(*command).ok()


def test_the_best_checkpoint_is_kept_and_not_the_last(cli, scenes, tmp_path, monkeypatch):
    errors, weights, summarised = iter([0.3, 0.2, 0.201, 0.35]), {}, loop.summarised

    def scripted(frames, step, losses):
        return summarised(frames, step, losses).model_copy(update={"match_error": next(errors), "reconstruction": 1})

    def remembering(self, *arguments, step=Learner.step):
        loss = step(self, *arguments)
        weights[len(weights) + 1] = self.network.head.first[0].weight.detach().clone()
        return loss

    monkeypatch.setattr(loop, "summarised", scripted)
    monkeypatch.setattr(loop, "MIN_VALIDATION_GAP", 1)
    monkeypatch.setattr(Learner, "step", remembering)
    assert "(step 3)" in cli("train", scenes / "train", "--out", "run", *tiny_options(tmp_path, steps=4)).ok().err
    assert torch.equal(load_file("run/model.safetensors")["head.first.0.weight"], weights[3])


def test_a_second_run_is_refused_from_the_moment_that_the_first_begins(cli, scenes, tmp_path, monkeypatch):
    options, outcomes, check = tiny_options(tmp_path), [], run.checked_recordings

    def slow(request):
        monkeypatch.setattr(run, "checked_recordings", check)
        outcomes.append(cli("train", scenes / "few", "--out", "run", *options, "--overwrite"))
        return check(request)

    monkeypatch.setattr(run, "checked_recordings", slow)
    fusedepth.train(scenes / "few", out="run", config=options[1], device="cpu")
    outcomes[0].refused("another process")


def test_other_peoples_files_in_the_run_folder_are_kept(cli, scenes, tmp_path):
    theirs = [tmp_path / "run/check.png", tmp_path / "run/tensorboard/events.out.tfevents.1.host.2.0"]
    theirs[1].parent.mkdir(parents=True)
    for path in theirs:
        path.write_bytes(b"")
    for again in ([], ["--overwrite"]):
        cli("train", scenes / "few", "--out", "run", *tiny_options(tmp_path), *again).ok()
    assert [path.read_bytes() for path in theirs] == [b"", b""]
    (ours,) = set(theirs[1].parent.iterdir()) - set(theirs)
    events = EventAccumulator(str(ours)).Reload()
    assert [event.step for event in events.Scalars("validation/match_error")] == [2]
    assert events.Images("validation/depth")[0].width == 224


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")  # noqa: PTH110
def test_a_disk_that_fills_under_tensorboard_gives_a_message(cli, scenes, tmp_path, monkeypatch):
    def filling(self, *arguments, step=Learner.step):
        (events,) = (tmp_path / "run/tensorboard").iterdir()
        events.unlink()
        events.symlink_to("/dev/full")
        return step(self, *arguments)

    monkeypatch.setattr(Learner, "step", filling)
    cli("train", scenes / "few", "--out", "run", *tiny_options(tmp_path)).refused("tensorboard", "No space left")


def test_folder_names_that_are_not_unicode(cli, scenes, tmp_path, monkeypatch):
    data, out = (os.fsdecode(name) for name in (b"caf\xe9", b"r\xe9sultat"))
    shutil.copytree(scenes / "few", data)
    command = "train", data, "--out", out, *tiny_options(tmp_path, steps=3)
    interrupt_at(monkeypatch, 1)
    assert cli(*command).code == 130
    assert "Resuming" in cli(*command).ok().err
    assert fusedepth.load(out).predict(f"{data}/left/000000.png").shape == RIG.left.size[::-1]


def test_gloo_stands_in_where_there_is_no_nccl(monkeypatch):
    monkeypatch.setattr(team.dist, "is_nccl_available", lambda: False)
    assert team.backend_for(torch.device("cuda")) == "gloo"
    monkeypatch.setattr(team.dist, "is_nccl_available", lambda: True)
    assert "cuda:nccl" in team.backend_for(torch.device("cuda"))
