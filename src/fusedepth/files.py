"""Small text files in, whole files out."""

import os
import re
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import accumulate
from pathlib import Path
from typing import Any

from natsort import natsorted, ns
from platformdirs import user_cache_path

from fusedepth.errors import UserError

MAX_SETTINGS_BYTES = 1 << 20
MAX_NESTING = 64
_OPENS_OR_CLOSES = re.compile(r"([\[{]|<\w[^<>]*(?<!/)>)|[\]}]|</")
# Nesting without brackets: YAML's dashes, keys and indents, and TOML's dotted keys.
_LONG_CHAIN = re.compile(rf"""(- ++|: *+\w++|\. *+[\w"'-]++ *+){{{MAX_NESTING}}}|\n {{{8 * MAX_NESTING}}} *+\S""")


def cache_folder() -> Path:
    return Path(os.environ.get("FUSEDEPTH_CACHE") or user_cache_path("fusedepth"))


def absolute(path: Path) -> Path:
    """Without following links, which could lead away from the user's layout."""
    return Path(os.path.abspath(path))  # noqa: PTH100


def check_length(path: Path, max_bytes: int = MAX_SETTINGS_BYTES) -> None:
    if path.stat().st_size > max_bytes:
        raise UserError(f"{path}: larger than the limit of {max_bytes >> 20} MiB for this kind of file.")


def read_text(path: Path, max_bytes: int = MAX_SETTINGS_BYTES) -> str:
    if not path.is_file():
        raise UserError(f"{path}: no such file.")
    check_length(path, max_bytes)
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise UserError(f"{path}: not UTF-8 text. Save it as UTF-8.") from None


def check_nesting(text: str, path: Path) -> None:
    """The parsers of TOML, YAML, JSON and XML all recurse, and OpenCV's would take the process down."""
    depths = accumulate(1 if mark[1] else -1 for mark in _OPENS_OR_CLOSES.finditer(text))
    if max(depths, default=0) > MAX_NESTING or _LONG_CHAIN.search(text):
        raise UserError(f"{path}: nested deeper than the limit of {MAX_NESTING} levels.")


def read_toml(path: Path) -> dict[str, Any]:
    check_nesting(text := read_text(path), path)
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path}: not valid TOML: {error}.") from None


def children(folder: Path) -> list[Path]:
    """A folder's visible entries, with `image2` before `image10`."""
    names = (entry.name for entry in folder.iterdir()) if folder.is_dir() else ()
    return [folder / name for name in natsorted(names, alg=ns.IGNORECASE) if not name.startswith(".")]


def files_under(path: Path, above: frozenset[Path] = frozenset()) -> Iterator[Path]:
    """The visible files of a folder and its subfolders, in order. Anything else stands for itself."""
    if not path.is_dir():
        yield path
    elif path.resolve() not in above:  # links can form loops
        for child in children(path):
            yield from files_under(child, above | {path.resolve()})


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` only once it is completely written."""
    scratch = path.with_name(f".partial.{path.name}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield scratch
        scratch.replace(path)
    except OSError as error:
        raise UserError(f"{path}: could not be written: {error.strerror or error}.") from None
    finally:
        if path.parent.is_dir():
            scratch.unlink(missing_ok=True)


def write_bytes(path: Path, content: bytes) -> None:
    """Write atomically and flush to the disk, so that a power cut leaves the old file or the new one."""
    with atomic(path) as scratch, scratch.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
