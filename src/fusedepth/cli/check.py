import json
from pathlib import Path
from typing import Annotated

from typer import Option

from fusedepth.cli import options


def check(
    data: options.Data,
    right: options.Right = None,
    listed: options.List = None,
    calibration: options.Calibration = None,
    focal: options.Focal = None,
    baseline: options.Baseline = None,
    layout: options.Layout = None,
    topics: options.Topics = None,
    mask: options.Mask = None,
    time_offset: options.TimeOffset = None,
    swap: options.Swap = False,
    resized: options.Resized = False,
    picture: Annotated[Path, Option(help="Where to save the picture.")] = Path("fusedepth-check.png"),
    as_json: options.Json = False,
) -> None:
    """Show the rig as understood, and find faults before training does."""
    source = options.source_of(locals())
    from fusedepth.errors import UserError
    from fusedepth.inspection.footage import inspect_source, raise_faults
    from fusedepth.inspection.summary import check_picture, summary_json, summary_text
    from fusedepth.media.images import write_image
    from fusedepth.progress import say, say_some

    footage = inspect_source(source)
    inputs = {
        path.resolve() for one in footage for path in (*one.recording.files, *source.mask) if path.name == picture.name
    }
    if picture.suffix.lower() not in (".png", ".jpg") or picture.resolve() in inputs:
        raise UserError(f"{picture}: --picture must end in .png or .jpg, and not be one of the inputs.")
    (say if as_json else print)(summary_text(footage))
    say_some([message for one in footage for message in one.recording.unreadable + one.recording.skipped])
    write_image(picture, check_picture(footage))
    say(f"Saved {picture}. Compare a distance in it with a tape measure.")
    raise_faults(footage)
    if as_json:
        print(json.dumps(summary_json(footage)))
