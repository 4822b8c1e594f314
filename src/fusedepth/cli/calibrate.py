from pathlib import Path
from typing import Annotated

from typer import Option

from fusedepth.cli import options


def calibrate(
    data: options.Data,
    board: Annotated[str, Option(metavar="COLSxROWS", help="The checkerboard's inner corners, such as 9x6.")],
    square: Annotated[float, Option(metavar="M", help="A square's side, in metres.")],
    out: Annotated[Path, Option(metavar="FILE.toml", help="The rig file to write.")] = Path("rig.toml"),
    right: options.Right = None,
    layout: options.Layout = None,
    topics: options.Topics = None,
    topic: options.Topic = None,
    time_offset: options.TimeOffset = None,
    swap: options.Swap = False,
    one_camera: options.OneCamera = False,
    fisheye: Annotated[bool, Option("--fisheye", help="For lenses wider than about 120 degrees.")] = False,
) -> None:
    """Make a rig file from a rig's or one camera's footage of a checkerboard."""
    from fusedepth.api.calibrate import calibrate

    result = calibrate(
        data,
        board=options.size_of(board, "--board"),
        square=square,
        out=out,
        right=right,
        layout=options.layout_of(layout),
        topics=topics,
        time_offset=time_offset,
        swap=swap,
        topic=topic,
        one_camera=one_camera,
        fisheye=fisheye,
    )
    print(result)
