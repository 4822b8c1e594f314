import html
import re
import shutil
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from helpers import run_of, tiny_options

import fusedepth
from fusedepth.recordings.recording import single_track
from fusedepth.recordings.tracks import ImageTrack
from fusedepth.training import judging
from fusedepth.training.privacy import shortener
from fusedepth.training.run_folder import RunFolder
from fusedepth.training.validation import Judged, is_best, stretch_for
from fusedepth.training.verdict import Band, Verdict
from fusedepth.training.yardsticks import yardsticks

GOOD = Verdict(
    name="street",
    step=900,
    frames=30,
    is_held_out=True,
    is_footage_short=False,
    error=0.1,
    mean_map_error=0.3,
    by_distance=(Band("nearest", 0, 9, 0.05), Band("middle", 9, 18, 0.1), Band("farthest", 18, None, 0.15)),
    bias=-0.04,
    near_too_far=0.05,
    thin_found=0.4,
    by_recording={f"drive {number}": 0.1 for number in range(9)},
    unscored_recordings=0,
    typical_uncertainty=0.2,
    knows_places=True,
    training_error=0.09,
    fall=0.1,
)


@pytest.mark.parametrize(
    ("changes", "rating"),
    [
        ({}, "good"),
        ({"error": 0.15}, "fair"),
        ({"error": 0.25}, "poor"),
        ({"near_too_far": 0.79}, "poor"),
        ({"mean_map_error": 0.1}, "useless"),
        ({"is_held_out": False}, "unproven"),
    ],
)
def test_the_first_line_rates_the_model(changes, rating):
    verdict = replace(GOOD, **changes)
    assert verdict.lines()[0] == f"Verdict on street: {rating.upper()}. Depth is off by {verdict.error:.1%} on average."


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({}, "More time would"),
        ({"fall": 0.0}, "More time, or a larger preset,"),
        ({"training_error": 0.06}, "More varied footage"),
        ({"training_error": 0.06, "fall": 0.3}, "More time would"),
        ({"training_error": 0.04, "fall": 0.3}, "More varied footage"),
        ({"training_error": None, "fall": 0.0}, "cannot be told"),
        ({"training_error": None, "fall": 0.0, "is_footage_short": True}, "More varied footage"),
    ],
)
def test_the_advice_follows_the_evidence(changes, words):
    assert words in replace(GOOD, **changes).lines()[-1]


def test_the_words_give_the_figures():
    words = "5% within 9 m, 10% from 9 to 18 m, 15% beyond 18 m", "4% too near", "67% less", "40% found", "3 better"
    assert all(one in str(GOOD) for one in words)
    assert "drive 8" in "".join(GOOD.lines())


@pytest.mark.parametrize("scale", [1, 10])
def test_the_ground_does_not_hide_missed_obstacles(scale):
    usual_m = scale * np.linspace(1, 4, 1000)
    truth_m, depth_m = usual_m.copy(), usual_m.copy()
    truth_m[-40:] = depth_m[-10:] = scale
    assert judging.near_too_far(truth_m, depth_m, usual_m) == 0.75
    assert judging.near_too_far(usual_m, depth_m, usual_m) is None
    assert [band.to_m for band in judging.by_distance(usual_m, depth_m, True)] == [2 * scale, 3 * scale, None]


def test_the_fall_is_over_the_second_half():
    history = [SimpleNamespace(step=step, match_error=error) for step, error in ((40, 0.2), (50, 0.9), (100, 0.15))]
    assert judging.fall_of(history) == pytest.approx(0.25)
    assert judging.fall_of(history[1:]) is None


@pytest.mark.parametrize(("frames", "is_kept"), [(4, True), (64, False)])
def test_a_few_frames_do_not_outvote_the_finished_schedule(frames, is_kept):
    assert is_best([SimpleNamespace(score=score) for score in (0.2, 0.113, 0.126)], frames) == is_kept


@pytest.mark.parametrize(
    ("ratio", "count", "factor"), [(1 / 1.06, 60, 1.056), (1 / 1.06, 4, 1.03), (1.2, 60, 1), (0.5, 60, 1.093)]
)
def test_only_a_near_bias_is_taken_back_and_less_of_it_on_few_frames(ratio, count, factor):
    truth_m = np.linspace(0, 9, 100)
    frame = SimpleNamespace(truth_m=truth_m, depth_m=ratio * truth_m)
    assert stretch_for([frame] * count) == pytest.approx(factor, abs=0.001)


