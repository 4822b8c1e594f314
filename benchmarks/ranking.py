"""Does validation without labels rank a run's checkpoints as the ground truth does?"""

from unittest.mock import patch

import numpy as np
from common import SCRATCH, parser, row, score, table

import fusedepth
from fusedepth.model.file import write_tensors
from fusedepth.model.info import MODEL
from fusedepth.training.loop import Supervisor
from fusedepth.training.run_folder import RunFolder

options = parser(__doc__)
options.add_argument("--preset", default="accurate")
options.add_argument("--steps", type=int, default=1000)
args = options.parse_args()
validate_and_save = Supervisor._validate_and_save


def keeping_every_checkpoint(self):
    validate_and_save(self)
    run = self.run
    write_tensors(MODEL, SCRATCH / f"{run.state.step}.safetensors", run.learner.network.state_dict(), run.info)


with patch.object(Supervisor, "_validate_and_save", keeping_every_checkpoint):
    fusedepth.train(args.data / "kitti-630/train", out=SCRATCH / "run", preset=args.preset, steps=args.steps)

state, truths = RunFolder(SCRATCH / "run").read_checkpoint().state, []
table("Step", "Validation score", "Abs Rel on the test scenes")
for one in state.history:
    truths.append(score(f"{one.step}.safetensors", args.data, "kitti-630")["abs_rel"])
    row(one.step, one.score, truths[-1])
ranks = np.argsort(np.argsort([[one.score for one in state.history], truths]))
print(f"\nSpearman's correlation: {np.corrcoef(ranks)[0, 1]:.2f}. The run kept step {state.saved_step}.")
