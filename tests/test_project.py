import ast
import re
import subprocess
import sys
from pathlib import Path

from fusedepth.calibration import read_calibration, read_camera
from fusedepth.calibration.formats import Document, FrameFacts
from fusedepth.recordings.source import Source, expand_manifest

ROOT = Path(__file__).parents[1]
SOURCE = ROOT / "src/fusedepth"
LAYERS = [
    "errors settings printed",
    "progress geometry",
    "files parallel hardware replay",
    "media",
    "calibration",
    "recordings network",
    "model odometry",
    "hints",
    "inspection",
    "dataset prediction exporting",
    "evaluation",
    "training",
    "api",
    "demo ros",
    "cli",
    "__main__ __init__",
]


def imported_names(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, path
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_imports_point_one_way():
    ranks = {name: rank for rank, names in enumerate(LAYERS) for name in names.split()}
    for path in SOURCE.rglob("*.py"):
        own = path.relative_to(SOURCE).parts[0].removesuffix(".py")
        used = {name.split(".")[1] for name in imported_names(path) if name.startswith("fusedepth.")} - {own}
        assert all(ranks[name] < ranks[own] for name in used), path


def test_help_imports_nothing_heavy():
    script = "import sys, fusedepth.cli; print(*{'torch', 'cv2', 'numpy', 'pydantic'} & set(sys.modules))"
    assert not subprocess.check_output([sys.executable, "-c", script]).strip()


def test_a_command_that_loads_pytorch_ends_with_its_own_words(trained, tmp_path):
    command = sys.executable, "-m", "fusedepth", "predict", trained, "none.png", "--out", "out"
    said = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stderr
    assert "none.png" in said and "leaked" not in said


def test_the_docs_example_files_are_read(tmp_path):
    pages = "".join((ROOT / f"docs/{name}.md").read_text() for name in ("calibrations", "recordings"))
    *rigs, camera, manifest = re.findall(r"```toml\n(.*?)```", pages, re.DOTALL)
    for text in rigs:
        calibration = read_calibration([Document(Path("rig.toml"), text)], FrameFacts((640, 480)))
        assert calibration.rectification.rig.baseline_m == 0.12
    assert read_camera([Document(Path("rig.toml"), camera)], (640, 480)).rectification.lenses[0].camera.fx == 516.5
    (tmp_path / "all.toml").write_text(manifest)
    assert expand_manifest(Source(data=tmp_path / "all.toml"))[0].mask == (tmp_path / "bonnet.png",)


def test_the_version_is_the_changelogs_newest(cli):
    newest = re.search(r"## (\S+)", (ROOT / "CHANGELOG.md").read_text())[1]
    assert cli("--version").ok().out.strip() == newest
