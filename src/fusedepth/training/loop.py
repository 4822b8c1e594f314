"""The training loop."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial

import torch

from fusedepth.errors import UserError
from fusedepth.model.file import write_model
from fusedepth.progress import say
from fusedepth.training.familiarity import first_summary
from fusedepth.training.monitor import Monitor
from fusedepth.training.run import Run
from fusedepth.training.schedule import end_of, phase_at
from fusedepth.training.state import RunState
from fusedepth.training.validation import bound_scale, diagnose, has_learnt, is_best, stretch_for, stretched, summarised

VALIDATIONS = 10
MIN_VALIDATION_GAP, MAX_VALIDATION_GAP = 20, 5000  # steps
CHECKPOINT_EVERY_S = 30.0
MIN_TIMED_STEPS = 50  # fewer teach no more than where the ground usually is
UNTIMED_STEPS = 3  # compiling happens in these, and must not use up the warm-up


class TooLittleTime(UserError):
    pass


class Clock:
    """Progress from 0 to 1, by steps or by time."""

    def __init__(self, run: Run) -> None:
        self.steps, self.end_s = run.state.plan.steps, end_of(run.state.plan, run.started_s)
        self.first_progress, self.first_s = run.state.progress, time.monotonic()
        self.first_step = run.state.step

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
    state, team, plan = run.state, run.team, run.state.plan
    supervisor = Supervisor(run) if team.leads else None
    with _deferred_interrupt() as stop, run.learner.in_lanes():
        while state.progress < 1:
            phase = phase_at(plan, state.progress)
            with closing(run.loader.batches(state.step, phase.zoom)) as batches:
                while state.progress < 1 and phase_at(plan, state.progress) == phase:
                    loss = run.learner.step(next(batches), state.progress)
                    state.step += 1
                    decision = partial(supervisor.after_step, loss, stop.is_set()) if supervisor else None
                    state.progress, stopping = team.from_leader(decision)
                    if stopping:
                        raise KeyboardInterrupt


class Supervisor:
    """The leader's work between steps: the clock, validation, and saving."""

    def __init__(self, run: Run) -> None:
        state = run.state
        self.familiarity = first_summary(run)
        self.run, self.clock = run, Clock(run)
        self.monitor = Monitor(
            run.folder.tensorboard, state.plan.batch_size * run.team.size, state.step, state.progress
        )
        self.losses: list[torch.Tensor] = []
        self.checkpoint_due_s = time.monotonic() + CHECKPOINT_EVERY_S

    def after_step(self, loss: torch.Tensor, is_interrupted: bool) -> tuple[float, bool]:
        """The run's progress, and whether it is to stop short."""
        state = self.run.state
        self.losses.append(loss)
        before, state.progress = state.progress, self.clock.progress(state.step)
        self.monitor.stepped(state.step, state.progress)
        if _validation_is_due(state, before):
            self._validate_and_save()
        if state.progress < 1 and (is_interrupted or time.monotonic() >= self.checkpoint_due_s):
            began_s = time.monotonic()
            self.run.save_checkpoint()
            self.checkpoint_due_s = time.monotonic() + max(CHECKPOINT_EVERY_S, 100 * (time.monotonic() - began_s))
        return state.progress, is_interrupted and state.progress < 1

    def _validate_and_save(self) -> None:
        run, state, folder = self.run, self.run.state, self.run.folder
        frames = run.validator.frames(run.learner)
        stretch = stretch_for(frames) if _may_stretch(run) else 1.0
        frames = [stretched(frame, stretch) for frame in frames]
        state.history.append(summarised(frames, state.step, torch.stack(self.losses)))
        self.losses.clear()
        self.monitor.validated(state.history[-1], state.progress, frames[:: max(1, len(frames) // 3)][:3])
        history = state.history[state.comparable_from :]
        if problem := diagnose(history):
            kept = f"{folder.model} keeps step {state.saved_step}." if state.saved_step else "No model was saved."
            raise UserError(f"Stopped at step {state.step}, because training {problem} {kept}")

        # Whoever counts steps gets what they asked for. Whoever gives a time cannot know what it buys.
        is_trained = not state.plan.minutes or (state.step >= MIN_TIMED_STEPS and has_learnt(frames))
        if is_trained and (not run.validator.is_held_out or not state.saved_step or is_best(history, len(frames))):
            if head := run.learner.network.uncertainty:
                head.scale.fill_(bound_scale(frames))
            write_model(folder.model, run.learner.network, run.info, self.familiarity, stretch)
            state.saved_step = state.step
            if stretch > 1 and state.progress >= 1:
                say(f"Depth is stretched by {stretch - 1:.1%}, since it came out too near on the held-out frames.")
        if state.progress >= 1 and not state.saved_step:
            folder.save_checkpoint({}, state)  # which lets the next run have the folder
            raise TooLittleTime(
                f"No model was saved: {state.plan.minutes:g} minutes left time for {state.step} step(s), which did not "
                "teach it the footage. Raise --minutes or leave it out. The footage stays cached."
            )


def _may_stretch(run: Run) -> bool:
    """Not by the user's own validation footage, which may be of another mounting."""
    loss = run.state.plan.loss
    return run.validator.is_held_out and not run.state.request.validation and loss.hints > 0 and loss.too_far > 1


def _validation_is_due(state: RunState, progress_before: float) -> bool:
    gap = state.step - (state.history[-1].step if state.history else 0)
    at_mark = int(state.progress * VALIDATIONS) > int(progress_before * VALIDATIONS)
    return state.progress >= 1 or gap >= (MIN_VALIDATION_GAP if at_mark else MAX_VALIDATION_GAP)
