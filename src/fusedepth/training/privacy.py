"""A report gets shared, and the folders above the footage are nobody else's business."""

import os
import re
from collections.abc import Callable
from pathlib import Path

from fusedepth.files import absolute
from fusedepth.recordings.recording import Recording, plain_text


def shortener(given: list[Path], recordings: list[Recording]) -> Callable[[str], str]:
    """Takes those folders out of a text. `given` is what the user named, but a manifest or a list can lead anywhere."""
    tops = list(given)
    folders = dict.fromkeys(path.parent for recording in recordings for path in recording.files)
    names = [Path(recording.name) for recording in recordings]
    telling = sorted((_telling_part(name, names) for name in names), key=lambda path: len(absolute(path).parts))
    for path in [*telling, *(folder / "_" for folder in folders)]:
        if not any(absolute(path).is_relative_to(absolute(top.parent if top.is_file() else top)) for top in tops):
            tops.append(path)
    # Each as it was typed, and without its "..".
    above = {plain_text(str(form.parent)).rstrip(os.sep) + os.sep for top in tops for form in (top, absolute(top))}
    pattern = re.compile(rf"(?<!\S)({'|'.join(map(re.escape, sorted(above, key=len, reverse=True)))})")
    return lambda text: pattern.sub("", plain_text(text))


def _telling_part(path: Path, others: list[Path]) -> Path:
    """The path itself, or the nearest folder above it whose name tells it from the others: monday, for monday/left."""
    own = absolute(path).parts
    rivals = {absolute(other).parts for other in others} - {own}
    while rivals := {parts[:-1] for parts in rivals if parts[-1:] == own[-1:]}:
        path, own = path.parent, own[:-1]
    return path
