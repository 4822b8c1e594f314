"""The accuracy table: each row trained within its minutes from a cold cache, and scored on the set's test scenes."""

import os
import shutil
from pathlib import Path
from unittest.mock import patch

import numpy as np
from common import HAS_GPU, SCRATCH, parser, row, score, table, train

from fusedepth import load
from fusedepth.media.images import decode_image, images_in

AVX2 = {"ATEN_CPU_CAPABILITY": "avx2", "ONEDNN_MAX_CPU_ISA": "AVX2", "MKL_ENABLE_INSTRUCTIONS": "AVX2"}
CPU_ROWS = {
    "kitti": ("kitti-630", {"minutes": 10}),
    "kitti-avx2": ("kitti-630", {"minutes": 10, "precision": "float32"}),
    "kitti-brief": ("kitti-630", {"minutes": 2}),
    "library": ("library", {"minutes": 10}),
    "drone": ("drone", {"minutes": 10}),
    "best": ("kitti-630", {"preset": "best", "minutes": 60}),
    "fast": ("kitti-630", {"preset": "fast", "minutes": 45}),
    "fast-library": ("library", {"preset": "fast", "minutes": 45}),
}
GPU_ROWS = {
    "gpu": ("kitti-630", {"minutes": 3}),
    "gpu-best": ("kitti-630", {"preset": "best", "minutes": 4}),
    # Its teacher is the first row's model, which needs no download.
    "gpu-fast": ("kitti-630", {"preset": "fast", "minutes": 4, "teacher": "gpu"}),
    "gpu-scratch": ("kitti-630", {"pretrained": False, "minutes": 4}),
    "gpu-paper": ("kitti-630", {"preset": "paper", "size": (640, 192), "steps": 7500}),
}
ROWS = CPU_ROWS | GPU_ROWS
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
    model, folder = load(run), next(path for path in (test / "images", test / "training/image_2") if path.exists())
    images = [decode_image(path) for path in images_in(folder)[::4]]
    plain, *lit = (
        model.predict([(gain * image).clip(0, 255).astype(np.uint8) for image in images], allow_unfamiliar=True)
        for gain in (1.0, 0.5, 2.0)
    )
    return max(float(np.mean([np.nanmedian(np.abs(a / b - 1)) for a, b in zip(maps, plain)])) for maps in lit)


options = parser(__doc__)
options.add_argument("--rows", nargs="+", choices=ROWS, default=list(GPU_ROWS if HAS_GPU else CPU_ROWS))
options.add_argument("--seeds", type=int, nargs="+", default=[0])
options.add_argument("--keep", type=Path, help="a folder to keep the runs in")
args = options.parse_args()

table("Row", "Seed", "Seconds", *COLUMNS.values(), "Moved by light")
for name in args.rows:
    footage, settings = ROWS[name]
    for seed in args.seeds:
        run, cache = (args.keep or SCRATCH).absolute() / f"{name}-{seed}", SCRATCH / "cache"
        taught = {"teacher": str(run.with_name(f"{settings['teacher']}-{seed}"))} if "teacher" in settings else {}
        with patch.dict(os.environ, AVX2 if "avx2" in name else {}, FUSEDEPTH_CACHE=str(cache)):
            done = train(args.data / footage / "train", run, weights=args.weights, seed=seed, **settings | taught)
        shutil.rmtree(cache)
        (run / "log.txt").write_text(done.err)
        scores = score(run, args.data, footage, "--no-pp")
        light = moved_by_light(run, args.data / footage / "test")
        row(name, seed, round(done.seconds), *(scores.get(key, "") for key in COLUMNS), light)
