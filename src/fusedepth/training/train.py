"""A whole run: check the footage, cache it, train, and report."""

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import torch

from fusedepth.errors import UserError
from fusedepth.files import absolute
from fusedepth.progress import reporting_to, say, warn
from fusedepth.training.familiarity import add_final_summary
from fusedepth.training.loop import TooLittleTime, train_loop
from fusedepth.training.request import Request
from fusedepth.training.run import Run, finished_run, new_run, resumed_run
from fusedepth.training.run_folder import RunFolder
from fusedepth.training.run_report import write_run_report
from fusedepth.training.state import RunState
from fusedepth.training.teaching import teacher_request
from fusedepth.training.team import Team, team_of


def train(
    request: Request,
    out: Path,
    *,
    overwrite: bool = False,
    device: str | None = None,
    devices: int = 1,
    started_s: float | None = None,
) -> RunState:
    """Train into `out`, or resume the run there. `started_s` is when the command began, by `time.monotonic`."""
    started_s = started_s or time.monotonic()
    job = json.dumps({"request": request.model_dump(), "out": out, "device": device, "size": devices}, default=str)
    with team_of(device, devices, ["-m", "fusedepth.training.follower", job]) as team:
        return train_in(team, request, RunFolder(out), overwrite, started_s)


def train_in(team: Team, request: Request, folder: RunFolder, overwrite: bool, started_s: float) -> RunState:
    with reporting_to(None if team.leads else lambda _: None), _torch_set_up(request.config.seed), folder.unlocking():
        team.from_leader(folder.lock)
        if checkpoint := team.from_leader(lambda: None if overwrite else folder.resumable(request)):
            run = resumed_run(checkpoint, folder, team, started_s)
        else:
            request, started_s = _with_teacher(team, request, folder, overwrite, started_s)
            run = new_run(request, folder, team, started_s)
        train_loop(run)
        return team.from_leader(lambda: _finished(run))


def _finished(run: Run) -> RunState:
    add_final_summary(run)
    run.state.verdict = write_run_report(run)
    run.save_checkpoint()
    say(f"Saved {run.folder.model} (step {run.state.saved_step}) and {run.folder.report}.")
    say(str(run.state.verdict))
    return run.state


def _with_teacher(
    team: Team, request: Request, folder: RunFolder, overwrite: bool, started_s: float
) -> tuple[Request, float]:
    """Trains the teacher that the request lacks. Gives the request with it, and a start that counts its time."""
    if not (first := teacher_request(request)):
        return request, started_s
    teacher = RunFolder(absolute(folder.teacher))
    say(f"Training a teacher first, into {folder.teacher}.")
    state = team.from_leader(lambda: None if overwrite else finished_run(first, teacher))
    try:
        state = state or train_in(team, first, teacher, overwrite, started_s)
    except TooLittleTime:
        warn("There was too little time for a teacher, so the model learns from matching alone.")
        return request, started_s
    config = request.config.changed({"teacher": str(teacher.path)})
    return request.model_copy(update={"config": config}), time.monotonic() - state.elapsed_s


@contextmanager
def _torch_set_up(seed: int) -> Iterator[None]:
    """PyTorch's global state is the caller's again afterwards. Nothing random happens on a GPU."""
    was_searching, torch.backends.cudnn.benchmark = torch.backends.cudnn.benchmark, True
    try:
        with torch.random.fork_rng([]):
            torch.default_generator.manual_seed(seed)
            yield
    except torch.OutOfMemoryError:
        raise UserError("Out of GPU memory. Lower --batch-size or --size, and pass --overwrite.") from None
    finally:
        torch.backends.cudnn.benchmark = was_searching
