"""Does validation without labels rank a run's checkpoints as the ground truth does?"""

from unittest.mock import patch

import numpy as np
from common import SCRATCH, parser, row, table

from fusedepth import load
from fusedepth.evaluation.evaluate import Benchmark
from fusedepth.evaluation.scoring import compare
from fusedepth.evaluation.subjects import ModelSubject
from fusedepth.model.camera_options import CameraOptions
from fusedepth.model.file import write_tensors
from fusedepth.model.info import MODEL
from fusedepth.recordings.source import Source
from fusedepth.training import loop
from fusedepth.training.presets import PRESETS
from fusedepth.training.train import train

options = parser(__doc__)
options.add_argument("--preset", default="fast")
options.add_argument("--steps", type=int, default=1000)
args = options.parse_args()
validate_and_save = loop._validate_and_save


def keeping_every_checkpoint(run, *rest):
    write_tensors(MODEL, SCRATCH / f"{run.state.step}.safetensors", run.learner.network.state_dict(), run.info)
    validate_and_save(run, *rest)


with patch.object(loop, "_validate_and_save", keeping_every_checkpoint):
    state = train(
        Source(data=args.kitti / "train"), PRESETS[args.preset].changed({"steps": args.steps}), SCRATCH / "run"
    )

frames, truths = Benchmark(args.kitti / "test", "kitti2015").frames(), []
table("Step", "Validation score", "Abs Rel on the test scenes")
for one in state.history:
    subject = ModelSubject("", load(SCRATCH / f"{one.step}.safetensors"), CameraOptions())
    truths.append(compare([subject], frames)[0].scores["abs_rel"])
    row(one.step, one.score, truths[-1])
ranks = np.argsort(np.argsort([[one.score for one in state.history], truths]))
print(f"\nSpearman's correlation: {np.corrcoef(ranks)[0, 1]:.2f}. The run kept step {state.saved_step}.")
