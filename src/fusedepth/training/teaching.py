"""A small network learns from a larger one: the user's, or one that the same command trains first."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from fusedepth.errors import UserError
from fusedepth.hardware import lanes
from fusedepth.hints.measured import MeasuredHints
from fusedepth.hints.source import HintSource
from fusedepth.hints.teacher import TeacherHints
from fusedepth.model.loading import load, locate_model
from fusedepth.progress import warn
from fusedepth.training.config import Config
from fusedepth.training.presets import PRESETS
from fusedepth.training.request import Request

TEACHER_TIME = 0.25  # of a timed run
MAX_TEACHER_STEPS = 4000


def teacher_request(request: Request) -> Request | None:
    """The run that must come before this one, if any."""
    config = request.config
    if not config.taught or config.teacher:
        return None
    changes = config.model_dump(include={"seed", "precision", "cache_gb", "holdout", "thin", "whole_picture"})
    if config.minutes:
        changes["minutes"] = TEACHER_TIME * config.minutes
    elif config.steps:
        changes["steps"] = min(config.steps, MAX_TEACHER_STEPS)
    elif config.epochs:
        changes["epochs"] = TEACHER_TIME * config.epochs
    return request.model_copy(update={"config": PRESETS["accurate"].changed(changes), "stated": tuple(changes)})


@contextmanager
def hint_source(config: Config, device: torch.device) -> Iterator[HintSource]:
    """To be called from as many threads as there are cores."""
    measured = MeasuredHints(config.loss.thin_weight)
    if not config.teacher:
        yield measured
        return
    path = locate_model(config.teacher)
    if path.suffix.lower() == ".onnx":
        raise UserError(f"{path}: an exported graph takes only its own camera. Give --teacher the model file.")
    teacher = load(path, device=str(device), precision=config.precision, openvino=False)  # one runtime, so hints repeat
    with path.open("rb") as file:
        key = hashlib.file_digest(file, "sha256").hexdigest()
    source = TeacherHints(teacher, key, measured)
    with lanes(device, torch.get_num_threads()):
        yield source
    if count := source.familiar.count(False):
        warn(f"{path}: {count} of {len(source.familiar)} views are unlike its footage, so only matching teaches those.")
