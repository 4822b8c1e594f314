from pathlib import Path
from typing import Annotated

from typer import Option

from fusedepth.cli import options


def calibrate(
    data: options.Data,
    board: Annotated[str, Option(metavar="COLSxROWS", help="The checkerboard's inner corners, such as 9x6.")],
    square: Annotated[float, Option(metavar="M", max=1, callback=options.positive, help="A square's side, in metres.")],
    out: Annotated[Path, Option(metavar="FILE.toml", help="The rig file to write.")] = Path("rig.toml"),
    right: options.Right = None,
    layout: options.Layout = None,
    topics: options.Topics = None,
    time_offset: options.TimeOffset = None,
    swap: options.Swap = False,
    fisheye: Annotated[bool, Option("--fisheye", help="For lenses wider than about 120 degrees.")] = False,
) -> None:
    """Make a rig file from footage of a checkerboard."""
    source, corners = options.source_of(locals()), options.size_of(board, "--board")
    from fusedepth.errors import UserError
    from fusedepth.files import write_bytes
    from fusedepth.inspection.checkerboard import calibrate_rig

    if out.exists():
        raise UserError(f"{out}: exists already. Choose another --out.")
    text, summary = calibrate_rig(source, corners, square, fisheye)
    write_bytes(out, text.encode())
    print(f"{summary} Saved {out}.")
