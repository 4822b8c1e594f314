import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from helpers import relative_gap, tiny_options
from PIL import Image

import fusedepth
from fusedepth.cli import main


@pytest.fixture(scope="module")
def exported(trained, tmp_path_factory):
    path = tmp_path_factory.mktemp("export") / "model.onnx"
    with pytest.raises(SystemExit, match="0"):
        main(["export", str(trained), "--out", str(path)])
    return path


@pytest.mark.parametrize("runtime", ["onnxruntime", "openvino"])
def test_the_docs_lines_run_without_fusedepth(exported, trained, scenes, runtime):
    page = (Path(__file__).parents[1] / "docs/deployment.md").read_text()
    (lines,) = [block for block in re.findall(r"```python\n(.*?)```", page, re.DOTALL) if f"import {runtime}" in block]
    Image.open(scenes / "test/images/001000.png").save(exported.parent / "frame.png")
    # Importing OpenVINO's converter would send usage statistics.
    blocked = "import sys; sys.modules.update(dict.fromkeys(['fusedepth', 'torch', 'openvino_telemetry']))"
    script = f"{blocked}\n{lines}\nnp.save('depth.npy', depth_m)"
    subprocess.run([sys.executable, "-c", script], cwd=exported.parent, check=True)
    expected = fusedepth.load(trained, precision="float32").predict(exported.parent / "frame.png")
    # OpenVINO picks bfloat16 where the processor has it.
    assert relative_gap(np.load(exported.parent / "depth.npy"), expected) < (1e-5 if runtime == "onnxruntime" else 0.02)


def test_the_file_holds_the_camera_and_no_paths(exported):
    metadata = onnxruntime.InferenceSession(exported).get_modelmeta().custom_metadata_map
    assert [float(metadata[key]) for key in ("width", "height", "fx", "cx")] == [320, 96, 190, 159.5]
    graph = onnx.load(exported)
    graph.graph.ClearField("initializer")  # weights can spell anything
    assert b".py" not in graph.SerializeToString()
    assert [path.name for path in exported.parent.glob("*.onnx*")] == ["model.onnx"]


def test_commands_take_the_exported_file(cli, exported, trained, scenes):
    rows = cli("evaluate", exported, trained, scenes / "test", "--protocol", "depth", "--json").json()["models"]
    assert rows[0]["abs_rel"] == pytest.approx(rows[1]["abs_rel"], abs=0.003)
    Image.open(scenes / "test/images/001000.png").resize((640, 192)).save("large.png")
    cli("predict", exported, "large.png", "--out", "out", "--resized").ok()
    assert relative_gap(np.load("out/large.npy"), fusedepth.load(trained).predict("large.png", resized=True)) < 0.02
    cli("predict", exported, "large.png", "--out", "out", "--focal", 900).refused("Export again")


def test_the_graph_keeps_hardswish_whole_and_resizes_only_when_it_must(cli, scenes, tmp_path):
    options = tiny_options(tmp_path, network={"encoder": "mobilenetv3_small_050"})
    cli("train", scenes / "few", "--out", "run", *options).ok()
    counts = []
    for size in ("112x32", "320x96"):
        cli("export", "run", "--out", f"{size}.onnx", "--size", size).ok()
        counts.append(Counter(node.op_type for node in onnx.load(f"{size}.onnx").graph.node))
    assert counts[0]["HardSwish"] > 10 and counts[0]["Resize"] == counts[1]["Resize"] - 2
