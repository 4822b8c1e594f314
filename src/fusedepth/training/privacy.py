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
    for path in [*(Path(recording.name) for recording in recordings), *(folder / "_" for folder in folders)]:
        if not any(absolute(path).is_relative_to(absolute(top.parent if top.is_file() else top)) for top in tops):
            tops.append(path)
    # Each as it was typed, and without its "..".
    above = {plain_text(str(form.parent)).rstrip(os.sep) + os.sep for top in tops for form in (top, absolute(top))}
    pattern = re.compile(rf"(?<!\S)({'|'.join(map(re.escape, sorted(above, key=len, reverse=True)))})")
    return lambda text: pattern.sub("", plain_text(text))
