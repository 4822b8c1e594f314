from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from helpers import FIXTURES

import fusedepth
from fusedepth.evaluation.frames import Frame, Prediction, Truth
from fusedepth.evaluation.pictures import FramePictures
from fusedepth.evaluation.report import Report
from fusedepth.evaluation.scoring import compare


def results_of(truth_m, prediction):
    subject = SimpleNamespace(name="", predict=lambda *_: prediction, notes=lambda _: [])
    return compare([subject], [Frame(Path("a.png"), lambda: Truth(truth_m), None, 0)])


def test_the_figures_of_ten_pixels():
    truth_m, errors = np.array([[1.0, 2, 4, 8, 16, 32, 64, 128, 256, 512, 0]]), np.array([[0.4] * 3 + [0.1] * 8])
    uncertainty = np.array([[0.5, 0.3, 0.3] + [0.2] * 7 + [0.0]])
    (result,) = results_of(truth_m, Prediction(truth_m * (1 + errors), uncertainty, is_familiar=False))
    expected = {"within_bound": 0.8, "abs_rel_surest": 0.1, "abs_rel_nearest": 1.6 / 7}
    assert (result.trust.scores, result.withheld) == (pytest.approx(expected), 1)


def test_the_figures_reach_the_text_the_json_and_the_page(cli, trained, scenes):
    outcome = cli("evaluate", trained, scenes / "test", "--protocol", "depth", "--json", "--report", "page.html")
    scores, page = outcome.json(), Path("page.html").read_text()
    assert 0.7 < scores["within_bound"] < 1 and scores["abs_rel_surest"] < scores["abs_rel"]
    words = f"{scores['within_bound']:.1%}", f"{scores['abs_rel_nearest']:.4f}", f"{scores['withheld']} of 16 images"
    assert all(one in text for one in words for text in (outcome.err, page))
    assert page.count('alt="Uncertainty"') == 3


def test_a_model_without_uncertainty_has_no_such_figures(tmp_path):
    old = FIXTURES / "format-1"
    (tmp_path / "a.png").write_bytes((old / "image.png").read_bytes())
    (tmp_path / "a.npy").write_bytes((old / "depth_m.npy").read_bytes())
    scores = fusedepth.evaluate(old, tmp_path, protocol="depth", resized=True, report=tmp_path / "page.html")
    assert (scores.within_bound, scores.abs_rel_surest, scores.withheld) == (None, None, 0)
    assert "within_bound" not in scores.as_dict() and "Uncertainty" not in (tmp_path / "page.html").read_text()


def test_unfamiliar_frames_are_scored_and_counted(trained, scenes, monkeypatch):
    model = fusedepth.load(trained)
    usual, run = fusedepth.evaluate(model, scenes / "test", protocol="depth"), model.run
    monkeypatch.setattr(model, "run", lambda inputs: [one | {"familiar": np.False_} for one in run(inputs)])
    scores = fusedepth.evaluate(model, scenes / "test", protocol="depth")
    assert (scores.images, scores.withheld, scores.abs_rel) == (16, 16, usual.abs_rel)


def test_colours_and_bars_cover_the_data(tmp_path):
    truth_m, errors = np.geomspace(0.5, 200, 640)[None], np.linspace(0, 3, 640)[None]
    prediction = Prediction(truth_m * (1 + errors), errors)
    pictures = FramePictures(np.zeros((1, 640, 3), np.uint8), Truth(truth_m), [prediction], True)
    for picture in (pictures.truth(), pictures.depth(0), pictures.error(0), pictures.uncertainty(0)):
        assert len(np.unique(picture[0, 10::20], axis=0)) == 32

    Report("", "", [], results_of(truth_m, prediction), "").write(tmp_path / "page.html")
    widths = [float(bar.split("px")[0]) for bar in (tmp_path / "page.html").read_text().split('style="width: ')[1:]]
    assert widths == sorted(set(widths)) and widths[-1] == 240
