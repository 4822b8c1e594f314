"""A run's verdict and page: the saved model on the validation frames, with matching standing in for truth."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from statistics import fmean

import numpy as np
import torch

from fusedepth.evaluation.frames import Prediction, Truth
from fusedepth.evaluation.report import Curve, Report
from fusedepth.evaluation.scoring import Result
from fusedepth.files import absolute
from fusedepth.geometry.thin import stands_out, thin_pixels
from fusedepth.inspection.summary import describe_footage
from fusedepth.model.file import read_tensors
from fusedepth.model.info import MODEL
from fusedepth.recordings.recording import plain_text
from fusedepth.training import judging
from fusedepth.training.privacy import shortener
from fusedepth.training.run import Run
from fusedepth.training.validation import Judged
from fusedepth.training.verdict import Verdict
from fusedepth.training.yardsticks import yardsticks

MAX_RIGS_SHOWN = 10
MEASURES = {False: "stereo matching", True: "the camera's motion"}


def write_run_report(run: Run) -> Verdict:
    state, parts = run.state, run.material.parts
    recordings = {part.key: part.footage.recording for part in (*parts, *(one.part for one in run.validator.pairs))}
    given = [path for path in (state.request.source.data, state.request.validation) if path]
    shortened = shortener(given, list(recordings.values()))
    saved = read_tensors(MODEL, run.folder.model)[0]
    with _weights(run, saved):
        frames = run.validator.frames(run.learner)
        predictions = [Prediction(frame.depth_m, _uncertainty(run, frame)) for frame in frames]
        result = _result(run, frames, predictions)
        verdict = _verdict(run, frames, predictions, result, shortened, bool(saved["familiarity.mean"].numel()))

    measure = verdict.measure
    lead = (
        f"The weights of step {state.saved_step} of {state.step}, scored against {measure}, which has errors of "
        "its own and is not ground truth. Abs Rel is the log's validation error."
    )
    described = (describe_footage(part.footage, state.plan.whole_picture) for part in parts[:MAX_RIGS_SHOWN])
    rig = [shortened("\n    ".join(lines)) for lines in described]
    report = Report(f"Training run {result.name}", lead, rig, [result], measure.capitalize(), run.info.is_metric)
    report.verdict = verdict.lines()
    steps = [one.step for one in state.history]
    report.curves = [
        Curve("Training loss", steps, [one.loss for one in state.history]),
        Curve(f"Validation error against {measure}", steps, [one.match_error for one in state.history]),
    ]
    if any(rebuilt := [one.reconstruction for one in state.history]):
        report.curves.append(Curve("Validation reconstruction error", steps, rebuilt))
    for title, number in report.telling_frames().items():
        frame = frames[number]
        name = shortened(frame.pair.label)
        report.add_example(title, number, name, frame.image, Truth(frame.truth_m), [predictions[number]])
    report.write(run.folder.report)
    return verdict


@contextmanager
def _weights(run: Run, saved: dict[str, torch.Tensor]) -> Iterator[None]:
    network = run.learner.network
    last_weights = {name: tensor.clone() for name, tensor in network.state_dict().items()}
    network.load_state_dict(saved, strict=False)  # it has no familiarity
    yield
    network.load_state_dict(last_weights)


def _uncertainty(run: Run, frame: Judged) -> np.ndarray | None:
    head = run.learner.network.uncertainty
    if head is None or not run.info.has_uncertainty:
        return None
    return head.bound(torch.from_numpy(frame.spread).log().to(run.team.device)).cpu().numpy()


def _result(run: Run, frames: list[Judged], predictions: list[Prediction]) -> Result:
    notes = [
        "The bound was set on these very frames: fusedepth evaluate tests it on others."
    ] * run.info.has_uncertainty
    result = Result(plain_text(absolute(run.folder.path).name), notes, is_metric=run.info.is_metric)
    for number, (frame, prediction) in enumerate(zip(frames, predictions)):
        known = frame.truth_m > 0
        inverse = 1 / np.where(known, frame.truth_m, np.inf)
        thin = thin_pixels(frame.truth_m) if run.info.is_metric else stands_out(inverse)
        result.add(number, Truth(frame.truth_m), prediction, known, thin)
    return result


def _verdict(
    run: Run,
    frames: list[Judged],
    predictions: list[Prediction],
    result: Result,
    shortened: Callable[[str], str],
    knows_places: bool,
) -> Verdict:
    state, is_held_out = run.state, run.validator.is_held_out
    mean_map, training_error = yardsticks(run)
    usual = [mean_map.depth_m(frame) for frame in frames]
    truth_m = judging.pooled(frames, [frame.truth_m for frame in frames])
    depth_m = judging.pooled(frames, [frame.depth_m for frame in frames])
    bounds = [one.uncertainty for one in predictions if one.uncertainty is not None]
    scored = {(frame.pair.part.key, frame.pair.sequence) for frame in frames}
    trained_on = {(pair.part.key, pair.sequence) for pair in run.material.training.pairs}
    return Verdict(
        name=result.name,
        measure=" and ".join(sorted({MEASURES[one.pair.part.footage.recording.is_one_camera] for one in frames})),
        step=state.saved_step,
        frames=len(frames),
        is_held_out=is_held_out and not state.comparable_from,  # or it may have trained on them before
        is_footage_short=bool(state.plan.holdout) and not is_held_out,
        error=fmean(frame.error(frame.depth_m) for frame in frames),
        mean_map_error=fmean(map(Judged.error, frames, usual)),
        by_distance=judging.by_distance(truth_m, depth_m, run.info.is_metric),
        bias=float(np.median(depth_m / truth_m)) - 1,
        near_too_far=judging.near_too_far(truth_m, depth_m, judging.pooled(frames, usual)),
        thin_found=result.thin_pixels_found / result.thin_pixels if result.thin_pixels else None,
        by_recording=judging.by_recording(frames, shortened),
        unscored_recordings=0 if state.request.validation else len(trained_on - scored),
        typical_uncertainty=float(np.median(judging.pooled(frames, bounds))) if bounds else None,
        knows_places=knows_places,
        training_error=training_error,
        fall=judging.fall_of(state.history[state.comparable_from :]),
    )
