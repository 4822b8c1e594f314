"""`fusedepth.evaluate`."""

import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Unpack

from fusedepth.api.options import PathLike, RecordingOptions, public_call, source_of
from fusedepth.errors import UserError
from fusedepth.evaluation.evaluate import evaluation_report, exam_for
from fusedepth.evaluation.report import require_free_for_report
from fusedepth.evaluation.request import Protocol, is_disparity_file, request_from
from fusedepth.evaluation.scoring import compare, table_text
from fusedepth.evaluation.subjects import DisparitySubject, ModelSubject, Subject
from fusedepth.model.loading import load
from fusedepth.model.model import Model
from fusedepth.printed import Printed
from fusedepth.progress import Listener
from fusedepth.recordings.recording import plain_text


@dataclass(frozen=True, kw_only=True)
class ModelScores:
    """A score is None where it does not apply."""

    model: str
    images: int
    abs_rel: float
    sq_rel: float | None = None
    rmse: float | None = None
    rmse_log: float
    delta1: float
    delta2: float
    delta3: float
    d1_all: float | None = None
    thin_found: float | None = None
    within_bound: float | None = None
    """The share of the true pixels that lie within the uncertainty's bound."""
    abs_rel_surest: float | None = None
    """Without each image's least sure 30%."""
    abs_rel_nearest: float | None = None
    """Without the 30% of each image that the model puts farthest."""
    withheld: int | None = None
    """How many images are unlike the model's footage, and would get no depth by default."""
    notes: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class EvaluateResult(ModelScores, Printed):
    """The first model's scores, and every model's in `models`. It prints as the table."""

    protocol: str
    models: tuple[ModelScores, ...]
    summary: str = field(repr=False)

    def __str__(self) -> str:
        return self.summary

    def as_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        rows = [{key: value for key, value in asdict(one).items() if value is not None} for one in self.models]
        return {"protocol": self.protocol} | rows[0] | ({"models": rows} if len(rows) > 1 else {})


def evaluate(
    models: PathLike | Model | Sequence[PathLike | Model],
    data: PathLike,
    *,
    protocol: Protocol,
    max_depth: float | None = None,
    median_scaling: bool = False,
    depth: PathLike | None = None,
    png_scale: float | None = None,
    disparity_scale: float | None = None,
    rectified: bool = False,
    post_process: bool | None = None,
    device: str | None = None,
    precision: str = "auto",
    report: PathLike | None = None,
    progress: Listener | None = None,
    **options: Unpack[RecordingOptions],
) -> EvaluateResult:
    """Score models, loaded or by name, or .npy files of disparities, all on the same pixels.

    A page is saved only if `report` names one.
    """
    with public_call(progress):
        given = _listed(models)
        request = request_from(
            given,
            source=source_of(data, options),
            protocol=protocol,
            max_depth=max_depth,
            median_scaling=median_scaling,
            depth=depth,
            png_scale=png_scale,
            disparity_scale=disparity_scale,
            rectified=rectified,
            post_process=post_process,
            device=device,
            precision=precision,
            report=report,
        )
        if request.report:
            require_free_for_report(request.report)
        exam = exam_for(request)
        subjects: list[Subject] = []
        for number, one in enumerate(given, 1):
            name = plain_text(one) if isinstance(one, str) else f"model {number}"
            if is_disparity_file(one):
                subjects.append(DisparitySubject(Path(one), request.disparity_scale or 1.0, exam.frames))
                continue
            model = (
                load(one, device=device, precision=precision, post_process=post_process)
                if isinstance(one, str)
                else one
            )
            if not (model.info.is_metric or median_scaling):
                raise UserError(f"{name}: trained without a calibration, so it has no metres. Pass --median-scaling.")
            subjects.append(ModelSubject(name, model, exam.cameras))

        results = compare(subjects, exam.frames, median_scaling, exam.truths, exam.is_metric)
        if request.report:
            page = evaluation_report(request, exam, subjects, results)
            require_free_for_report(request.report)  # a file may have come since
            page.write(request.report)
        rows = tuple(
            ModelScores(
                model=one.name,
                images=len(one.by_frame),
                withheld=one.withheld,
                notes=tuple(one.notes),
                **one.scores,
                **one.trust.scores,
            )
            for one in results
        )
        summary = f"{exam.title}, {rows[0].images} images\n{table_text(results)}"
        return EvaluateResult(**vars(rows[0]), protocol=request.protocol, models=rows, summary=summary)


def _listed(models: object) -> list[str | Model]:
    given: list[Any] = list(models) if isinstance(models, Sequence) and not isinstance(models, str) else [models]
    if not given or not all(isinstance(one, str | os.PathLike | Model) for one in given):
        raise UserError("Give a model's path, a loaded model, or a list of those.")
    return [one if isinstance(one, Model) else os.fspath(one) for one in given]
