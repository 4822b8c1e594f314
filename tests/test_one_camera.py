"""Checking and training on one camera's footage, through the commands."""

import re
from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch
from drives import CAMERA, driven, frames_of, poses_text
from helpers import TINY, read_video, tiny_options, write_video

import fusedepth
from fusedepth.demo.scenes import CAMERA_HEIGHT_M, turned
from fusedepth.inspection import inspect_source
from fusedepth.media.images import write_image
from fusedepth.recordings.source import Source
from fusedepth.training.request import Request
from fusedepth.training.run import new_run, resumed_run
from fusedepth.training.run_folder import RunFolder
from fusedepth.training.team import Team

FOCAL = "--focal", CAMERA.fx
HEIGHT = "--height", CAMERA_HEIGHT_M


@pytest.fixture(scope="module")
def drive(tmp_path_factory):
    """long.mp4 cuts between 12 streets, and short.mp4 between the first 3."""
    folder, scenes = tmp_path_factory.mktemp("drive"), [scene for seed in range(12) for scene in driven(seed)]
    frames = frames_of(scenes)
    for name, count in (("long", 144), ("short", 36)):
        write_video(folder / f"{name}.mp4", frames[:count])
        (folder / f"{name}.txt").write_text(poses_text(scenes[:count]))
    return folder, scenes[:36], frames[:36]


def length_m(scenes):
    steps_m = np.linalg.norm(np.diff([scene.position for scene in scenes], axis=0), axis=1)
    return steps_m[steps_m < 2].sum()


def test_a_rendered_video_gives_a_model_in_metres_with_uncertainty_and_a_verdict(cli, drive, scenes, tmp_path):
    options = *FOCAL, *HEIGHT, *tiny_options(tmp_path, steps=250)
    log = cli("train", drive[0] / "long.mp4", "--out", "run", *options).ok().err
    assert "Verdict on run" in log and "camera's motion" in log and "stereo" not in log
    assert "stereo" not in (tmp_path / "run/report.html").read_text().lower()
    scores = cli("evaluate", "run", scenes / "test", "--protocol", "depth", "--json").json()
    assert scores["abs_rel"] < 0.22 and scores["within_bound"] > 0.6
    ratio = fusedepth.load("run").predict(scenes / "test/images/001000.png") / np.load(scenes / "test/depth/001000.npy")
    assert np.nanmedian(ratio[70:]) == pytest.approx(1, abs=0.08)


def test_poses_speeds_and_the_height_give_one_path(cli, drive, tmp_path):
    folder, scenes, _ = drive
    speeds = np.linalg.norm(np.diff([scene.position for scene in scenes], axis=0), axis=1).clip(max=1) * 36
    rows = (f"{at / 10 + within},{speed}" for at, speed in enumerate(speeds) for within in (0, 0.099))
    (tmp_path / "speed.csv").write_text("\n".join(["time (s),speed (km/h)", *rows]))
    for scale in (HEIGHT, ("--poses", folder / "short.txt"), ("--speed", "speed.csv")):
        found = cli("check", folder / "short.mp4", *FOCAL, *scale, "--json").json()
        assert found["path_length_m"] == pytest.approx(length_m(scenes), rel=0.04)
        assert found["height_m"] == pytest.approx(CAMERA_HEIGHT_M, rel=0.04)
        assert found["cameras"] == 1 and found["baseline_m"] is None and found["usable_share"] > 0.8


def test_scales_that_cannot_be_right_are_refused(cli, drive, tmp_path):
    folder, scenes, _ = drive
    check = "check", folder / "short.mp4", *FOCAL
    cli(*check, "--poses", folder / "short.txt", "--height", 1.2).refused("disagree", "1.3")
    (tmp_path / "late.txt").write_text(poses_text(scenes[-2:] + scenes[:-2]))
    cli(*check, "--poses", "late.txt").refused("out of step", "0.20 s late", "--time-offset -0.20")
    cli(*check, "--poses", "late.txt", "--time-offset", -0.2).ok()
    (tmp_path / "mm.txt").write_text(poses_text(scenes, 1000))
    cli(*check, "--poses", "mm.txt").refused("metres")


