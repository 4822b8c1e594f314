"""One of the processes that `--devices` adds. The leader does the talking, the saving and the stopping."""

import json
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path

from fusedepth.errors import UserError
from fusedepth.training.request import Request
from fusedepth.training.run_folder import RunFolder
from fusedepth.training.team import device_of_rank, joined
from fusedepth.training.train import train_in

if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    job, rank, place = json.loads(sys.argv[1]), int(sys.argv[2]), sys.argv[3]
    request, device = Request.model_validate(job["request"]), str(device_of_rank(job["device"], rank))
    print("ready", flush=True)
    with suppress(UserError, KeyboardInterrupt), joined(device, rank, job["size"], place) as team:
        train_in(team, request, RunFolder(Path(job["out"])), False, time.monotonic())
