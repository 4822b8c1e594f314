"""A run's page: the saved model on the validation frames, with stereo matching standing in for truth."""

import os
from pathlib import Path

from fusedepth.evaluation.frames import Prediction, Truth
from fusedepth.evaluation.report import Curve, Report
from fusedepth.evaluation.scoring import Result
from fusedepth.files import absolute
from fusedepth.geometry.thin import thin_pixels
from fusedepth.inspection.summary import describe_footage
from fusedepth.model.file import read_tensors
from fusedepth.model.info import MODEL
from fusedepth.training.run import Run

MAX_RIGS_SHOWN = 10


def write_run_report(run: Run) -> None:
    state, parts, network = run.state, run.material.parts, run.learner.network
    last_weights = {name: tensor.clone() for name, tensor in network.state_dict().items()}
    network.load_state_dict(read_tensors(MODEL, run.folder.model)[0])
    frames = run.validator.frames(run.learner)
    network.load_state_dict(last_weights)

    result = Result(run.folder.path.name, [])
    for number, frame in enumerate(frames):
        result.add(number, Truth(frame.truth_m), Prediction(frame.depth_m), frame.truth_m > 0, thin_pixels(frame.truth_m))
        if not run.info.is_metric:
            result.by_frame[number] = {k: v for k, v in result.by_frame[number].items() if k not in ("sq_rel", "rmse")}

    # A report gets shared, and the folders above the footage are nobody else's business.
    above = os.path.commonpath(
        [absolute(Path(part.footage.recording.name)).parent for part in (*parts, frames[0].pair.part)]
    )

    def shortened(text: str) -> str:
        return text.removeprefix(above).lstrip(os.sep)

    kind = "held-out" if run.validator.is_held_out else "training"
    lead = (
        f"The weights of step {state.saved_step} of {state.step}, scored on {kind} frames against stereo matching, "
        "which has errors of its own and is not ground truth."
    )
    rig = [shortened("\n    ".join(describe_footage(part.footage))) for part in parts[:MAX_RIGS_SHOWN]]
    report = Report(f"Training run {run.folder.path.name}", lead, rig, [result], "Stereo matching", run.info.is_metric)
    steps = [one.step for one in state.history]
    report.curves = [
        Curve("Training loss", steps, [one.loss for one in state.history]),
        Curve("Validation error against stereo matching", steps, [one.match_error for one in state.history]),
        Curve("Validation reconstruction error", steps, [one.reconstruction for one in state.history]),
    ]
    for title, number in report.telling_frames().items():
        frame = frames[number]
        report.add_example(title, number, shortened(frame.pair.label), frame.image, Truth(frame.truth_m), [Prediction(frame.depth_m)])
    report.write(run.folder.report)
