"""Rendered scenes with exact depth: raw video, rooms, and what another lens or mounting costs."""

import argparse
from dataclasses import replace

import numpy as np
from common import SCRATCH, evaluate, row, table, train
from helpers import RawRig, pairs_of, write_video

from fusedepth import Camera, load
from fusedepth.demo.render import render
from fusedepth.demo.run import MeanDepth
from fusedepth.demo.scenes import ROOM_RIG, STREET_RIG, room, save_scenes, street, turned
from fusedepth.evaluation.evaluate import Benchmark
from fusedepth.evaluation.scoring import compare
from fusedepth.media.images import decode_image, write_image

options = argparse.ArgumentParser(description=__doc__)
options.add_argument("--steps", type=int, default=800)
options.add_argument("--preset", default="fast")
args = options.parse_args()
TEST_SEEDS = range(100_000, 100_040)

for name, build, rig in (("streets", street, STREET_RIG), ("rooms", room, ROOM_RIG)):
    save_scenes(SCRATCH / name / "train", build, rig, range(300), with_truth=False)
    save_scenes(SCRATCH / name / "test", build, rig, TEST_SEEDS, with_truth=True)

raw = RawRig()
(SCRATCH / "raw/test/depth").mkdir(parents=True)
(SCRATCH / "raw/train").mkdir()
write_video(
    SCRATCH / "raw/train/clip.mp4", (np.hstack(raw.frames(pair)) for pair in pairs_of(SCRATCH / "streets/train"))
)
(SCRATCH / "raw/train/rig.toml").write_text(raw.text())
for frame in Benchmark(SCRATCH / "streets/test", "depth").frames():
    write_image(SCRATCH / "raw/test/images" / frame.image.name, raw.frames([decode_image(frame.image)])[0])
    np.save(SCRATCH / "raw/test/depth" / frame.image.stem, raw.depth_m(frame.truth().depth_m))

table("Footage", "Abs Rel", "Mean depth map")
for name, size in (("streets", (208, 64)), ("raw", (208, 64)), ("rooms", (128, 96))):
    train(SCRATCH / name / "train", f"{name}/run", args.preset, steps=args.steps, size=size)
    frames = Benchmark(SCRATCH / name / "test", "depth").frames()
    learnt = evaluate(f"{name}/run", SCRATCH / name / "test", "depth")
    row(name, learnt["abs_rel"], compare([MeanDepth(frames)], frames)[0].scores["abs_rel"])

model, own = load(SCRATCH / "streets/run"), STREET_RIG.left
table("Camera", "Abs Rel", "Median of depth / truth", "Share seen")
for name, camera, raised_m, pitch_degrees in (
    ("as trained", own, 0, 0),
    ("focal length x 0.7", Camera.centred(own.size, 0.7 * own.fx), 0, 0),
    ("focal length x 1.4", Camera.centred(own.size, 1.4 * own.fx), 0, 0),
    ("4:3, same focal length", Camera.centred((200, 150), own.fx), 0, 0),
    ("0.4 m higher", own, 0.4, 0),
    ("0.4 m lower", own, -0.4, 0),
    ("pitched 3° down", own, 0, -3),
):
    ratios, known = [], 0
    for seed in TEST_SEEDS:
        scene = street(np.random.default_rng(seed))
        rotation = scene.rotation @ turned(np.radians(pitch_degrees), 0)
        image, truth_m = render(replace(scene, position=scene.position - (0, raised_m, 0), rotation=rotation), camera)
        ratios.append(model.predict(image, camera=camera) / truth_m)
        known += np.isfinite(truth_m).sum()
    row(
        name,
        float(np.nanmean(np.abs(np.array(ratios) - 1))),
        float(np.nanmedian(ratios)),
        np.isfinite(ratios).sum() / known,
    )
