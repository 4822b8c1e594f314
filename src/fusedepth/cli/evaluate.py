import json
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any, cast

from typer import Argument, Option

from fusedepth.cli import options

Protocols = StrEnum("Protocols", ["kitti2015", "eigen", "eigen-improved", "depth", "stereo"])


def evaluate(
    models: Annotated[list[str], Argument(metavar="MODEL...", help="Models, or .npy files of disparities.")],
    data: Annotated[Path, Argument(help="The test set's folder, or any stereo footage.")],
    protocol: Annotated[Protocols, Option(help="How to score. stereo needs no ground truth.")],
    listed: options.List = None,
    max_depth: Annotated[
        float | None, Option("--max-depth", "--cap", metavar="M", help="80 for KITTI by default.")
    ] = None,
    disparity_scale: Annotated[
        float | None, Option(help="Turns a .npy file's values into fractions of the width.")
    ] = None,
    depth: Annotated[Path | None, Option(help="The depth protocol's folder of maps.")] = None,
    png_scale: Annotated[float | None, Option(help="Its PNGs' units in a metre.")] = None,
    median_scaling: Annotated[bool, Option("--median-scaling", help="Scale each prediction to the truth.")] = False,
    calibration: options.Calibration = None,
    focal: options.Focal = None,
    rectified: options.Rectified = False,
    resized: options.Resized = False,
    right: options.Right = None,
    baseline: options.Baseline = None,
    layout: options.Layout = None,
    topics: options.Topics = None,
    mask: options.Mask = None,
    time_offset: options.TimeOffset = None,
    swap: options.Swap = False,
    fisheye: options.Fisheye = None,
    post_process: options.PostProcess = None,
    report: Annotated[Path, Option(help="Where to save the page.")] = Path("fusedepth-evaluation.html"),
    device: options.Device = None,
    precision: options.Precision = options.Precisions.auto,
    as_json: options.Json = False,
) -> None:
    """Score models against ground truth or stereo matching."""
    from fusedepth.api.evaluate import evaluate
    from fusedepth.progress import say

    scores = evaluate(
        models,
        data,
        protocol=cast(Any, protocol.value),
        list=listed,
        max_depth=max_depth,
        disparity_scale=disparity_scale,
        depth=depth,
        png_scale=png_scale,
        median_scaling=median_scaling,
        calibration=calibration,
        focal=focal,
        rectified=rectified,
        resized=resized,
        right=right,
        baseline=baseline,
        layout=options.layout_of(layout),
        topics=topics,
        mask=mask,
        time_offset=time_offset,
        swap=swap,
        fisheye=fisheye,
        post_process=post_process,
        report=report,
        device=device,
        precision=precision.value,
    )
    (say if as_json else print)(str(scores))
    if as_json:
        print(json.dumps(scores.as_dict()))
    say(f"Saved {report}.")
