"""The processes that train together. One process alone is a team too."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist

from fusedepth.errors import UserError
from fusedepth.hardware import pick_device
from fusedepth.parallel import CORES

PATIENCE = timedelta(hours=12)  # one machine may still be filling its cache
GRACE_S = 20


@dataclass(frozen=True)
class Team:
    device: torch.device
    rank: int = 0
    size: int = 1

    @property
    def leads(self) -> bool:
        """Only the leader touches the run folder."""
        return self.rank == 0

    def from_leader[T](self, decide: Callable[[], T] | None) -> T:
        """Run `decide` on the leader alone, and give everyone its answer or its error."""
        message: list[Any] = [None]
        if self.leads and decide:
            try:
                message[0] = decide()
            except UserError as error:
                message[0] = error
        if self.size > 1:
            dist.broadcast_object_list(message, device=torch.device("cpu"))  # over Gloo: the GPU does not wait
        if isinstance(message[0], UserError):
            raise message[0]
        return message[0]

    def after_leader[T, R](self, make: Callable[[], T], recipe_of: Callable[[T], R], copy: Callable[[R], T]) -> T:
        """For what is too large to send: the leader makes it, and the others copy it from its recipe."""
        made: list[T] = []

        def lead() -> R:
            made.append(make())
            return recipe_of(made[0])

        recipe = self.from_leader(lead)
        return made[0] if made else copy(recipe)


def backend_for(device: torch.device) -> str:
    """Windows has no NCCL."""
    return "cpu:gloo,cuda:nccl" if device.type == "cuda" and dist.is_nccl_available() else "gloo"


def device_of_rank(name: str | None, local_rank: int) -> torch.device:
    """Without touching another process's card."""
    return pick_device(f"cuda:{local_rank}" if name in (None, "cuda") and torch.cuda.is_available() else name)


@contextmanager
def team_of(device_name: str | None, processes: int, follower: list[str]) -> Iterator[Team]:
    """The team that torchrun started; or else this process, leading `processes` - 1 that it starts.

    Those run Python with the arguments `follower`, and then their rank and meeting place, for `joined`.
    """
    with ExitStack() as stack:
        if "RANK" in os.environ and (size := int(os.environ.get("WORLD_SIZE", 1))) > 1:
            if processes > 1:
                raise UserError("--devices does not apply under torchrun, which starts the processes itself.")
            yield stack.enter_context(joined(device_name, int(os.environ["RANK"]), size, "env://"))
        elif processes > 1:
            device = pick_device(device_name)
            if device.type != "cpu" and (device.index is not None or processes > torch.cuda.device_count()):
                raise UserError(
                    f"--devices {processes} needs that many CUDA cards, and no single one named by --device."
                )
            place = Path(stack.enter_context(tempfile.TemporaryDirectory()), "meeting").as_uri()
            for rank in range(1, processes):
                stack.enter_context(_following([*follower, str(rank), place], processes))
            yield stack.enter_context(joined(device.type, 0, processes, place))
        else:
            device = pick_device(device_name)
            stack.enter_context(torch.cuda.device(device if device.type == "cuda" else -1))
            yield Team(device)


@contextmanager
def joined(device_name: str | None, rank: int, size: int, place: str) -> Iterator[Team]:
    device = device_of_rank(device_name, int(os.environ.get("LOCAL_RANK", rank)))
    with torch.cuda.device(device if device.type == "cuda" else -1):
        hook = sys.excepthook  # joining replaces it
        dist.init_process_group(backend_for(device), place, PATIENCE, size, rank)
        try:
            yield Team(device, rank, size)
        finally:
            dist.destroy_process_group()
            sys.excepthook = hook


@contextmanager
def _following(arguments: list[str], processes: int) -> Iterator[None]:
    environment = {"OMP_NUM_THREADS": str(max(1, CORES // processes)), **os.environ}
    with subprocess.Popen([sys.executable, *arguments], env=environment, stdout=subprocess.PIPE) as process:
        try:
            if process.stdout and not process.stdout.readline():  # or else the leader would wait for hours
                raise UserError("Another training process failed to start; its message is above.")
            yield
        finally:
            try:
                process.wait(GRACE_S)
            except subprocess.TimeoutExpired:
                process.kill()
