"""When each of a folder's frames was taken."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from fusedepth.errors import UserError
from fusedepth.files import absolute, read_text
from fusedepth.media.images import is_image
from fusedepth.recordings.pairing import timestamps_in_names

MAX_LOG_BYTES = 256 << 20
EPOCH_S = 1e8  # a clock that reads more counts from 1970


def epoch_seconds(stamps: np.ndarray) -> np.ndarray:
    """Times since 1970 show their unit by their size: seconds, or milli-, micro- or nanoseconds."""
    return stamps / 1000 ** max(0, np.floor(np.log10(max(np.median(stamps), 1) / EPOCH_S) / 3))


def seconds_of_date(text: str) -> float:
    """Since 1970, from an ISO 8601 date. One with no zone is taken as UTC."""
    moment = datetime.fromisoformat(text.strip())
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def frame_numbers(files: Sequence[Path]) -> np.ndarray:
    """From 0, and past the frames that the names show to be missing."""
    numbers = _numbers(files)
    if numbers is None or len(files) < 2:
        return np.arange(len(files), dtype=float)
    return (numbers - numbers[0]) / np.quantile(np.diff(numbers), 0.5, method="lower")


def stated_times_s(files: Sequence[Path]) -> np.ndarray | None:
    """From a list of times beside the frames, or from their names. None if neither tells."""
    folder = absolute(files[0]).parent
    for place in (folder, folder.parent):
        for name in ("times.txt", "timestamps.txt", f"{folder.name}.txt", f"{folder.name}.csv"):
            if (place / name).is_file() and (times_s := _listed_times_s(place / name, files)) is not None:
                return times_s
    stamps = timestamps_in_names(files)
    return None if stamps is None or len(set(stamps)) < len(files) else epoch_seconds(stamps)


def _numbers(files: Sequence[Path]) -> np.ndarray | None:
    found = [re.findall(r"\d+", file.stem) for file in files]
    numbers = np.array([float(one[-1]) for one in found if one])
    return numbers if len(numbers) == len(files) and (np.diff(numbers) > 0).all() else None


def _listed_times_s(path: Path, files: Sequence[Path]) -> np.ndarray | None:
    """A line holds a time alone (KITTI), a time and a file (TUM, EuRoC), or a frame's name and a time (DSO)."""
    stems = {file.stem for file in files}
    by_stem, in_order = {}, []
    for line in read_text(path, MAX_LOG_BYTES).splitlines():
        cells = re.findall(r"\d{4}-\d\d-\d\d[ T][^\s,;]+|[^\s,;\"]+", line.partition("#")[0])[:2]
        if len(cells) == 2 and is_image(named := Path(cells[1].replace("\\", "/"))):
            by_stem[named.stem] = _seconds(cells[0])
        elif not path.stem.startswith("time"):
            continue  # it may be some other log
        elif len(cells) == 2 and cells[0] in stems and _seconds(cells[1]) is not None:
            by_stem[cells[0]] = _seconds(cells[1])
        elif len(cells) == 1 and (time := _seconds(cells[0])) is not None:
            in_order.append(time)

    numbers = _numbers(files)
    if stems <= by_stem.keys():
        times = np.array([by_stem[file.stem] for file in files], dtype=float)
    elif len(in_order) == len(files):
        times = np.array(in_order)
    elif numbers is not None and numbers[-1] < len(in_order):  # some frames were left out
        times = np.array(in_order)[numbers.astype(int)]
    else:
        return None
    if not np.isfinite(times).all() or len(set(times)) < len(times):
        raise UserError(f"{path}: does not give each frame a time of its own. Correct it, or pass --fps.")
    return epoch_seconds(times)


def _seconds(text: str) -> float | None:
    try:
        return seconds_of_date(text) if ":" in text else float(text)
    except ValueError:
        return None
