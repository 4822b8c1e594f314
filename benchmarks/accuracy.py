"""The accuracy table: each row trained within its minutes from a cold cache, and scored on the set's test scenes."""

import os
import shutil
from pathlib import Path
from unittest.mock import patch

import cv2
import numpy as np
import tomli_w
from common import HAS_GPU, SCRATCH, parser, row, score, table, train

from fusedepth import load
from fusedepth.evaluation.evaluate import Benchmark
from fusedepth.evaluation.subjects import ModelSubject
from fusedepth.media.images import decode_image, images_in
from fusedepth.model.camera_options import CameraOptions

AVX2 = {"ATEN_CPU_CAPABILITY": "avx2", "ONEDNN_MAX_CPU_ISA": "AVX2", "MKL_ENABLE_INSTRUCTIONS": "AVX2"}
CPU_ROWS = {
    "kitti": ("kitti-630", {"minutes": 10}),
    "kitti-avx2": ("kitti-630", {"minutes": 10, "precision": "float32"}),
    "kitti-brief": ("kitti-630", {"minutes": 2}),
    "library": ("library", {"minutes": 10}),
    "drone": ("drone", {"minutes": 10}),
    "drive-poses": ("kitti-630", {"minutes": 10}),
    "drive-height": ("kitti-630", {"minutes": 10}),
    "kitti-height": ("kitti-630", {"minutes": 10}),
    "office-poses": ("office", {"minutes": 10}),
    "library-relative": ("library", {"minutes": 10}),
    "best": ("kitti-630", {"preset": "best", "minutes": 60}),
    "fast": ("kitti-630", {"preset": "fast", "minutes": 45}),
    "fast-library": ("library", {"preset": "fast", "minutes": 45}),
}
GPU_ROWS = {
    "gpu": ("kitti-630", {}),
    "gpu-best": ("kitti-630", {"preset": "best"}),
    # Its teacher is the first row's model, which needs no download.
    "gpu-fast": ("kitti-630", {"preset": "fast", "teacher": "gpu"}),
    "gpu-scratch": ("kitti-630", {"pretrained": False}),
    "gpu-paper": ("kitti-630", {"preset": "paper", "size": (640, 192), "steps": 7500}),
}
ROWS = CPU_ROWS | GPU_ROWS
ONE_CAMERA = {  # each row's recordings, as a manifest lists them
    "drive-poses": {"data": "drive", "poses": "drive/poses.txt"},
    "drive-height": {"data": "drive", "height": 1.65},
    "kitti-height": {"data": "kitti-630/train/*/*drive_00[01]*", "one_camera": True, "height": 1.65},
    "office-poses": {"data": "office/train", "poses": "office/train/poses.txt"},
    "library-relative": {"data": "library/train", "one_camera": True},
}
COLUMNS = {
    "abs_rel": "Abs Rel",
    "delta1": "δ<1.25",
    "thin_found": "Thin found",
    "within_bound": "Within the bound",
    "abs_rel_surest": "Surest 70%",
    "abs_rel_nearest": "Nearest 70%",
    "withheld": "Withheld",
}


def moved_by_light(run, test):
    """The median change in depth at half and at double the brightness, whichever is larger."""
    model, folder = (
        load(run, allow_unfamiliar=True),
        next(path for path in (test / "images", test / "training/image_2") if path.exists()),
    )
    images = [decode_image(path) for path in images_in(folder)[::4]]
    plain, *lit = (
        model.predict_disparity([cv2.convertScaleAbs(image, alpha=gain) for image in images], resized=True)
        for gain in (1.0, 0.5, 2.0)
    )
    return max(float(np.mean([np.nanmedian(np.abs(a / b - 1)) for a, b in zip(maps, plain)])) for maps in lit)


def on_cars(run, test):
    """The shares of moving cars' pixels that are put 1.5 times too far, and too near. Only there is the truth dense."""
    model, ratios = ModelSubject("", load(run), CameraOptions()), []
    for frame in Benchmark(test, "kitti2015").frames():
        truth = frame.truth()
        is_car = cv2.erode((truth.depth_m > 0).view(np.uint8), np.ones((9, 9), np.uint8)) > 0
        ratios.append(model.predict(frame, truth).depth_m[is_car] / truth.depth_m[is_car])
    ratio = np.concatenate(ratios)
    return f"{np.mean(ratio > 1.5):.1%}, {np.mean(ratio < 1 / 1.5):.1%}"


def training_data(name, footage):
    if name not in ONE_CAMERA:
        return args.data / footage / "train"
    entry, data = ONE_CAMERA[name], args.data.absolute()
    entry = entry | ({"poses": str(data / entry["poses"])} if "poses" in entry else {})
    tables = [entry | {"data": str(path)} for path in sorted(data.glob(entry["data"]))]
    (SCRATCH / "footage.toml").write_text(tomli_w.dumps({"recording": tables}))
    return SCRATCH / "footage.toml"


options = parser(__doc__)
options.add_argument("--rows", nargs="+", choices=ROWS, default=list(GPU_ROWS if HAS_GPU else CPU_ROWS))
options.add_argument("--seeds", type=int, nargs="+", default=[0])
options.add_argument("--minutes", type=float, help="instead of each row's own")
options.add_argument("--keep", type=Path, help="a folder to keep the runs in")
args = options.parse_args()

table("Row", "Seed", "Seconds", *COLUMNS.values(), "Moved by light", "Cars too far, too near")
for name in args.rows:
    footage, settings = ROWS[name]
    settings = settings | ({"minutes": args.minutes} if args.minutes else {})
    for seed in args.seeds:
        run, cache = (args.keep or SCRATCH).absolute() / f"{name}-{seed}", SCRATCH / "cache"
        taught = {"teacher": str(run.with_name(f"{settings['teacher']}-{seed}"))} if "teacher" in settings else {}
        with patch.dict(os.environ, AVX2 if "avx2" in name else {}, FUSEDEPTH_CACHE=str(cache)):
            done = train(training_data(name, footage), run, weights=args.weights, seed=seed, **settings | taught)
        shutil.rmtree(cache)
        (run / "log.txt").write_text(done.err)
        scores = score(run, args.data, footage, "--no-pp", *["--median-scaling"] * ("relative" in name))
        light = moved_by_light(run, args.data / footage / "test")
        cars = on_cars(run, args.data / footage / "test") if footage == "kitti-630" else ""
        row(name, seed, round(done.seconds), *(scores.get(key, "") for key in COLUMNS), light, cars)
