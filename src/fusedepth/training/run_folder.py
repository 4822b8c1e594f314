"""The run folder. Every file in it is replaced atomically, so a kill at any moment leaves it usable."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import tomli_w
from filelock import FileLock, Timeout
from torch import Tensor

from fusedepth.errors import UserError
from fusedepth.files import write_bytes
from fusedepth.model.file import read_info, read_tensors, write_tensors
from fusedepth.model.info import MODEL_NAME, Kind
from fusedepth.training.board import EVENTS_PATTERN
from fusedepth.training.migrations import migrated_state
from fusedepth.training.request import Request
from fusedepth.training.state import RunState

CHECKPOINT = Kind("fusedepth_checkpoint", "checkpoint")
FIX = "Choose another --out, or pass --overwrite to replace it."


class Checkpoint(NamedTuple):
    tensors: dict[str, Tensor]
    state: RunState


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.model = path / MODEL_NAME
        self.checkpoint = path / "checkpoint.safetensors"
        self.config = path / "config.toml"
        self.report = path / "report.html"
        self.check_picture = path / "check.png"
        self.tensorboard = path / "tensorboard"
        self.teacher = path / "teacher"
        self._lock = FileLock(path / ".lock")

    def lock(self) -> None:
        """Comes before any look at the folder, which another run could otherwise outdate."""
        if self.path.exists() and not self.path.is_dir():
            raise UserError(f"{self.path}: is a file, but --out must be a folder.")
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            self._lock.acquire(blocking=False)
        except Timeout:
            raise UserError(f"{self.path}: another process is training into it.") from None

    @contextmanager
    def unlocking(self) -> Iterator[None]:
        try:
            yield
        finally:
            self._lock.release()

    def read_checkpoint(self) -> Checkpoint:
        tensors, metadata = read_tensors(CHECKPOINT, self.checkpoint)
        version = CHECKPOINT.version(metadata, self.checkpoint)
        model = read_info(self.model) if self.model.exists() else None
        try:
            values = migrated_state(json.loads(metadata[CHECKPOINT.key]), version, model)
            return Checkpoint(tensors, RunState.model_validate(values))
        except (ValueError, KeyError, TypeError):
            raise UserError(f"{self.checkpoint}: is damaged. {FIX}") from None

    def resumable(self, request: Request) -> Checkpoint | None:
        """The checkpoint to go on from, or None for a new run. Changes nothing."""
        if not self.checkpoint.exists():
            if taken := [path for path in (self.model, self.config, self.report) if path.exists()]:
                raise UserError(f"{self.path}: already holds {taken[0].name}. {FIX}")
            return None
        checkpoint = self.read_checkpoint()
        state = checkpoint.state
        if not checkpoint.tensors and not self.model.exists():
            return None  # it got nowhere, so there is nothing to lose
        if state.progress >= 1:
            raise UserError(f"{self.path}: holds a finished run. {FIX}")
        if changed := request.differences(state.request, state.plan):
            raise UserError(
                f"{self.path}: holds an unfinished run with other data or options ({', '.join(changed[:6])}). "
                f"To resume it, repeat its command. {FIX}"
            )
        return checkpoint if checkpoint.tensors else None

    def start(self, state: RunState) -> None:
        """The checkpoint comes first, without weights: it is what marks the other files as an unfinished run's."""
        self.save_checkpoint({}, state)
        for stale in (self.model, self.report, *self.tensorboard.glob(EVENTS_PATTERN)):
            stale.unlink(missing_ok=True)
        write_bytes(self.config, tomli_w.dumps(state.plan.model_dump(exclude_none=True)).encode(errors="replace"))

    def save_checkpoint(self, tensors: dict[str, Tensor], state: RunState) -> None:
        write_tensors(CHECKPOINT, self.checkpoint, tensors, state)
