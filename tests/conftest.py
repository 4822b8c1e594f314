import os
from pathlib import Path

import pytest
from filelock import FileLock
from helpers import RIG, TINY, Outcome

from fusedepth.cli import main
from fusedepth.demo.scenes import save_scenes, street
from fusedepth.recordings.source import Source
from fusedepth.training.request import Request
from fusedepth.training.train import train

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # tests import ONNX Runtime themselves


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FUSEDEPTH_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session", autouse=True)
def one_runtime():
    """Tests compare a model's answers exactly, so only test_openvino.py lets it change runtime for a camera."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("fusedepth.model.openvino_switch.Switch.go_live", lambda _: None)
        yield


@pytest.fixture(scope="session")
def exported(trained, tmp_path_factory):
    path = tmp_path_factory.mktemp("export") / "model.onnx"
    with pytest.raises(SystemExit, match="0"):
        main(["export", str(trained), "--out", str(path)])
    return path


@pytest.fixture(scope="session")
def data():
    """Other people's data, which the project may not hold."""
    if not os.environ.get("FUSEDEPTH_TEST_DATA"):
        pytest.skip("FUSEDEPTH_TEST_DATA is not set")
    return Path(os.environ["FUSEDEPTH_TEST_DATA"]).absolute()


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Runs a whole command in this process, in an empty folder. A traceback fails the test."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as ending:
            main([str(argument) for argument in arguments])
        return Outcome(ending.value.code, *capsys.readouterr())

    return run


@pytest.fixture(scope="session")
def scenes(tmp_path_factory):
    """train/ has 120 rendered pairs, few/ has 6, and test/ has 16 other scenes with their depth."""
    root = tmp_path_factory.mktemp("scenes")
    save_scenes(root / "train", street, RIG, range(120), with_truth=False)
    save_scenes(root / "few", street, RIG, range(6), with_truth=False)
    save_scenes(root / "test", street, RIG, range(1000, 1016), with_truth=True)
    return root


@pytest.fixture(scope="session")
def trained(scenes, tmp_path_factory):
    """A run folder whose model has really learnt the scenes. FUSEDEPTH_TEST_MODEL keeps it between test runs."""
    out = Path(os.environ.get("FUSEDEPTH_TEST_MODEL") or tmp_path_factory.mktemp("run"))
    with FileLock(f"{out}.lock"):  # the tests may run in several processes
        if not (out / "report.html").exists():
            train(Request(source=Source(data=scenes / "train"), config=TINY.changed({"steps": 400})), out, device="cpu")
    return out
