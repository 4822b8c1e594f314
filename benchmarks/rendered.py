"""Rendered scenes with exact depth: what another lens or mounting costs, and how good the rim of a wide lens is."""

import argparse
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from common import SCRATCH, evaluate, row, table, train

from fusedepth import Camera, Lens, load
from fusedepth.calibration.rig_file import raw_rig_text
from fusedepth.demo.gallery import gallery
from fusedepth.demo.render import render
from fusedepth.demo.scenes import STREET_RIG, room, save_scenes, street, turned
from fusedepth.media.images import write_image
from fusedepth.parallel import parallel_map

TEST_SEEDS = range(100_000, 100_040)
WIDE_LENSES = {
    "distorted": Lens(Camera.centred((256, 176), 160), (-0.28, 0.074, 0, 0)),
    "fisheye": Lens(Camera.centred((256, 176), 116), (0.003, 0.001, 0, 0), fisheye=True),
}

options = argparse.ArgumentParser(description=__doc__)
options.add_argument("parts", nargs="*", default=["streets", *WIDE_LENSES])
options.add_argument("--steps", type=int, default=800)
options.add_argument("--preset", default="accurate")
options.add_argument("--picture", type=Path, help="where to save some streets with their depth")
args = options.parse_args()
SETTINGS = {"steps": args.steps, "views": 600}


def scene_of(build, seed):
    return build(np.random.default_rng(seed))


def streets():
    rig = STREET_RIG.resized((480, 144))
    save_scenes(SCRATCH / "train", street, rig, range(300), with_truth=False)
    save_scenes(SCRATCH / "test", street, rig, TEST_SEEDS, with_truth=True)
    train(SCRATCH / "train", "streets", args.preset, **SETTINGS, size=(560, 168))
    table("Scored against", "Abs Rel", "Thin found")
    save_scenes(SCRATCH / "pairs", street, rig, TEST_SEEDS, with_truth=False)
    for name, folder, protocol in (("the truth", "test", "depth"), ("stereo matching", "pairs", "stereo")):
        scores = evaluate("streets", SCRATCH / folder, protocol)
        row(name, scores["abs_rel"], scores["thin_found"])

    model, own = load(SCRATCH / "streets", allow_unfamiliar=True), rig.left
    table("Camera", "Abs Rel", "Median of depth / truth", "Share seen", "Withheld")
    for name, camera, raised_m, pitch_degrees in (
        ("as trained", own, 0, 0),
        ("focal length x 0.7", Camera.centred(own.size, 0.7 * own.fx), 0, 0),
        ("focal length x 1.4", Camera.centred(own.size, 1.4 * own.fx), 0, 0),
        ("4:3, same focal length", Camera.centred((300, 225), own.fx), 0, 0),
        ("0.4 m higher", own, 0.4, 0),
        ("0.4 m lower", own, -0.4, 0),
        ("pitched 3° down", own, 0, -3),
    ):
        scenes = [scene_of(street, seed) for seed in TEST_SEEDS[::2]]
        turn, shift = turned(np.radians(pitch_degrees), 0), (0, raised_m, 0)
        moved = (replace(one, position=one.position - shift, rotation=one.rotation @ turn) for one in scenes)
        images, truths_m = zip(*(render(scene, camera) for scene in moved))
        seen = model.estimate(list(images), camera=camera)
        ratios = np.array([one.depth_m for one in seen]) / truths_m
        figures = (
            np.nanmean(np.abs(ratios - 1)),
            np.nanmedian(ratios),
            np.isfinite(ratios).sum() / np.isfinite(truths_m).sum(),
        )
        row(name, *map(float, figures), sum(not one.is_familiar for one in seen))

    if args.picture:
        write_image(args.picture, gallery(model, [render(scene_of(street, seed), own) for seed in TEST_SEEDS[:3]]))


def wide_lens(name, lens):
    folder, baseline_m = SCRATCH / name, 0.12

    def save(seed):
        for side, shift_m in (("left", 0), ("right", baseline_m)):
            write_image(folder / side / f"{seed}.png", render(scene_of(room, seed), lens, shift_m)[0])

    list(parallel_map(save, range(200)))
    (folder / "rig.toml").write_text(raw_rig_text(lens, lens, [0, 0, 0], [-baseline_m, 0, 0]))
    train(folder, f"{name}/run", args.preset, **SETTINGS)
    images, truths_m = zip(*(render(scene_of(room, seed), lens) for seed in TEST_SEEDS))
    errors = np.abs(load(folder / "run", allow_unfamiliar=True).predict(np.stack(images)) / truths_m - 1)
    seen = np.isfinite(errors).any(axis=0)
    # The rim is the outermost fifth of what is seen, and the centre the innermost.
    inward = cv2.distanceTransform(np.pad(seen, 1).astype(np.uint8), cv2.DIST_L2, 5)[1:-1, 1:-1]
    low, high = np.quantile(inward[seen], [0.2, 0.8])
    centre, rim = (float(np.nanmean(errors[:, part])) for part in (inward >= high, seen & (inward <= low)))
    across = np.degrees(np.ptp(np.arctan(lens.pixel_rays()[88, seen[88], 0])))
    row(name, float(seen.mean()), round(across), centre, rim, rim / centre)


if "streets" in args.parts:
    streets()
if names := [name for name in WIDE_LENSES if name in args.parts]:
    table("Lens, in rooms", "Share with depth", "Degrees across", "Abs Rel, centre", "Abs Rel, rim", "Ratio")
    for name in names:
        wide_lens(name, WIDE_LENSES[name])
