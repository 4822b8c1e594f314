from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from fusedepth.cli import options
from fusedepth.cli.signals import stopping_on_sigterm

Formats = StrEnum("Formats", ["npy", "png16", "color", "ply", "uncertainty"])
WITHHELD_STATUS = 3  # 1 is an error, and 2 a mistyped command


@stopping_on_sigterm()
def predict(
    model: options.ModelName,
    inputs: Annotated[
        list[str], Argument(metavar="INPUT...", help="Images, folders, globs, videos or bags; or one URL or camera:N.")
    ],
    out: Annotated[Path, Option(metavar="DIR", help="The folder to write to.")],
    formats: Annotated[
        list[Formats] | None,
        Option("--format", help="Repeatable. Default: npy and color; for a bag, a bag; for other video, color."),
    ] = None,
    png_scale: Annotated[
        float | None, Option(help="png16's units in a metre: 256 by default, and 1000 gives millimetres.")
    ] = None,
    max_depth: Annotated[float | None, Option(metavar="M", help="The points' range cap: 80 by default.")] = None,
    color_range: Annotated[
        tuple[float, float] | None, Option(metavar="NEAR FAR", help="The colours' range. Fitted by default.")
    ] = None,
    calibration: options.Calibration = None,
    focal: options.Focal = None,
    rectified: options.Rectified = False,
    resized: Annotated[
        bool, Option("--resized", help="The images are the camera's whole frames at another size, not crops.")
    ] = False,
    topic: Annotated[str | None, Option(help="A bag's image topic, where it has several cameras.")] = None,
    seconds: Annotated[
        float | None, Option(metavar="S", help="How long to read a camera or a URL. Until Ctrl-C by default.")
    ] = None,
    overwrite: Annotated[
        bool, Option("--overwrite", help="Replace another source's results of the same name.")
    ] = False,
    allow_unfamiliar: options.AllowUnfamiliar = False,
    post_process: options.PostProcess = None,
    device: options.Device = None,
    precision: options.Precision = options.Precisions.auto,
) -> None:
    """Depth in metres for images, videos, bags and cameras. Exits with status 3 if it withholds an image's depth."""
    from fusedepth.api.predict import predict
    from fusedepth.progress import say

    result = predict(
        model,
        inputs,
        out=out,
        formats=[kind.value for kind in formats or ()],
        png_scale=png_scale,
        max_depth=max_depth,
        color_range=color_range,
        calibration=calibration,
        focal=focal,
        rectified=rectified,
        resized=resized,
        topic=topic,
        seconds=seconds,
        overwrite=overwrite,
        allow_unfamiliar=allow_unfamiliar,
        post_process=post_process,
        device=device,
        precision=precision.value,
    )
    say(str(result))
    if result.withheld:
        raise Exit(WITHHELD_STATUS)
