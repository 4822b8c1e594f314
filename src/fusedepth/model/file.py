"""Model files and checkpoints: safetensors, with a description and a checksum in the metadata."""

import re
import zlib
from pathlib import Path

import safetensors.torch
import torch
from pydantic import BaseModel
from safetensors import SafetensorError, safe_open
from torch import Tensor

from fusedepth.errors import UserError
from fusedepth.files import write_bytes
from fusedepth.model.info import MODEL, Kind, ModelInfo, info_from
from fusedepth.network.depth_network import DepthNetwork
from fusedepth.network.familiarity import Familiarity


def _checksum(tensors: dict[str, Tensor], description: str) -> str:
    """CRC-32, which finds damage at a tenth of a hash's cost."""
    total = zlib.crc32(description.encode())
    for name in sorted(tensors):
        total = zlib.crc32(tensors[name].numpy().reshape(-1).data, total)
    return f"{total:08x}"


def _looks_whole(tensors: dict[str, Tensor]) -> bool:
    """For format 1, which has no checksum. Training leaves no weight infinite, and no long stretch of them at zero."""
    # The head's branches start at zero, and a checkpoint's moments may stay there.
    kernels = (
        one.flatten() for name, one in tensors.items() if one.ndim in (2, 4) and not re.search(r"exp_avg|head\.", name)
    )
    return (
        all(bool(one.isfinite().all()) for one in tensors.values())
        and all(one > 0 for name, one in tensors.items() if name.endswith("max_q"))
        and all(one.unfold(0, 4096, 2048).any(1).all() for one in kernels if len(one) >= 4096)
    )


def write_tensors(kind: Kind, path: Path, tensors: dict[str, Tensor], content: BaseModel) -> None:
    packed = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    metadata = kind.metadata(content)
    write_bytes(path, safetensors.torch.save(packed, metadata | {"checksum": _checksum(packed, metadata[kind.key])}))


def read_tensors(kind: Kind, path: Path) -> tuple[dict[str, Tensor], dict[str, str]]:
    """The tensors and the metadata."""
    try:
        with safe_open(path, "np") as file:  # PyTorch cannot map a file whose name is not Unicode
            metadata, names = file.metadata() or {}, file.keys()
            version = kind.version(metadata, path)
            tensors = {name: torch.from_numpy(file.get_tensor(name)) for name in names}
    except (SafetensorError, OSError):
        raise UserError(f"{path}: truncated, or not a fusedepth {kind.noun}. Copy it again.") from None
    if not (
        _looks_whole(tensors) if version == 1 else metadata.get("checksum") == _checksum(tensors, metadata[kind.key])
    ):
        raise UserError(f"{path}: is damaged: its content is not what was saved. Copy it again.")
    return tensors, metadata


def write_model(
    path: Path, network: DepthNetwork, info: ModelInfo, familiarity: Familiarity, stretch: float = 1.0
) -> None:
    """The saved model's depth is `stretch` times the network's."""
    weights = network.state_dict() | {"max_q": network.max_q / stretch}
    write_tensors(MODEL, path, weights | familiarity.state_dict(prefix="familiarity."), info)


def read_info(path: Path) -> ModelInfo:
    return info_from(read_tensors(MODEL, path)[1], path)


def read_model(path: Path) -> tuple[DepthNetwork, ModelInfo]:
    weights, metadata = read_tensors(MODEL, path)
    info = info_from(metadata, path)
    with torch.random.fork_rng([]):  # building draws first weights, and the caller's random numbers are its own
        network = DepthNetwork(info.network)
    if "familiarity.mean" in weights:
        network.familiarity = Familiarity(len(weights["familiarity.mean"]), network.encoder.telling_span)
    try:
        network.load_state_dict(weights)
    except RuntimeError:
        raise UserError(f"{path}: the weights do not fit the network that it describes.") from None
    return network, info
