from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Option

from fusedepth.cli import options

Formats = StrEnum("Formats", ["npy", "png16", "color", "ply"])


def predict(
    model: options.ModelName,
    inputs: Annotated[list[str], Argument(metavar="INPUT...", help="Images, folders, globs or videos.")],
    out: Annotated[Path, Option(metavar="DIR", help="The folder to write to.")],
    formats: Annotated[
        list[Formats] | None, Option("--format", help="Repeatable. Default: npy and color; for video, color.")
    ] = None,
    png_scale: Annotated[
        float, Option(callback=options.positive, help="png16's units in a metre; 1000 gives millimetres.")
    ] = 256,
    max_depth: Annotated[float, Option(metavar="M", callback=options.positive, help="ply's range cap.")] = 80,
    color_range: Annotated[
        tuple[float, float] | None, Option(metavar="NEAR FAR", help="The colours' range. Fitted by default.")
    ] = None,
    calibration: options.Calibration = None,
    focal: options.Focal = None,
    rectified: options.Rectified = False,
    post_process: options.PostProcess = None,
    device: options.Device = None,
    precision: options.Precision = options.Precisions.auto,
) -> None:
    """Depth in metres for images and videos."""
    if color_range and not 0 < color_range[0] < color_range[1]:
        raise BadParameter("NEAR must be positive and less than FAR", param_hint="--color-range")
    from fusedepth.errors import UserError
    from fusedepth.model.camera_options import CameraOptions
    from fusedepth.model.loading import load
    from fusedepth.prediction.predict import Predictor
    from fusedepth.prediction.writers import Writer

    cameras = CameraOptions(calibration or (), focal, rectified)
    loaded = load(model, device=device, precision=precision.value, post_process=post_process)
    writer = Writer(
        tuple(kind.value for kind in formats or ()), loaded.info.is_metric, png_scale, max_depth, color_range
    )
    if problems := Predictor(loaded, cameras, writer).run(inputs, out):
        raise UserError(f"{len(problems)} input(s) failed, as listed above.")
