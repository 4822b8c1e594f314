"""Python's side: the manual's example, results, messages, and leaving the process alone."""

import logging
import random
import re
import signal
import sys
import warnings
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import tiny_options

import fusedepth
from fusedepth.demo import run as demo
from fusedepth.errors import python_words


def test_the_manuals_example_runs(tmp_path, monkeypatch, scenes):
    page = (Path(__file__).parents[1] / "docs/python.md").read_text()
    example = re.search(r"```python\n(.*?)```", page, re.DOTALL)[1]
    monkeypatch.chdir(tmp_path)
    (tmp_path / "fusedepth-demo").symlink_to(scenes)
    names = {}
    exec(example.replace("100000.png", "001000.png"), names)
    assert names["rig"].baseline_m == 0.54 and names["scores"].abs_rel < 0.3
    assert names["run"].validation_error < 0.3 and names["seen"].points().shape == (96, 320, 3)
    for name, words in (("rig", "baseline 0.5400 m"), ("run", "Verdict on street"), ("scores", "Abs Rel")):
        assert words in names[name]._repr_mimebundle_(include=None, exclude=None)["text/plain"]  # as in a notebook
    assert names["run"].verdict._repr_mimebundle_()["text/plain"] == str(names["run"])


def test_a_notebook_completes_the_public_names_and_shows_a_mistake_in_one_line(tmp_path):
    assert {"train", "load", "UserError"} <= set(dir(fusedepth))
    with pytest.raises(fusedepth.UserError) as caught:
        fusedepth.load(tmp_path / "absent")
    assert caught.value._render_traceback_() == [f"UserError: {caught.value}"]


def test_the_library_leaves_the_process_as_it_found_it(scenes, tmp_path, capfd):
    def everything(out):
        run = fusedepth.train(scenes / "few", out=tmp_path / out, config=tiny_options(tmp_path)[1])
        fusedepth.check(scenes / "few")
        fusedepth.evaluate(run, scenes / "test", protocol="depth")
        fusedepth.load(run).predict([scenes / "test/images/001000.png"] * 2)

    def state():
        return (
            torch.get_rng_state().tolist(),
            np.random.get_state()[1].tolist(),
            random.getstate(),
            list(warnings.filters),
            torch.get_num_threads(),
            torch.backends.cudnn.benchmark,
            logging.getLogger("timm.models").level,
            signal.getsignal(signal.SIGINT),
        )

    everything("first")  # other libraries set things as they are imported
    torch.rand(3)
    before = state()
    everything("second")
    assert state() == before
    assert capfd.readouterr() == ("", "")


def test_progress_reaches_a_callback_and_a_notebooks_bar(scenes, tmp_path, capsys, monkeypatch):
    heard, bar = [], fusedepth.ProgressBar()
    fusedepth.train(
        scenes / "few", out=tmp_path / "run", config=tiny_options(tmp_path, steps=4)[1], progress=heard.append
    )
    assert [one.share for one in heard if one.text.startswith("step")] == [0.25, 0.5, 0.75, 1]
    monkeypatch.setitem(sys.modules, "ipykernel", None)
    for one in heard:
        bar(one)
    shown = capsys.readouterr().err
    assert "25%" in shown and "Saved" in shown


def test_mistakes_are_told_in_each_interfaces_words(cli, scenes):
    cli("train", scenes / "few", "--out", "run", "--time-offset", 1).refused("--time-offset does not apply")
    with pytest.raises(fusedepth.UserError, match="time_offset= does not apply"):
        fusedepth.train(scenes / "few", out="run", time_offset=1)
    with pytest.raises(fusedepth.UserError, match="minuts: unknown key"):
        fusedepth.train(scenes / "few", out="run", minuts=1)
    assert (
        python_words("a--b.png: pass --swap, or --no-pretrained.") == "a--b.png: pass swap=True, or pretrained=False."
    )


def test_the_demo_trains_scores_and_draws(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(demo, "TRAINING_SEEDS", range(30))
    monkeypatch.setattr(demo, "TEST_SEEDS", range(100, 104))
    monkeypatch.setattr(demo, "CONFIG", demo.CONFIG.changed({"steps": 80, "size": (112, 32)}))
    learnt, mean = map(float, re.findall(r": (0\.\d+)\.", cli("demo", "--out", "shown").ok().out))
    assert 0 < learnt < 0.4 and 0.1 < mean < 0.4 and (tmp_path / "shown/demo.png").exists()
    (tmp_path / "mine.txt").touch()
    cli("demo", "--out", ".").refused("other files")
