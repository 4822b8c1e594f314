import shutil

import numpy as np
import pytest
from helpers import RIG, RawRig, pairs_of, write_video

import fusedepth
from fusedepth import recordings
from fusedepth.demo.scenes import save_scenes, street
from fusedepth.evaluation import stereo
from fusedepth.evaluation.evaluate import exam_for
from fusedepth.evaluation.request import request_from
from fusedepth.inspection import inspect_source
from fusedepth.media.images import write_image
from fusedepth.recordings.source import Source


@pytest.fixture(scope="module")
def unseen(tmp_path_factory):
    """The test scenes' stereo pairs."""
    root = tmp_path_factory.mktemp("unseen")
    save_scenes(root, street, RIG, range(1000, 1016), with_truth=False)
    return root


@pytest.fixture(scope="module")
def true_abs_rel(trained, scenes):
    return fusedepth.evaluate(trained, scenes / "test", protocol="depth").abs_rel


def test_it_agrees_with_the_truth(cli, trained, unseen, true_abs_rel, tmp_path):
    result = cli("evaluate", trained, unseen, "--protocol", "stereo", "--json").json()
    assert (result["images"], result["abs_rel"]) == (16, pytest.approx(true_abs_rel, rel=0.15))
    assert "Stereo matching" in (tmp_path / "fusedepth-evaluation.html").read_text()


def test_the_sky_is_hardly_ever_given_a_depth(scenes, unseen):
    truths = stereo.MatchedFootage(inspect_source(Source(data=unseen)), np.inf).truths()
    is_sky = ~(np.array([np.load(path) for path in sorted((scenes / "test/depth").iterdir())]) < np.inf)
    is_matched = np.array([truth.depth_m > 0 for truth in truths])
    assert is_matched[is_sky].mean() < 0.02 and is_matched[~is_sky].mean() > 0.7


@pytest.mark.parametrize("max_side", [1600, 280])
def test_a_raw_rig_is_scored_on_its_raw_frames(trained, scenes, unseen, tmp_path, monkeypatch, max_side):
    monkeypatch.setattr(stereo, "MAX_MATCHING_SIDE", max_side)
    raw = RawRig()
    (tmp_path / "rig.toml").write_text(raw.text())
    (tmp_path / "depth").mkdir()
    for seed, pair in enumerate(pairs_of(unseen)[:8], 1000):
        for folder, frame in zip(("images", "right"), raw.frames(pair)):
            write_image(tmp_path / folder / f"{seed}.png", frame)
        np.save(tmp_path / f"depth/{seed}.npy", raw.depth_m(np.load(scenes / f"test/depth/{seed:06d}.npy")))
    matched, true = (
        fusedepth.evaluate(trained, tmp_path, protocol=protocol, calibration=tmp_path / "rig.toml").abs_rel
        for protocol in ("stereo", "depth")
    )
    assert matched == pytest.approx(true, rel=0.15)


def test_a_long_video_with_no_calibration(cli, trained, unseen, true_abs_rel, tmp_path, monkeypatch):
    monkeypatch.setattr(stereo, "MAX_FRAMES", 16)
    write_video(tmp_path / "a.h264", (np.hstack(pair) for pair in pairs_of(unseen) for _ in range(3)))
    command = "evaluate", trained, "a.h264", "--protocol", "stereo", "--json"
    cli(*command).refused("no calibration", "--median-scaling")
    cli(*command, "--median-scaling", "--max-depth", 10).refused("--max-depth")
    result = cli(*command, "--median-scaling").json()
    assert (result["images"], result["abs_rel"]) == (16, pytest.approx(true_abs_rel, rel=0.3))
    assert "rmse" not in result


def test_faults_and_unreadable_pairs(cli, trained, scenes, tmp_path):
    shutil.copytree(scenes / "few", tmp_path / "few")
    (tmp_path / "few/right/000000.png").write_bytes(b"")
    command = "evaluate", trained, "few", "--protocol", "stereo", "--json"
    outcome = cli(*command)
    assert outcome.json()["images"] == 5 and "000000.png" in outcome.err
    cli(*command, "--swap").refused("swapped")


def test_one_cameras_footage_is_refused_before_it_is_tracked(cli, trained, scenes, monkeypatch):
    monkeypatch.delattr("fusedepth.inspection.inspect_clips")
    cli("evaluate", trained, scenes / "test/images", "--protocol", "stereo").refused("one camera's", "--right")


def test_the_footage_is_opened_once(scenes, monkeypatch):
    opened, open_frames = [], recordings.open_frames
    monkeypatch.setattr(
        recordings, "open_frames", lambda *given, **more: opened.append(given) or open_frames(*given, **more)
    )
    exam_for(request_from(["model"], source=Source(data=scenes / "few"), protocol="stereo"))
    assert len(opened) == 1
