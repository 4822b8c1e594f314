"""Opening a model, wherever it is and whichever kind it is."""

import os
import re
from pathlib import Path

from fusedepth.errors import UserError
from fusedepth.model.info import MODEL_NAME
from fusedepth.model.model import Model
from fusedepth.model.onnx_model import OnnxModel
from fusedepth.network.pretrained import download


def locate_model(name: str | os.PathLike[str]) -> Path:
    path = Path(name)
    if path.is_dir():
        if not (path / MODEL_NAME).is_file():
            raise UserError(f"{path}: holds no {MODEL_NAME}. If its training was cut short, run that again.")
        return path / MODEL_NAME
    if path.exists():
        return path
    # A mistyped run folder is not looked up: a stranger could own that name on the hub.
    is_hub_id = re.fullmatch(r"[\w-]+/[\w.-]+", str(name)) and path.suffix not in (".onnx", ".safetensors")
    if not is_hub_id or path.parent.exists():
        raise UserError(f"{path}: no such run folder or model file.")
    try:
        return download(str(name))
    except OSError:
        raise UserError(f"{name}: not a run folder, a model file or a reachable Hugging Face model.") from None


def load(
    model: str | os.PathLike[str],
    *,
    device: str | None = None,
    precision: str = "auto",
    post_process: bool | None = None,
) -> Model:
    """Open a run folder, a model file, an exported ONNX file or a Hugging Face id.

    `post_process` blends in the mirrored image's prediction, at twice the cost. None leaves it to the model.
    """
    if precision not in ("auto", "bfloat16", "float32"):
        raise UserError(f"precision must be 'auto', 'bfloat16' or 'float32', not {precision!r}.")
    path = locate_model(model)
    if path.suffix.lower() == ".onnx":
        return OnnxModel(path, post_process)

    # Imported here, so that an exported model starts without waiting for PyTorch.
    from fusedepth.hardware import pick_device
    from fusedepth.model.file import read_model
    from fusedepth.model.torch_model import TorchModel

    network, info = read_model(path)
    blends = info.post_process if post_process is None else post_process
    return TorchModel(network, info, pick_device(device), precision, blends)
