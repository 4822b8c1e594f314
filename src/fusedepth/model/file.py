"""Model files and checkpoints: safetensors, with a description in the metadata."""

from pathlib import Path

import safetensors.torch
from pydantic import BaseModel
from safetensors import SafetensorError, safe_open
from torch import Tensor

from fusedepth.errors import UserError
from fusedepth.files import write_bytes
from fusedepth.model.info import MODEL, Kind, ModelInfo, info_from
from fusedepth.network.depth_network import DepthNetwork


def write_tensors(kind: Kind, path: Path, tensors: dict[str, Tensor], content: BaseModel) -> None:
    packed = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    write_bytes(path, safetensors.torch.save(packed, kind.metadata(content)))


def read_tensors(kind: Kind, path: Path) -> tuple[dict[str, Tensor], str]:
    try:
        with safe_open(path, "pt") as file:
            content = kind.content(file.metadata() or {}, path)
            names = file.keys()
            return {name: file.get_tensor(name) for name in names}, content
    except (SafetensorError, OSError):
        raise UserError(f"{path}: truncated, or not a fusedepth {kind.noun}. Copy it again.") from None


def read_model(path: Path) -> tuple[DepthNetwork, ModelInfo]:
    weights, content = read_tensors(MODEL, path)
    info = info_from(content, path)
    network = DepthNetwork(info.config.network)
    try:
        network.load_state_dict(weights)
    except RuntimeError:
        raise UserError(f"{path}: the weights do not fit the network that it describes.") from None
    return network, info
