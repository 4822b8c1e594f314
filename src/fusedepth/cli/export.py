from pathlib import Path
from typing import Annotated

from typer import Option

from fusedepth.cli import options


def export(
    model: options.ModelName,
    out: Annotated[Path, Option(metavar="FILE.onnx", help="The file to write.")],
    size: Annotated[
        str | None, Option(metavar="WxH", help="The size of the camera's resized frames. Its own by default.")
    ] = None,
    calibration: options.Calibration = None,
    focal: options.Focal = None,
    rectified: options.Rectified = False,
    grey: Annotated[bool, Option("--grey", help="Take frames of one channel.")] = False,
    int8: Annotated[
        list[Path] | None, Option(metavar="FRAMES", help="Quantise, calibrating on this folder, video, bag or image.")
    ] = None,
    post_process: options.PostProcess = None,
    allow_unfamiliar: options.AllowUnfamiliar = False,
) -> None:
    """Write one ONNX file: a camera's frame in, metres out."""
    wanted = options.size_of(size) if size is not None else None
    from fusedepth.api.export import export

    print(
        export(
            model,
            out=out,
            size=wanted,
            calibration=calibration,
            focal=focal,
            rectified=rectified,
            grey=grey,
            int8=int8 or None,
            post_process=post_process,
            allow_unfamiliar=allow_unfamiliar,
        )
    )
