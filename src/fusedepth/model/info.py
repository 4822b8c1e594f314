"""What a model file or an exported graph says about itself. Needs no PyTorch."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from fusedepth.errors import UserError
from fusedepth.geometry.view import Lens
from fusedepth.model.migrations import migrated_model
from fusedepth.model.routes import TrainedCamera
from fusedepth.network.config import NetworkConfig

FORMAT_VERSION = 2
MODEL_NAME = "model.safetensors"


class ModelInfo(BaseModel, frozen=True):
    network: NetworkConfig
    cameras: list[TrainedCamera]
    is_metric: bool
    sequences: list[str]
    """The names of the sequences that the model has seen, those before fine-tuning included."""
    post_process: bool
    """Whether it blends in its prediction for the mirrored image by default."""
    max_zoom: float
    """How far training enlarged its pictures, and so how far a longer lens's may be enlarged."""
    has_uncertainty: bool = False
    """Whether the network's uncertainty has been calibrated on held-out footage."""
    training: dict[str, Any]
    """The run's settings, for people to read. Nothing depends on them."""

    @property
    def lenses(self) -> tuple[Lens, ...]:
        return tuple(camera.view.lens for camera in self.cameras)


@dataclass(frozen=True)
class Kind:
    """A kind of file that we write: its metadata key, and what to call it."""

    key: str
    noun: str

    def metadata(self, content: BaseModel) -> dict[str, str]:
        # Pydantic's own JSON refuses paths that are not Unicode.
        return {"format_version": str(FORMAT_VERSION), self.key: json.dumps(content.model_dump(), default=str)}

    def version(self, metadata: dict[str, str], path: Path) -> int:
        version = metadata.get("format_version", "")
        if version.isdecimal() and int(version) > FORMAT_VERSION:
            raise UserError(
                f"{path}: has format version {version}, and this fusedepth reads up to {FORMAT_VERSION}. "
                "Upgrade fusedepth."
            )
        if self.key not in metadata or not version.isdecimal():
            raise UserError(f"{path}: not a fusedepth {self.noun}.")
        return int(version)


MODEL = Kind("fusedepth_model", "model")


def info_from(metadata: dict[str, str], path: Path) -> ModelInfo:
    version = MODEL.version(metadata, path)
    try:
        return ModelInfo.model_validate(migrated_model(json.loads(metadata[MODEL.key]), version))
    except (ValueError, KeyError, TypeError):
        raise UserError(f"{path}: the model's description is damaged. Copy the file again.") from None
