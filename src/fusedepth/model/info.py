"""What a model file, a checkpoint or an exported graph says about itself. Needs no PyTorch."""

from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel, ValidationError

from fusedepth.errors import UserError
from fusedepth.model.routes import TrainedCamera
from fusedepth.training.config import Config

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


MODEL = Kind("fusedepth_model", "model")


def info_from(content: str, path: Path) -> ModelInfo:
    try:
        return ModelInfo.model_validate_json(content)
    except ValidationError:
        raise UserError(f"{path}: the model's description is damaged. Copy the file again.") from None
