"""The model file: one safetensors file with the weights, the config and the cameras."""

from dataclasses import dataclass
from pathlib import Path

import safetensors.torch
from pydantic import BaseModel, ValidationError
from safetensors import SafetensorError, safe_open
from torch import Tensor

from fusedepth.config import Config
from fusedepth.errors import UserError
from fusedepth.files import write_bytes
from fusedepth.inference.cameras import TrainedCamera
from fusedepth.network.depth_network import DepthNetwork

FORMAT_VERSION = 1
MODEL_NAME = "model.safetensors"


class ModelInfo(BaseModel):
    config: Config
    cameras: list[TrainedCamera]
    is_metric: bool
    sequences: list[str]
    """The names of the sequences that the model has seen, those before fine-tuning included."""


@dataclass(frozen=True)
class Kind:
    """A kind of file that we write: its metadata key, and what to call it."""

    key: str
    noun: str

    def metadata(self, content: BaseModel) -> dict[str, str]:
        return {"format_version": str(FORMAT_VERSION), self.key: content.model_dump_json()}

    def content(self, metadata: dict[str, str], path: Path) -> str:
        version = metadata.get("format_version", "")
        if version.isdecimal() and int(version) > FORMAT_VERSION:
            raise UserError(
                f"{path}: has format version {version}, and this fusedepth reads up to {FORMAT_VERSION}. "
                "Upgrade fusedepth."
            )
        if self.key not in metadata or not version.isdecimal():
            raise UserError(f"{path}: not a fusedepth {self.noun}.")
        return metadata[self.key]

    def write(self, path: Path, tensors: dict[str, Tensor], content: BaseModel) -> None:
        packed = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
        write_bytes(path, safetensors.torch.save(packed, self.metadata(content)))

    def read(self, path: Path) -> tuple[dict[str, Tensor], str]:
        try:
            with safe_open(path, "pt") as file:
                content = self.content(file.metadata() or {}, path)
                names = file.keys()
                return {name: file.get_tensor(name) for name in names}, content
        except (SafetensorError, OSError):
            raise UserError(f"{path}: truncated, or not a fusedepth {self.noun}. Copy it again.") from None


MODEL = Kind("fusedepth_model", "model")


def info_from(content: str, path: Path) -> ModelInfo:
    try:
        return ModelInfo.model_validate_json(content)
    except ValidationError:
        raise UserError(f"{path}: the model's description is damaged. Copy the file again.") from None


def read_model(path: Path) -> tuple[DepthNetwork, ModelInfo]:
    weights, content = MODEL.read(path)
    info = info_from(content, path)
    network = DepthNetwork(info.config.network)
    try:
        network.load_state_dict(weights)
    except RuntimeError:
        raise UserError(f"{path}: the weights do not fit the network that it describes.") from None
    return network, info
