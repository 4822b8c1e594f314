"""`fusedepth.export`."""

from copy import copy
from dataclasses import dataclass
from numbers import Integral
from pathlib import Path

from fusedepth.api.options import PathLike, Paths, paths_of, public_call
from fusedepth.errors import UserError, require_extra
from fusedepth.geometry.camera import Size, size_text
from fusedepth.media.images import check_size
from fusedepth.model.camera_options import CameraOptions
from fusedepth.model.loading import load
from fusedepth.model.model import Model
from fusedepth.model.onnx_model import OnnxModel
from fusedepth.model.torch_model import TorchModel
from fusedepth.printed import Printed
from fusedepth.progress import Listener

MIN_SIDE = 16


@dataclass(frozen=True)
class ExportResult(Printed):
    out: Path
    size: Size
    """The width and height of the frames that the graph takes."""
    difference: float
    """On a test picture, 99% of the pixels are within this share of PyTorch's depth, before any quantising."""
    int8_difference: float | None = None
    """The share by which int8 moves the depth on average, on frames that it was not calibrated on."""

    def __str__(self) -> str:
        saved = f"Saved {self.out}, for {size_text(self.size)} frames."
        if self.int8_difference is not None:
            return (
                f"{saved} On frames kept out of calibrating, int8 moves depth by {self.int8_difference:.1%} on average."
            )
        return f"{saved} 99% of a test picture's pixels are within {self.difference:.4%} of PyTorch's depth."


def export(
    model: PathLike | Model,
    *,
    out: PathLike,
    size: Size | None = None,
    calibration: Paths | None = None,
    focal: float | None = None,
    rectified: bool = False,
    grey: bool = False,
    int8: Paths | None = None,
    post_process: bool | None = None,
    allow_unfamiliar: bool = False,
    progress: Listener | None = None,
) -> ExportResult:
    """Write one ONNX file: a camera's frame in, metres out. With `size`, the camera's frames are resized ones.

    `grey` takes frames of one channel. `int8` quantises, calibrating on those images, folders or videos.
    """
    with public_call(progress):
        path = Path(out)
        require_extra("export", "onnx", "onnxruntime", "onnxscript")
        from fusedepth.exporting.export import export_graph  # needs the extra

        _check_destination(path)
        if size is not None:
            size = _checked_size(size)
        elif calibration or focal:
            raise UserError("For another camera, give its frames' size with --size.")
        samples = paths_of(int8, "--int8")
        if int8 is not None and not samples:
            raise UserError("--int8 is empty. Give images or a video from the camera.")
        cameras = CameraOptions(paths_of(calibration, "--calibration"), focal, rectified)
        plain = copy(_in_float32(model, post_process))
        plain.allow_unfamiliar = bool(allow_unfamiliar or (isinstance(model, Model) and model.allow_unfamiliar))
        frame_size = size or plain.info.cameras[0].lens(rectified).camera.size
        choice = cameras.choice_for(frame_size, plain.info.lenses, may_be_resized=bool(size))
        return ExportResult(path, frame_size, *export_graph(plain, path, frame_size, choice, grey, samples))


def _check_destination(path: Path) -> None:
    if path.suffix.lower() != ".onnx":
        raise UserError(f"{path}: --out must end in .onnx.")
    if path.is_dir() or (path.exists() and path.stat().st_size):
        try:
            OnnxModel(path, device="cpu")
        except (UserError, OSError):
            raise UserError(
                f"{path}: exists, and is not as export wrote it. Move it, or choose another --out."
            ) from None


def _checked_size(size: Size) -> Size:
    is_pair = isinstance(size, tuple | list) and len(size) == 2
    if not is_pair or not all(isinstance(side, Integral) and side >= MIN_SIDE for side in size):
        raise UserError(f"--size takes a width and a height, whole numbers of at least {MIN_SIDE}.")
    check_size(*size, "--size")
    return int(size[0]), int(size[1])


def _in_float32(model: PathLike | Model, post_process: bool | None) -> TorchModel:
    """A loaded model's weights may have been rounded, packed or moved to a GPU, so its file is read again."""
    if isinstance(model, TorchModel) and model.origin:
        path, changed_ns = model.origin
        if not path.is_file() or path.stat().st_mtime_ns != changed_ns:
            raise UserError(f"{path}: has changed since this model was loaded from it. Give the model's path instead.")
        post_process = model.post_process if post_process is None else post_process
        model = path
    plain = (
        model
        if isinstance(model, Model)
        else load(model, device="cpu", precision="float32", post_process=post_process, openvino=False)
    )
    if not isinstance(plain, TorchModel):
        raise UserError("This model is exported already. Export from the run folder or the model file.")
    return plain
