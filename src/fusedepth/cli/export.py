from pathlib import Path
from typing import Annotated

from typer import Option

from fusedepth.cli import options


def export(
    model: options.ModelName,
    out: Annotated[Path, Option(metavar="FILE.onnx", help="The file to write.")],
    size: Annotated[
        str | None, Option(metavar="WxH", help="The frames' size. The training camera's by default.")
    ] = None,
    calibration: options.Calibration = None,
    focal: options.Focal = None,
    rectified: options.Rectified = False,
    post_process: options.PostProcess = None,
) -> None:
    """Write one ONNX file: a camera's frame in, metres out."""
    wanted = options.size_of(size) if size else None
    from fusedepth.errors import UserError
    from fusedepth.exporting.export import export
    from fusedepth.media.images import check_size
    from fusedepth.model.camera_options import CameraOptions
    from fusedepth.model.loading import load
    from fusedepth.model.torch_model import TorchModel

    if out.suffix.lower() != ".onnx":
        raise UserError(f"{out}: --out must end in .onnx.")
    if (calibration or focal) and not wanted:
        raise UserError("For another camera, give its frames' size with --size.")
    loaded = load(model, device="cpu", precision="float32", post_process=post_process)
    if not isinstance(loaded, TorchModel):
        raise UserError(f"{model}: is exported already. Export from the run folder or the model file.")
    frame_size = wanted or loaded.info.cameras[0].view.lens.camera.size
    check_size(*frame_size, "--size")
    difference = export(
        loaded,
        out,
        frame_size,
        CameraOptions(calibration or (), focal, rectified).choice_for(frame_size, loaded.info.lenses),
    )
    print(f"Saved {out}, for {frame_size[0]}x{frame_size[1]} frames. Median difference from PyTorch: {difference:.4%}.")
