import json
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from fusedepth.cli import options

Protocols = StrEnum("Protocols", ["kitti2015", "eigen", "eigen-improved", "depth"])


def evaluate(
    models: Annotated[list[str], Argument(metavar="MODEL...", help="Models, or .npy files of disparities.")],
    data: Annotated[Path, Argument(help="The test set's folder.")],
    protocol: Annotated[Protocols, Option(help="How to score.")],
    listed: options.List = None,
    max_depth: Annotated[
        float | None,
        Option("--max-depth", "--cap", metavar="M", callback=options.positive, help="80 for KITTI by default."),
    ] = None,
    disparity_scale: Annotated[
        float,
        Option(callback=options.positive, help="Turns a .npy file's values into fractions of the width."),
    ] = 1.0,
    depth: Annotated[Path | None, Option(help="The depth protocol's folder of maps.")] = None,
    png_scale: Annotated[float | None, Option(callback=options.positive, help="Its PNGs' units in a metre.")] = None,
    median_scaling: Annotated[bool, Option("--median-scaling", help="Scale each prediction to the truth.")] = False,
    calibration: options.Calibration = None,
    focal: options.Focal = None,
    rectified: options.Rectified = False,
    post_process: options.PostProcess = None,
    report: Annotated[Path, Option(help="Where to save the page.")] = Path("fusedepth-evaluation.html"),
    device: options.Device = None,
    precision: options.Precision = options.Precisions.auto,
    as_json: options.Json = False,
) -> None:
    """Score models against ground truth."""
    from fusedepth.errors import UserError
    from fusedepth.evaluation.evaluate import Benchmark, evaluation_report
    from fusedepth.evaluation.scoring import compare, table_text
    from fusedepth.evaluation.subjects import DisparitySubject, ModelSubject, Subject
    from fusedepth.model.camera_options import CameraOptions
    from fusedepth.model.loading import load
    from fusedepth.progress import say

    if report.suffix.lower() != ".html":
        raise UserError(f"{report}: --report must end in .html.")
    benchmark = Benchmark(data, protocol.value, listed, max_depth, depth, png_scale)
    frames = benchmark.frames()
    cameras = CameraOptions(calibration or (), focal, rectified)
    subjects: list[Subject] = []
    for name in models:
        if name.lower().endswith(".npy"):
            subjects.append(DisparitySubject(Path(name), disparity_scale, frames))
            continue
        model = load(name, device=device, precision=precision.value, post_process=post_process)
        if not median_scaling:
            model.require_metres()
        subjects.append(ModelSubject(name, model, cameras))

    results = compare(subjects, frames, median_scaling)
    (say if as_json else print)(f"{benchmark.heading(len(results[0].by_frame))}\n{table_text(results)}")
    if as_json:
        rows = [{"model": one.name, "images": len(one.by_frame), **one.scores, "notes": one.notes} for one in results]
        print(json.dumps({"protocol": protocol.value} | rows[0] | ({"models": rows} if len(rows) > 1 else {})))
    evaluation_report(benchmark, frames, subjects, results, median_scaling).write(report)
    say(f"Saved {report}.")