def test_footage_with_no_depth_in_it_is_refused_with_the_cause(cli, drive):
    _, scenes, frames = drive
    noise = np.random.default_rng(0).normal(0, 2, (20, *frames[0].shape))
    write_video("parked.mp4", (frames[0] + noise).clip(0, 255).astype(np.uint8))
    write_video("pan.mp4", frames_of([replace(scenes[0], rotation=turned(0, at / 40)) for at in range(20)]))
    for name in ("parked.mp4", "pan.mp4"):
        cli("check", name, *FOCAL, *HEIGHT).refused("never moves")
    write_video("stills.mp4", frames_of([driven(seed, 1)[0] for seed in range(10)]))
    cli("check", "stills.mp4", *FOCAL).refused("do not follow on")
    write_video("brief.mp4", frames[:3])
    cli("check", "brief.mp4", *HEIGHT).refused("too short")
    write_video("straight.mp4", frames_of(driven(0, turn=0)))
    cli("check", "straight.mp4", *HEIGHT).refused("guessed lens gives no metres", "--fov")
    assert "only a guess" in cli("check", "straight.mp4").ok().out


def test_parked_stretches_blur_and_cuts_give_no_hints(tmp_path):
    scenes = driven(0, 16)
    frames = frames_of(scenes) + [frame[:, ::-1] for frame in frames_of(driven(5))]
    frames[22] = cv2.blur(frames[22], (5, 3))
    write_video(tmp_path / "a.mp4", frames[:6] + [frames[5]] * 30 + frames[6:])
    (footage,) = inspect_source(Source(data=tmp_path / "a.mp4", focal=CAMERA.fx, height=CAMERA_HEIGHT_M))
    used = {key.frame: list(dict(key.partners)) for key in footage.survey.keys}
    assert len(used.keys() & set(range(5, 36))) <= 2 and 52 not in used and len(used) > 15
    assert all((other < 46) == (frame < 46) for frame, partners in used.items() for other in partners)
    assert footage.survey.length == pytest.approx(length_m(scenes) + length_m(driven(5)), rel=0.08)


def test_long_footage_is_visited_evenly_within_the_effort(drive):
    source = Source(data=drive[0] / "long.mp4", focal=CAMERA.fx, height=CAMERA_HEIGHT_M)
    survey = inspect_source(source, tracked=50)[0].survey
    frames = [key.frame for key in survey.keys]
    assert survey.is_sampled and len(frames) < 70 and np.histogram(frames, 3, (0, 144))[0].min() >= 5


def test_without_a_scale_depth_is_relative_and_steady(cli, drive, tmp_path):
    folder, scenes, frames = drive
    (footage,) = inspect_source(Source(data=folder / "short.mp4", focal=CAMERA.fx))
    ratios = [
        np.linalg.norm(motion.shift) / np.linalg.norm(scenes[other].position - scenes[key.frame].position)
        for key in footage.survey.keys
        for other, motion in key.partners
    ]
    assert np.log(ratios).std() < 0.04
    outcome = cli("train", folder / "short.mp4", "--out", "run", *FOCAL, *tiny_options(tmp_path)).ok()
    assert "Bias: under 1%" in outcome.err  # after two steps, so only because each frame is scaled
    model = fusedepth.load("run", allow_unfamiliar=True)
    assert (model.predict_disparity(frames[0]) > 0).all()
    with pytest.raises(fusedepth.UserError, match="cannot give metres"):
        model.predict(frames[0])


def test_a_manifest_mixes_stereo_and_one_camera(cli, drive, scenes, tmp_path):
    tables = f"data = '{scenes / 'few'}'", f"data = '{drive[0] / 'short.mp4'}'\nfocal = {CAMERA.fx}"
    (tmp_path / "all.toml").write_text(text := "".join(f"[[recording]]\n{table}\n" for table in tables))
    cli("train", "all.toml", "--out", "run", *tiny_options(tmp_path)).refused("no source of scale")
    (tmp_path / "all.toml").write_text(text + "height = 1.6")
    cli("train", "all.toml", "--out", "run", "--preset", "paper").refused("one camera's", "--preset")
    cli("train", "all.toml", "--out", "run", *tiny_options(tmp_path, TINY, steps=4)).ok()
    assert {one.baseline_m for one in fusedepth.load("run").info.cameras} == {None, 0.54}


