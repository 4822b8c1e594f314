"""The run folder. Every file in it is replaced atomically, so a kill at any moment leaves it usable."""

from pathlib import Path

import tomli_w
from filelock import FileLock, Timeout
from pydantic import BaseModel, ValidationError
from torch import Tensor

from fusedepth.errors import UserError
from fusedepth.files import write_bytes
from fusedepth.model.file import read_tensors, write_tensors
from fusedepth.model.info import MODEL_NAME, Kind
from fusedepth.recordings.source import Source
from fusedepth.training.config import Config
from fusedepth.training.validation import Validation

CHECKPOINT = Kind("fusedepth_checkpoint", "checkpoint")


class Request(BaseModel):
    """What the user asked for. Only the same request, or one with the run's own config.toml, resumes a run."""

    source: Source
    config: Config


class RunState(BaseModel, ser_json_inf_nan="constants"):
    request: Request
    config: Config
    """With everything that the request left open filled in."""
    earlier_sequences: list[str] = []
    """What the model had seen before fine-tuning."""
    step: int = 0
    progress: float = 0.0
    elapsed_s: float = 0.0
    history: list[Validation] = []
    saved_step: int = 0
    """The step whose weights the model file holds."""


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.model = path / MODEL_NAME
        self.checkpoint = path / "checkpoint.safetensors"
        self.config = path / "config.toml"
        self.report = path / "report.html"
        self.check_picture = path / "check.png"
        self.tensorboard = path / "tensorboard"
        self._lock = FileLock(path / ".lock")

    def resumable(self, request: Request, overwrite: bool) -> tuple[dict[str, Tensor], RunState] | None:
        """The checkpoint to go on from, or None for a new run. Changes nothing."""
        fix = "Choose another --out, or pass --overwrite to replace it."
        if self.path.exists() and not self.path.is_dir():
            raise UserError(f"{self.path}: is a file, but --out must be a folder.")
        if overwrite:
            return None
        if not self.checkpoint.exists():
            if taken := [path for path in (self.model, self.config, self.report) if path.exists()]:
                raise UserError(f"{self.path}: already holds {taken[0].name}. {fix}")
            return None
        tensors, metadata = read_tensors(CHECKPOINT, self.checkpoint)
        try:
            state = RunState.model_validate_json(metadata[CHECKPOINT.key])
        except ValidationError:
            raise UserError(f"{self.checkpoint}: is damaged. {fix}") from None
        if state.progress >= 1:
            raise UserError(f"{self.path}: holds a finished run. {fix}")
        if request.source != state.request.source or request.config not in (state.request.config, state.config):
            raise UserError(
                f"{self.path}: holds an unfinished run with other data or options. To resume it, repeat its command; "
                f"after an upgrade, add --config {self.config}. {fix}"
            )
        return tensors, state

    def lock(self) -> None:
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            self._lock.acquire(blocking=False)
        except Timeout:
            raise UserError(f"{self.path}: another process is training into it.") from None

    def unlock(self) -> None:
        self._lock.release()

    def start(self, state: RunState) -> None:
        """The checkpoint comes first, without weights: it is what marks the other files as an unfinished run's."""
        self.save_checkpoint({}, state)
        for stale in (self.model, self.report):
            stale.unlink(missing_ok=True)
        for events in self.tensorboard.glob("events.out.tfevents.*"):
            events.unlink()
        write_bytes(self.config, tomli_w.dumps(state.config.model_dump(exclude_none=True)).encode())

    def save_checkpoint(self, tensors: dict[str, Tensor], state: RunState) -> None:
        write_tensors(CHECKPOINT, self.checkpoint, tensors, state)