def test_the_saved_model_has_the_stretch_that_its_figures_had(scenes, tmp_path, monkeypatch):
    depths_m = []
    for factor in (1.0, 1.08):
        monkeypatch.setattr("fusedepth.training.loop.stretch_for", lambda _, factor=factor: factor)
        run = fusedepth.train(
            scenes / "train", out=tmp_path / str(factor), config=tiny_options(tmp_path)[1], device="cpu"
        )
        logged = RunFolder(run.folder).read_checkpoint().state.history[-1].match_error
        assert run.validation_error == pytest.approx(logged, rel=1e-4)
        depths_m.append(fusedepth.load(run).predict(scenes / "few/left/000000.png"))
    assert depths_m[1] == pytest.approx(1.08 * depths_m[0], rel=1e-4)

    said, options = [], {"config": tiny_options(tmp_path)[1], "device": "cpu", "overwrite": True}
    for validation in (None, scenes / "few"):
        fusedepth.train(scenes / "train", out=tmp_path / "run", validation=validation, progress=said.append, **options)
        assert sum("stretched by 8.0%" in one.text for one in said) == 1


def test_the_mean_map_knows_where_the_road_is(scenes, tmp_path):
    run = run_of(scenes / "train", tmp_path)
    frames, (mean_map, training_error) = run.validator.frames(run.learner), yardsticks(run)
    untrained = np.mean([frame.error(frame.depth_m) for frame in frames])
    assert np.mean(list(map(Judged.error, frames, map(mean_map.depth_m, frames)))) < 0.7 * untrained
    assert training_error == pytest.approx(untrained, rel=0.25)


def test_a_trained_model_is_told_from_a_useless_one(trained, scenes, tmp_path):
    said = []
    options = {"config": tiny_options(tmp_path)[1], "device": "cpu", "progress": said.append}
    run = fusedepth.train(scenes / "train", out=tmp_path / "run", **options)
    assert (run.verdict.rating, run.verdict.needs, said[-1].text) == ("useless", "time", str(run.verdict))
    page, figure = html.unescape(run.report.read_text()), f"{run.validation_error:.3f}"
    assert all(line in page.split("<h2>Scores")[0] for line in run.verdict.lines())
    assert any(f"validation error {figure}" in one.text for one in said) and f"<td>{figure}</td>" in page

    better = (trained / "report.html").read_text()
    assert float(re.search(r"off by ([\d.]+)% on average", better)[1]) < 50 * run.validation_error
    assert "USELESS" not in better and better.count('alt="Uncertainty"') == 3


def test_a_run_with_no_calibration_and_nothing_held_out_says_so(cli, scenes, tmp_path):
    for side in ("left", "right"):
        shutil.copytree(scenes / "few" / side, tmp_path / "bare" / side)
    said = cli("train", "bare", "--out", "run", *tiny_options(tmp_path, loss={"hints": 0})).ok().err
    verdict = said[said.index("Verdict") :]
    assert all(words in verdict for words in ("Nothing was held out", "the model has none", "nearest third"))
    assert not re.search(r"\d m\b", verdict)
    assert 'alt="Uncertainty"' not in (tmp_path / "run/report.html").read_text()


@pytest.mark.parametrize("data", ["../alice/frames", "all.toml"])
def test_the_report_hides_the_folders_above_the_footage(cli, scenes, tmp_path, monkeypatch, data):
    for folder in ("alice/frames", "bob/secret/images"):
        shutil.copytree(scenes / "few", tmp_path / folder)
    (tmp_path / "work").mkdir()
    (tmp_path / "work/all.toml").write_text('[[recording]]\ndata = "../alice/frames"')
    monkeypatch.chdir(tmp_path / "work")
    options = "--validation", "../bob/secret/images", *tiny_options(tmp_path, loss={"hints": 0})
    cli("train", data, "--out", "run", *options).ok()
    page = re.sub(r'"data:[^"]*"', "", (tmp_path / "work/run/report.html").read_text())
    assert not re.search(rf"alice|bob|secret|work/|{tmp_path.parent.name}", page)
    assert "By recording: images " in page and "frames: 6 pairs" in page


@pytest.mark.parametrize(
    ("paths", "names"),
    [
        (["monday/left", "tuesday/left", "friday/walk"], ["monday/left", "tuesday/left", "walk"]),
        (["a/cam0/data", "b/cam0/data"], ["a/cam0/data", "b/cam0/data"]),
        (["a/x.mp4", "a/left.mp4", "b/y.mp4", "b/left.mp4"], ["a/x.mp4", "a/left.mp4", "b/y.mp4", "b/left.mp4"]),
    ],
)
def test_a_manifests_recordings_keep_the_folders_that_tell_them_apart(tmp_path, paths, names):
    (tmp_path / "work").mkdir()
    (tmp_path / "work/all.toml").touch()
    located = [tmp_path / "work/../alice" / path for path in paths]
    recordings = [single_track(path, ImageTrack([path if path.suffix else path / "0.png"]), 1, "") for path in located]
    shortened = shortener([tmp_path / "work/all.toml"], recordings)
    assert [shortened(one.name) for one in recordings] == names
