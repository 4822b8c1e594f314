"""A run's page: the saved model on the validation frames, with stereo matching standing in for truth."""

import os
from pathlib import Path

from fusedepth.evaluation.metrics import depth_scores
from fusedepth.evaluation.report import Curve, Report
from fusedepth.evaluation.scoring import Result
from fusedepth.inspection.summary import describe_footage
from fusedepth.model.file import read_tensors
from fusedepth.model.info import MODEL
from fusedepth.training.loop import Run
from fusedepth.training.validation import matched_pixels, predictions

MAX_RIGS_SHOWN = 10


def write_run_report(run: Run) -> None:
    state, dataset, network = run.state, run.loader.dataset, run.learner.network
    last_weights = {name: tensor.clone() for name, tensor in network.state_dict().items()}
    network.load_state_dict(read_tensors(MODEL, run.folder.model)[0])
    frames: list[tuple] = []
    for batch, q in predictions(run.learner, run.loader, run.split.validation):
        images = (batch.images[:, 0].permute(0, 2, 3, 1) * 255).round().byte()
        truths = (1 / batch.hint_q).where(matched_pixels(batch), 0)
        frames += zip(*(maps.cpu().numpy() for maps in (images, truths[:, 0], 1 / q[:, 0])))
    network.load_state_dict(last_weights)

    result = Result(run.folder.path.name, [])
    for number, (index, (_, truth, depth)) in enumerate(zip(run.split.validation, frames)):
        for values in (truth, depth):
            values *= dataset.parts[dataset.places[index][0]].rig.left.relative_focal
        if (known := truth > 0).any():
            scores = depth_scores(truth[known], depth[known])
            relative = {name: value for name, value in scores.items() if name not in ("sq_rel", "rmse")}
            result.by_frame[number] = scores if run.info.is_metric else relative
            result.by_distance.add(truth[known], depth[known])
    if not result.by_frame:
        return

    # A report gets shared, and the folders above the footage are nobody else's business.
    above = os.path.commonpath([Path(part.footage.recording.name).parent for part in dataset.parts])

    def shortened(text: str) -> str:
        return text.removeprefix(above).lstrip(os.sep)

    kind = "held-out" if run.split.is_held_out else "training"
    lead = (
        f"The weights of step {state.saved_step} of {state.step}, scored on {kind} frames against stereo matching, "
        "which has errors of its own and is not ground truth."
    )
    rig = [shortened("\n    ".join(describe_footage(part.footage))) for part in dataset.parts[:MAX_RIGS_SHOWN]]
    report = Report(f"Training run {run.folder.path.name}", lead, rig, [result], "Stereo matching", run.info.is_metric)
    steps = [one.step for one in state.history]
    report.curves = [
        Curve("Training loss", steps, [one.loss for one in state.history]),
        Curve("Validation error against stereo matching", steps, [one.match_error for one in state.history]),
        Curve("Validation reconstruction error", steps, [one.reconstruction for one in state.history]),
    ]
    for title, number in report.telling_frames().items():
        image, truth, depth = frames[number]
        report.add_example(title, number, shortened(dataset.label(run.split.validation[number])), image, truth, [depth])
    report.write(run.folder.report)
