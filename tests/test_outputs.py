"""What `predict` may replace, and what it may not."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import write_video

from fusedepth.media.images import CHECK_PICTURE, decode_image, images_in, write_image

BOTH = "--format", "npy", "--format", "color"


@pytest.fixture
def predict(cli, trained, scenes, tmp_path):
    frames = [decode_image(path) for path in images_in(scenes / "test/images")[:5]]
    for day, clip in (("monday", frames[:3]), ("tuesday", frames[3:])):
        write_image(tmp_path / day / "a.png", clip[0])
        write_video(tmp_path / day / "clip.mp4", clip)
    return lambda *arguments: cli("predict", trained, *arguments, "--out", "out")


def results():
    files = (path for path in Path("out").rglob("*") if path.is_file() and path.name != ".fusedepth-outputs")
    return {path.relative_to("out").as_posix(): path.read_bytes() for path in files}


@pytest.mark.parametrize(
    ("name", "left"), [("a.png", {"a.npy"}), ("clip.mp4", {"clip.frames/000000.npy", "clip.frames/000001.npy"})]
)
def test_another_sources_results_go_only_with_overwrite_and_then_all_of_them(predict, name, left):
    for _ in range(2):
        predict(f"monday/{name}", *BOTH).ok()
    before = results()
    for kind in ("npy", "ply"):
        predict(f"tuesday/{name}", "--format", kind).refused("monday", "--overwrite")
    assert results() == before
    predict(f"tuesday/{name}", "--format", "npy", "--overwrite").ok()
    assert set(results()) == left and all(results()[name] != before[name] for name in left)
    predict(f"tuesday/{name}", "--format", "color").ok()
    assert set(results()) > left
    predict(f"monday/{name}").refused("tuesday")


def test_old_results_stay_until_new_ones_exist(predict):
    predict("monday", *BOTH).ok()
    before = results()
    predict("monday", *BOTH, "--focal", 4).refused("millimetres")
    predict("tuesday", *BOTH, "--focal", 4, "--overwrite").refused("millimetres")
    assert results() == before


def test_a_clip_that_was_cut_short_does_not_replace_the_whole_ones_results(predict):
    write_video("long.mkv", [decode_image(Path("monday/a.png"))] * 4, times_s=[0, 1, 2, 9])
    predict("long.mkv", "--format", "npy").ok()
    before, content = results(), Path("long.mkv").read_bytes()
    os.truncate("long.mkv", content.rindex(b"\x1f\x43\xb6\x75"))  # its last cluster
    predict("long.mkv", "--format", "npy").refused("cut short", "kept")
    assert results() == before


def test_only_what_was_written_and_is_unchanged_is_ours(predict):
    Path("a.png").write_text("no picture")
    predict("a.png").refused("a.png")
    Path("out").mkdir(exist_ok=True)
    Path("out/a.npy").write_text("mine")
    shutil.copy("monday/a.png", "a.png")
    predict("a.png", "--overwrite").refused("a.npy", "--out")
    assert results() == {"a.npy": b"mine"}

    Path("out/a.npy").unlink()
    for source, name in (("a.png", "out/a.npy"), ("monday/clip.mp4", "out/clip.frames/000001.npy")):
        predict(source, *BOTH).ok()
        stat = Path(name).stat()
        Path(name).write_bytes(bytes(stat.st_size))
        os.utime(name, ns=(stat.st_atime_ns, stat.st_mtime_ns))
        before = results()
        predict(source, *BOTH, "--overwrite").refused(Path(name).name)
        assert results() == before


def test_a_kill_while_files_are_put_in_place_leaves_a_true_ledger(predict, trained):
    script = f"""
import os, pathlib, fusedepth
move = pathlib.Path.replace
pathlib.Path.replace = lambda new, path: os._exit(9) if path.name == "000001.npy" else move(new, path)
fusedepth.predict({str(trained)!r}, "monday/clip.mp4", out="out", formats="npy", focal=300)
"""
    predict("monday/clip.mp4", "--format", "npy").ok()
    before = results()
    assert subprocess.run([sys.executable, "-c", script]).returncode == 9
    assert [results()[name] == content for name, content in sorted(before.items())] == [False, True, True]
    with Path("out/.fusedepth-outputs").open("a") as ledger:
        ledger.write('\n{"file": "clip.fra')
    for _ in range(2):
        predict("monday/clip.mp4", "--format", "npy").ok()
    assert results() == before


def test_a_ledger_of_the_first_release_is_read(predict):
    predict("monday", *BOTH).ok()
    Path("out/.fusedepth-outputs").write_text(json.dumps(["a.color.jpg", "a.npy", "clip.color.mp4", "clip.frames"]))
    predict("out").refused("no new images")
    predict("tuesday", *BOTH).refused("--overwrite")
    predict("tuesday", *BOTH, "--overwrite").ok()
    assert len(os.listdir("out/clip.frames")) == 2
    predict("tuesday", *BOTH).ok()


@pytest.mark.parametrize(
    "options",
    [
        ("--png-scale", 256),
        ("--max-depth", 80, "--format", "npy"),
        ("--color-range", 1, 9, "--format", "npy"),
        ("--color-range", 9, 1),
        ("--png-scale", "nan", "--format", "png16"),
        ("--resized", "--focal", 190),
    ],
)
def test_an_option_that_cannot_apply_is_refused(predict, options):
    predict("monday", *options).refused(options[0])
    assert not Path("out").exists()


def test_the_picture_that_check_left_among_the_frames_is_no_input(predict):
    write_image(Path("monday", CHECK_PICTURE), decode_image(Path("monday/a.png"))[:50])
    predict("monday").ok()