def test_the_path_says_what_it_leaves_out(cli, drive, tmp_path):
    folder, scenes, _ = drive
    speed = length_m(scenes[:12]) / 1.1
    (tmp_path / "speed.csv").write_text(f"time (s),speed (m/s)\n0,{speed}\n0.3,{speed}\n0.6,{speed}")
    found = fusedepth.check(folder / "short.mp4", focal=CAMERA.fx, speed="speed.csv")
    assert found.path_length_m == pytest.approx(0.6 * speed, rel=0.02) and "leaves out 83%" in str(found)


def test_validation_takes_the_measured_height_and_changed_poses_stop_resuming(drive, tmp_path):
    _, scenes, frames = drive
    for name, part in (("a", slice(12)), ("b", slice(12, 24))):
        write_video(tmp_path / f"{name}.mp4", frames[part])
    (poses := tmp_path / "poses.txt").write_text(poses_text(scenes[:12]))
    source = Source(data=tmp_path / "a.mp4", focal=CAMERA.fx, poses=poses)
    request = Request(source=source, validation=tmp_path / "b.mp4", config=TINY)
    folder, team = RunFolder(tmp_path / "run"), Team(torch.device("cpu"))
    run = new_run(request, folder, team, 0)
    judged = run.material.validation.pairs[0].part.footage
    assert judged.survey.length == pytest.approx(length_m(scenes[12:24]), rel=0.05)

    run.save_checkpoint()
    assert resumed_run(folder.read_checkpoint(), folder, team, 0).state.inputs == run.state.inputs
    poses.write_text(poses_text(scenes[:12], 1.0001))
    with pytest.raises(fusedepth.UserError, match="poses or speeds changed"):
        resumed_run(folder.read_checkpoint(), folder, team, 0)


def test_a_real_drives_height_gives_its_poses_path_and_its_lens_is_found(data):
    (footage,) = inspect_source(Source(data=data / "drive", height=1.65), tracked=300)
    assert footage.survey.length == pytest.approx(731.4, rel=0.08)  # from a third of it
    summary = str(fusedepth.check(data / "office/train", fov=57.2, poses=data / "office/train/poses.txt"))
    assert float(re.search(r"focal length ([\d.]+)", summary)[1]) == pytest.approx(495.6, rel=0.02)


def test_a_last_clip_that_was_cut_off_is_named_and_left_out(cli, drive, tmp_path):
    whole = (drive[0] / "short.mp4").read_bytes()
    (tmp_path / "clips").mkdir()
    (tmp_path / "clips/1.mp4").write_bytes(whole)
    (tmp_path / "clips/2.mp4").write_bytes(whole[: len(whole) // 2])
    done = cli("check", "clips", *FOCAL, *HEIGHT, "--json")
    assert done.json()["pairs"] == 36 and "Left out clips/2.mp4" in done.err


def test_a_bonnet_gets_no_depth_unless_a_mask_says_otherwise(cli, drive, tmp_path):
    frames = [frame for _, frame in read_video(drive[0] / "long.mp4")]
    for frame in frames:
        frame[92:] = frame[92:] // 8 + 200
    write_video("a.mp4", frames)
    said = cli("train", "a.mp4", *FOCAL, *HEIGHT, "--out", "run", *tiny_options(tmp_path)).ok().err
    depth_m = fusedepth.load("run", allow_unfamiliar=True).predict(frames[0])
    assert "a bonnet hides" in said and np.isnan(depth_m[92:]).all() and np.isfinite(depth_m[:70]).all()
    write_image(tmp_path / "white.png", np.full((96, 320), 255, np.uint8))
    source = Source(data=tmp_path / "a.mp4", focal=CAMERA.fx, mask=tmp_path / "white.png")
    assert inspect_source(source, tracked=30)[0].masks[0].all()
