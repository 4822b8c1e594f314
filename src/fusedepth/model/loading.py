"""Opening a model, wherever it is and whichever kind it is."""

import os
import re
from pathlib import Path

from fusedepth.errors import UserError, in_python_words
from fusedepth.model.info import MODEL_NAME
from fusedepth.model.model import Model
from fusedepth.model.onnx_model import OnnxModel
from fusedepth.network.pretrained import download
from fusedepth.progress import Listener, reporting_to

HUB = "hf://"
HUB_NAME = re.compile(r"[\w.-]+/[\w.-]+")


def locate_model(name: str | os.PathLike[str]) -> Path:
    if not isinstance(name, str | os.PathLike):
        raise UserError(f"A model is named by a path or by {HUB}owner/name, not by a {type(name).__name__}.")
    # Only a name that says so is looked up: a stranger could own a mistyped folder's name on the hub.
    if isinstance(name, str) and name.startswith(HUB):
        try:
            return download(name.removeprefix(HUB).rstrip("/"))
        except OSError:
            raise UserError(f"{name}: not a reachable Hugging Face repository that holds a {MODEL_NAME}.") from None
    path = Path(name)
    if path.is_dir():
        if not (path / MODEL_NAME).is_file():
            raise UserError(f"{path}: holds no {MODEL_NAME}. If its training was cut short, run that again.")
        return path / MODEL_NAME
    if not path.is_file():
        hint = f" A model on Hugging Face is named {HUB}owner/name." * bool(HUB_NAME.fullmatch(str(name)))
        raise UserError(f"{path}: no such run folder or model file.{hint}")
    return path


def load(
    model: str | os.PathLike[str],
    *,
    device: str | None = None,
    precision: str = "auto",
    post_process: bool | None = None,
    allow_unfamiliar: bool = False,
    openvino: bool | None = None,
    progress: Listener | None = None,
) -> Model:
    """Open a run folder, a model file, an exported ONNX file or `hf://owner/name`.

    `post_process` blends in the mirrored image's prediction, at twice the cost. None leaves it to the model.
    `allow_unfamiliar` gives depth even for frames unlike the training footage, which otherwise get NaN.
    `openvino` runs it in OpenVINO from the first frame, or never. None does so on a CPU, once that pays.
    """
    with in_python_words(), reporting_to(progress):
        if precision not in ("auto", "bfloat16", "float32"):
            raise UserError(f"--precision must be 'auto', 'bfloat16' or 'float32', not {precision!r}.")
        path, device = locate_model(model), device and str(device)
        if path.suffix.lower() == ".onnx":
            if precision == "bfloat16":
                raise UserError(f"{path}: an ONNX file takes --precision auto or float32. Or give the run folder.")
            return OnnxModel(path, post_process, device, allow_unfamiliar, precision, openvino)

        # Imported here, so that an exported model starts without waiting for PyTorch.
        from fusedepth.hardware import pick_device
        from fusedepth.model.file import read_model
        from fusedepth.model.torch_model import TorchModel

        origin = path.absolute(), path.stat().st_mtime_ns
        network, info = read_model(path)
        blends = info.post_process if post_process is None else post_process
        loaded = TorchModel(network, info, pick_device(device), precision, blends, openvino)
        loaded.origin, loaded.allow_unfamiliar = origin, allow_unfamiliar
        return loaded
