"""Which files `predict` reads, and where each one's outputs go."""

import glob
import json
import os
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from natsort import natsorted

from fusedepth.errors import UserError
from fusedepth.files import absolute, children, write_bytes
from fusedepth.media.images import is_image
from fusedepth.media.video import is_video

UNREADABLE_SUFFIXES = {f".{name}" for name in "h264 h265 heic heif hevc svo svo2".split()}
LEDGER = ".fusedepth-outputs"  # lists what predict wrote in a folder: safe to replace, and never an input


@dataclass(frozen=True)
class Job:
    source: Path
    base: Path
    """The outputs' path, less their endings."""


def _ledger(folder: Path) -> set[Path]:
    try:
        return {folder / name for name in json.loads((folder / LEDGER).read_bytes())}
    except (OSError, ValueError):
        return set()


def find_jobs(inputs: list[str], out: Path) -> tuple[list[Job], list[str]]:
    """The jobs, laid out under `out` as the inputs are, and a message for each input that gave none."""
    ledger = cache(_ledger)
    problems: list[str] = []

    def is_output(path: Path) -> bool:
        return any(path in ledger(folder) or path.parent in ledger(folder) for folder in path.parents)

    def media(paths: Iterable[Path], above: frozenset[Path] = frozenset()) -> Iterator[Path]:
        for path in paths:
            if is_image(path) or is_video(path):
                yield from () if is_output(path) else (path,)
            elif path.suffix.lower() in UNREADABLE_SUFFIXES:
                problems.append(f"{path}: this kind of file cannot be read. Convert it to JPEG, PNG or MP4.")
            elif path.is_dir() and path.resolve() not in above:  # links can form loops
                yield from media(children(path), above | {path.resolve()})

    sources, roots = [], []
    for name in inputs:
        path = absolute(Path(name))
        matches = (
            [path] if path.exists() else [absolute(Path(one)) for one in natsorted(glob.glob(name, recursive=True))]
        )
        reported = len(problems)
        found = list(media(matches))
        if not found and len(problems) > reported:
            continue
        found = found or ([path] if path.is_file() and not is_output(path) else [])
        if not found and not (path.is_file() and len(inputs) > 1):
            problems.append(f"{name}: {'holds no new images or videos' if matches else 'no such file or folder'}.")
        sources += found
        roots += [match if match.is_dir() else match.parent for match in matches] if found else []
    if not sources:
        return [], problems

    root = os.path.commonpath(roots)
    named = {source: out / source.relative_to(root) for source in sources}
    # Case is folded for the file systems that do so. a.jpg and a.png keep their suffixes: a.jpg.npy, a.png.npy.
    stems = Counter(str(name).lower() for path in named.values() for name in {path, path.with_suffix("")})
    return [
        Job(source, path if stems[str(path.with_suffix("")).lower()] > 1 else path.with_suffix(""))
        for source, path in named.items()
    ], problems


def claim_outputs(out: Path, paths: list[Path]) -> None:
    """Refuse to replace anything that an earlier `predict` did not write."""
    out, paths = absolute(out), [absolute(path) for path in paths]
    ours = set().union(*map(_ledger, {folder for path in paths for folder in path.parents}))
    if foreign := [path for path in paths if path not in ours and path.exists()]:
        raise UserError(f"{foreign[0]}: exists, and predict did not write it. Choose another --out.")
    names = sorted(path.relative_to(out).as_posix() for path in _ledger(out) | set(paths))
    write_bytes(out / LEDGER, json.dumps(names).encode())
