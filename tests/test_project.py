import re
import subprocess
import sys
from pathlib import Path

from fusedepth.calibration import read_calibration
from fusedepth.calibration.formats import Document, FrameFacts
from fusedepth.recordings.source import Source, expand_manifest

ROOT = Path(__file__).parents[1]
LAYERS = ["geometry", "data", "network", "inference", "evaluation", "training", "demo", "cli"]


def test_imports_point_one_way():
    for number, layer in enumerate(LAYERS):
        for path in (ROOT / "src/fusedepth" / layer).rglob("*.py"):
            imported = set(re.findall(r"from fusedepth\.(\w+)", path.read_text()))
            assert not imported & set(LAYERS[number + 1 :]), path
            assert layer != "geometry" or imported <= {"geometry"}, path


def test_help_imports_nothing_heavy():
    script = "import sys, fusedepth.cli; print(*{'torch', 'cv2', 'numpy', 'pydantic'} & set(sys.modules))"
    assert not subprocess.check_output([sys.executable, "-c", script]).strip()


def test_the_docs_example_files_are_read(tmp_path):
    *rigs, manifest = re.findall(r"```toml\n(.*?)```", (ROOT / "docs/formats.md").read_text(), re.DOTALL)
    for text in rigs:
        calibration = read_calibration([Document(Path("rig.toml"), text)], FrameFacts((640, 480)))
        assert calibration.rectification.rig.baseline_m == 0.12
    (tmp_path / "all.toml").write_text(manifest)
    assert expand_manifest(Source(data=tmp_path / "all.toml"))[0].mask == (tmp_path / "bonnet.png",)


def test_the_version_is_the_changelogs_newest(cli):
    newest = re.search(r"## (\S+)", (ROOT / "CHANGELOG.md").read_text())[1]
    assert cli("--version").ok().out.strip() == newest
