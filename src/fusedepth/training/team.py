"""The processes that train together. One process alone is a team too."""

import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, TypeVar

import torch
import torch.distributed as dist

from fusedepth.errors import UserError
from fusedepth.hardware import pick_device
from fusedepth.parallel import CORES

T = TypeVar("T")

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

    def from_leader(self, decide: Callable[[], T]) -> T:
        """Run `decide` on the leader alone, and give everyone its answer or its error."""
        if self.size == 1:
            return decide()
        message: list[Any] = [None]
        if self.leads:
            try:
                message[0] = decide()
            except UserError as error:
                message[0] = error
        dist.broadcast_object_list(message, device=torch.device("cpu"))  # over Gloo: the GPU does not wait
        if isinstance(message[0], UserError):
            raise message[0]
        return message[0]


def is_launched() -> bool:
    return "RANK" in os.environ and int(os.environ.get("WORLD_SIZE", 1)) > 1


@contextmanager
def join_team(device_name: str | None) -> Iterator[Team]:
    device = pick_device(device_name)
    if not is_launched():
        if device.type == "cuda" and device.index is not None:
            torch.cuda.set_device(device)
        yield Team(device)
        return
    if device.type == "cuda":
        device = pick_device(f"cuda:{os.environ['LOCAL_RANK']}")
        torch.cuda.set_device(device)
    backend = "cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo"
    dist.init_process_group(backend, timeout=timedelta(hours=12))  # one machine may still be filling its cache
    try:
        yield Team(device, dist.get_rank(), dist.get_world_size())
    finally:
        dist.destroy_process_group()


def launch(processes: int, arguments: list[str]) -> int:
    """Run this command once for each device, as torchrun would, but without its traceback for a user's mistake."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        shared = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(probe.getsockname()[1]), "WORLD_SIZE": str(processes)}
    environment = {"OMP_NUM_THREADS": str(max(1, CORES // processes)), **os.environ, **shared}
    command = [sys.executable, "-m", "fusedepth", *arguments]
    ranks = [
        subprocess.Popen(command, env=environment | {"RANK": str(rank), "LOCAL_RANK": str(rank)})
        for rank in range(processes)
    ]
    for kind in (signal.SIGINT, signal.SIGTERM):
        signal.signal(kind, lambda *_: ranks[0].terminate())  # the leader saves, and stops the others
    while None in (codes := [rank.poll() for rank in ranks]) and not any(codes):
        time.sleep(0.2)
    for rank in ranks:  # the survivors of a failure would wait for hours
        try:
            rank.wait(GRACE_S)
        except subprocess.TimeoutExpired:
            rank.kill()
    return abs(next(filter(None, codes), 0))
