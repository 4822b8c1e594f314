"""`fusedepth demo`: render, train through the ordinary pipeline, and score unseen scenes."""

import shlex
import sys
from pathlib import Path

import numpy as np

from fusedepth.demo.gallery import gallery
from fusedepth.demo.scenes import STREET_RIG, save_scenes, street
from fusedepth.errors import UserError
from fusedepth.evaluation.evaluate import Benchmark
from fusedepth.evaluation.frames import Frame, Prediction, Truth
from fusedepth.evaluation.scoring import compare
from fusedepth.evaluation.subjects import ModelSubject
from fusedepth.files import children, write_bytes
from fusedepth.media.images import decode_image, write_image
from fusedepth.model.camera_options import CameraOptions
from fusedepth.model.loading import load
from fusedepth.progress import say
from fusedepth.recordings.source import Source
from fusedepth.training.presets import PRESETS
from fusedepth.training.request import Request
from fusedepth.training.train import train

TRAINING_SEEDS, TEST_SEEDS = range(400), range(100_000, 100_040)
CONFIG = PRESETS["fast"].changed(
    {"pretrained": False, "taught": False, "size": (208, 64), "minutes": 2.3, "learning_rate": 4e-3}
)
MARKER = ".fusedepth-demo"


class MeanDepth:
    """What knowing nothing about the image achieves: the test scenes' own mean depth at each pixel."""

    name = "the mean depth map"

    def __init__(self, frames: list[Frame]) -> None:
        depths = np.stack([frame.truth().depth_m for frame in frames])
        self.mean_m = depths.sum(axis=0) / np.count_nonzero(depths, axis=0).clip(min=1)

    def predict(self, frame: Frame, truth: Truth) -> Prediction:
        return Prediction(self.mean_m)

    def notes(self, frames: list[Frame]) -> list[str]:
        return []


def run_demo(out: Path, device: str | None, started_s: float) -> str:
    """Returns the closing message."""
    if children(out) and not (out / MARKER).exists():
        raise UserError(f"{out}: holds other files. Give the demo a new or empty folder with --out.")
    write_bytes(out / MARKER, b"")
    say(f"Rendering {len(TRAINING_SEEDS)} stereo street scenes and training on them. This takes under 3 minutes.")
    save_scenes(out / "train", street, STREET_RIG, TRAINING_SEEDS, with_truth=False)
    save_scenes(out / "test", street, STREET_RIG, TEST_SEEDS, with_truth=True)
    train(
        Request(source=Source(data=out / "train"), config=CONFIG),
        out / "run",
        overwrite=True,
        device=device,
        started_s=started_s,
    )

    frames = Benchmark(out / "test", "depth").frames()
    model = ModelSubject("the model", load(out / "run", device=device, openvino=False), CameraOptions())
    learnt, mean = (result.scores["abs_rel"] for result in compare([model, MeanDepth(frames)], frames))
    write_image(
        out / "demo.png", gallery(model.model, [(decode_image(one.image), one.truth().depth_m) for one in frames[:4]])
    )
    program = shlex.quote(sys.argv[0]) if Path(sys.argv[0]).stem == "fusedepth" else "fusedepth"
    run, test, images, depth, scenes = (
        shlex.quote(str(out / name)) for name in ("run", "test", "test/images", "depth", "train")
    )
    return (
        f"Abs Rel on {len(frames)} unseen scenes: {learnt:.3f}. Always predicting the mean depth map: {mean:.3f}.\n"
        f"Look at {out / 'demo.png'} and {out / 'run' / 'report.html'}. Then try:\n"
        f"  {program} predict {run} {images} --out {depth} --format color --format ply\n"
        f"  {program} evaluate {run} {test} --protocol depth\n"
        f"  {program} check {scenes}\n"
        "For your own camera, follow docs/own-footage.md."
    )
