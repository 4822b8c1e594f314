"""Every command and function, on a small input and a large one. Python's times leave out starting and importing."""

import os
import shutil
from contextlib import chdir
from functools import partial
from itertools import count
from operator import attrgetter, methodcaller
from pathlib import Path

import common
import cv2
import numpy as np
from common import SCRATCH, parser, row, table
from helpers import write_video
from timing import add_clock_option, medians_ms, timed

import fusedepth
from fusedepth.media.images import decode_image, images_in, write_image

options = parser(__doc__)
options.add_argument("runs", nargs="+", type=Path, help="run folders of kitti-630")
add_clock_option(options)
args = options.parse_args()
DATA, RUNS, NUMBERS = args.data.absolute(), [run.absolute() for run in args.runs], count()
EIGEN = DATA / "eigen-4/test_files.txt"
os.environ["FUSEDEPTH_CACHE"] = str(SCRATCH / "cache")
FRAME = decode_image(images_in(DATA / "kitti-630/test/training/image_2")[0])


def board_frames(size, length):
    """Both views of a board of 9x6 inner corners that is waved about, side by side."""
    squares = np.pad(np.indices((7, 10)).sum(0) % 2 * 255, 1, constant_values=255).astype(np.uint8)
    board = cv2.resize(squares, None, fx=50, fy=50, interpolation=cv2.INTER_NEAREST)
    matrix = fusedepth.Camera.centred(size, size[0]).matrix
    for turn in np.linspace(0, 6, length):
        axes = cv2.Rodrigues(0.4 * np.sin(turn * np.array([2, 3, 1])))[0][:, :2] * 0.0005
        places = (
            np.array([0.08 * np.sin(5 * turn) - 0.11 - x, 0.05 * np.cos(4 * turn) - 0.11, 0.8]) for x in (0, 0.08)
        )
        views = [cv2.warpPerspective(board, matrix @ np.c_[axes, at], size, borderValue=128) for at in places]
        yield cv2.cvtColor(np.hstack(views), cv2.COLOR_GRAY2RGB)


def as_options(keywords):
    for name, value in keywords.items():
        yield f"--{name.replace('_', '-')}"
        if value is not True:
            yield "{}x{}".format(*value) if isinstance(value, tuple) else value


def both_ways(label, name, *arguments, out=None, **keywords):
    def fresh():
        shutil.rmtree(SCRATCH / "cache", ignore_errors=True)
        return keywords | ({"out": SCRATCH / f"{next(NUMBERS)}{out}"} if out is not None else {})

    with chdir(SCRATCH):  # commands leave their pictures and pages
        done = common.fusedepth(name, *arguments, *as_options(fresh()))
    seconds = timed(partial(getattr(fusedepth, name), *arguments, **fresh()), args.clock)
    row(f"`{name}`", label, f"{done.seconds:.1f}", f"{seconds:.1f}", round(done.peak_mb))


def on_new(estimate, part):
    return timed(partial(part, estimate()), args.clock)


write_video(SCRATCH / "small.mp4", board_frames((640, 480), 20))
write_video(SCRATCH / "large.mp4", board_frames((1920, 1080), 600))
write_video(SCRATCH / "clip.mp4", (np.roll(FRAME[:374], shift, 1) for shift in range(100)))
write_image(SCRATCH / "frame.jpg", FRAME)
write_image(SCRATCH / "photo.jpg", cv2.resize(FRAME, (12_600, 3805)))
BOARD = {"board": (9, 6), "square": 0.025, "layout": "side-by-side", "out": ".toml"}

table("Command", "Input", "As a command, s", "In Python, s", "The command's peak memory, MB")
both_ways("20 pairs of 640x480", "calibrate", SCRATCH / "small.mp4", **BOARD)
both_ways("600 pairs of 1920x1080", "calibrate", SCRATCH / "large.mp4", **BOARD)
both_ways("6 raw pairs", "check", DATA / "rigs/euroc")
both_ways("630 pairs", "check", DATA / "kitti-630/train")
both_ways("1,018 frames of one camera", "check", DATA / "drive", height=1.65)
both_ways("6 raw pairs, 10 steps", "train", DATA / "rigs/euroc", steps=10, out="")
both_ways("630 pairs, 10 steps", "train", DATA / "kitti-630/train", steps=10, out="")
for run in RUNS:
    both_ways(f"{run.name}: one frame", "predict", run, SCRATCH / "frame.jpg", resized=True, out="")
    both_ways(f"{run.name}: 48 megapixels", "predict", run, SCRATCH / "photo.jpg", resized=True, out="")
    both_ways(f"{run.name}: 100 frames of video", "predict", run, SCRATCH / "clip.mp4", resized=True, out="")
    both_ways(f"{run.name}: 4 lidar scans", "evaluate", run, DATA / "eigen-4", protocol="eigen", list=EIGEN)
    both_ways(f"{run.name}: 46 scenes", "evaluate", run, DATA / "kitti-630/test", protocol="kitti2015")
    both_ways(run.name, "export", run, out=".onnx")

table("Run", "`load`, ms", "`estimate`", "`.uncertainty`", "`.points()`", "`.picture()`")
for run in RUNS:
    estimate = partial(fusedepth.load(run, openvino=False).estimate, FRAME, resized=True)
    parts = attrgetter("uncertainty"), methodcaller("points"), methodcaller("picture")
    timers = {call: partial(timed, call, args.clock) for call in (partial(fusedepth.load, run), estimate)}
    timers |= {part: partial(on_new, estimate, part) for part in parts}
    row(run.name, *map(round, medians_ms(timers, rounds=1).values()))
