"""The training loop."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext
from dataclasses import dataclass

import torch

from fusedepth.dataset.batches import Loader, Sampler, draws_for_step
from fusedepth.dataset.dataset import Split
from fusedepth.errors import UserError
from fusedepth.model.file import write_tensors
from fusedepth.model.info import MODEL, ModelInfo
from fusedepth.training.learner import Learner
from fusedepth.training.monitor import Monitor
from fusedepth.training.run_folder import RunFolder, RunState
from fusedepth.training.schedule import phase_at
from fusedepth.training.team import Team
from fusedepth.training.validation import diagnose, is_best, predictions, validate

VALIDATIONS = 10
MIN_VALIDATION_GAP, MAX_VALIDATION_GAP = 20, 5000  # steps
CHECKPOINT_EVERY_S = 30.0
UNTIMED_STEPS = 3  # compiling happens in these, and must not use up the warm-up


@dataclass
class Run:
    folder: RunFolder
    state: RunState
    info: ModelInfo
    learner: Learner
    loader: Loader
    split: Split
    team: Team
    started_s: float
    """On the monotonic clock: when the command would have begun, had it never been interrupted."""

    def save_checkpoint(self) -> None:
        self.state.elapsed_s = time.monotonic() - self.started_s
        self.folder.save_checkpoint(self.learner.state(), self.state)


class Clock:
    """Progress from 0 to 1, by steps or by time."""

    def __init__(self, run: Run) -> None:
        self.steps, minutes = run.state.config.steps, run.state.config.minutes or 0
        self.first_progress, self.first_s = run.state.progress, time.monotonic()
        self.first_step = run.state.step
        self.end_s = run.started_s + 60 * minutes - min(6 + 0.3 * minutes, 15 * minutes)  # room to save and report

    def progress(self, step: int) -> float:
        if self.steps:
            return step / self.steps
        if step <= self.first_step + UNTIMED_STEPS:
            self.first_s = time.monotonic()
        share = (time.monotonic() - self.first_s) / max(self.end_s - self.first_s, 1e-9)
        return min(1.0, self.first_progress + (1 - self.first_progress) * share)


@contextmanager
def _deferred_interrupt() -> Iterator[threading.Event]:
    """Ctrl-C and SIGTERM only set a flag, so that the step finishes and is saved."""
    stop = threading.Event()
    kinds = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    previous = [signal.signal(kind, lambda *_: stop.set()) for kind in kinds]
    try:
        yield stop
    finally:
        for kind, handler in zip(kinds, previous):
            signal.signal(kind, handler)


def train_loop(run: Run) -> None:
    """Train until the schedule ends. The caller saves the last checkpoint, which marks the run as finished."""
    state, team, config = run.state, run.team, run.state.config
    assert config.batch_size is not None
    sampler = Sampler(run.split.training, config.seed)
    batches = run.loader.stream(sampler, state.step, config.batch_size, team.rank, team.size)
    monitor = None
    if team.leads:
        monitor = Monitor(run.folder.tensorboard, config.batch_size * team.size, state.step, state.progress)
    clock = Clock(run)
    losses: list[torch.Tensor] = []
    checkpoint_due_s = time.monotonic() + CHECKPOINT_EVERY_S

    def after_step() -> tuple[float, bool]:
        nonlocal checkpoint_due_s
        assert monitor is not None
        before, state.progress = state.progress, clock.progress(state.step)
        stopping = stop.is_set() and state.progress < 1
        monitor.stepped(state.step, state.progress)
        if _validation_is_due(state, before):
            _validate_and_save(run, monitor, torch.stack(losses))
            losses.clear()
        if state.progress < 1 and (stopping or time.monotonic() >= checkpoint_due_s):
            began_s = time.monotonic()
            run.save_checkpoint()
            checkpoint_due_s = time.monotonic() + max(CHECKPOINT_EVERY_S, 100 * (time.monotonic() - began_s))
        return state.progress, stopping

    with closing(batches), closing(monitor) if monitor else nullcontext(), _deferred_interrupt() as stop:
        while state.progress < 1:
            zooms = phase_at(config, state.progress).zoom
            draws = draws_for_step(config.augment, zooms, config.seed, state.step, config.batch_size, team.rank)
            batch = run.loader.to_device(next(batches), draws, config.augment.recolour_targets)
            loss = run.learner.step(batch, state.progress)
            state.step += 1
            if team.leads:
                losses.append(loss)
            state.progress, stopping = team.from_leader(after_step)
            if stopping:
                raise KeyboardInterrupt


def _validation_is_due(state: RunState, progress_before: float) -> bool:
    gap = state.step - (state.history[-1].step if state.history else 0)
    at_mark = int(state.progress * VALIDATIONS) > int(progress_before * VALIDATIONS)
    return state.progress >= 1 or gap >= (MIN_VALIDATION_GAP if at_mark else MAX_VALIDATION_GAP)


def _validate_and_save(run: Run, monitor: Monitor, losses: torch.Tensor) -> None:
    state, indices = run.state, run.split.validation
    state.history.append(validate(run.learner, run.loader, indices, state.step, losses))
    example = next(predictions(run.learner, run.loader, indices[:: max(1, len(indices) // 3)][:3]))
    monitor.validated(state.history[-1], state.progress, example)
    if problem := diagnose(state.history):
        kept = f"{run.folder.model} keeps step {state.saved_step}." if state.saved_step else "No model was saved."
        raise UserError(f"Stopped at step {state.step}, because training {problem} {kept}")
    if not run.split.is_held_out or is_best(state.history):
        write_tensors(MODEL, run.folder.model, run.learner.network.state_dict(), run.info)
        state.saved_step = state.step
