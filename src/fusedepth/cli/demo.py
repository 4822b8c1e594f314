import time
from pathlib import Path
from typing import Annotated

from typer import Option

from fusedepth.cli import options


def demo(
    out: Annotated[Path, Option(metavar="DIR", help="Where to leave the scenes and the model.")] = Path(
        "fusedepth-demo"
    ),
    device: options.Device = None,
) -> None:
    """Render street scenes, train on them and score unseen ones. Needs no network or files."""
    started_s = time.monotonic()
    from fusedepth.demo.run import run_demo

    print(run_demo(out, device, started_s))
