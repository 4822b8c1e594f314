"""The record of what `predict` wrote in a folder, and from which source. Nothing else is ever replaced.

It is a journal of JSON lines, each added before its file is put in place, so a kill at any moment leaves it true.
A file counts as ours only while its content is the recorded one.
"""

import json
import os
import shutil
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from fusedepth.errors import UserError
from fusedepth.files import absolute

LEDGER = ".fusedepth-outputs"
UNKNOWN = "a source that release 0.1.0 did not record"


@dataclass(frozen=True)
class Claim:
    """The files that are in the way of one source's results."""

    source: Path
    targets: list[Path]
    """In the formats asked for."""
    siblings: list[Path]
    """Of the same name, in other formats. Another source's may not stay beside the new results."""


def _fingerprint(path: Path) -> str:
    total = 0
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            total = zlib.crc32(block, total)
        return f"{file.tell()}:{total:08x}"


def _read(folder: Path) -> dict[Path, dict[str, str]]:
    """For each file, the source of each content that it was given. Release 0.1.0 kept one list, of names alone."""
    files: dict[Path, dict[str, str]] = {}
    with suppress(OSError):
        for line in (folder / LEDGER).read_bytes().splitlines():
            with suppress(ValueError, TypeError, KeyError):  # a kill can tear a line
                entry = json.loads(line)
                if isinstance(entry, list):
                    files = {folder / name: {} for name in entry} | files
                else:
                    files.setdefault(folder / entry["file"], {})[entry["content"]] = entry["source"]
    return files


class Ledger:
    def __init__(self, out: Path, overwrite: bool = False) -> None:
        self.out, self.overwrite = absolute(out), overwrite
        self._read = cache(_read)

    def source_of(self, path: Path) -> str | None:
        """What an absolute path's file was made from. None if it is not ours."""
        ledgers = [self._read(folder) for folder in path.parents]
        contents = {key: source for files in ledgers[::-1] for key, source in files.get(path, {}).items()}
        if contents:
            return contents.get(_fingerprint(path)) if path.is_file() else None
        is_listed = any(path in files or files.get(path.parent) == {} for files in ledgers)
        return UNKNOWN if is_listed and path.is_file() else None

    def check(self, claim: Claim) -> list[Path]:
        """The earlier results that the new ones replace. Refuses to replace anything else."""
        earlier = {path: self.source_of(path) for path in claim.targets if os.path.lexists(path)}
        own = str(claim.source.resolve())
        others = {path: self.source_of(path) for path in claim.siblings}
        earlier |= {path: source for path, source in others.items() if source not in (None, UNKNOWN, own)}
        for path, source in earlier.items():
            if source is None:
                raise UserError(f"{path}: exists, and is not as predict wrote it. Move it, or choose another --out.")
            if source != own and not self.overwrite:
                raise UserError(
                    f"{path}: was made from {source}. Choose another --out, or pass --overwrite to replace it with "
                    f"the results for {claim.source}."
                )
        return list(earlier)

    def commit(self, claim: Claim, stage: Path) -> list[Path]:
        """Moves a stage's files up into its folder, and only then removes what is left of the earlier results."""
        earlier = self.check(claim)  # again: the folder may have changed while the model ran
        moves = {new: stage.parent / new.relative_to(stage) for new in sorted(stage.rglob("*")) if new.is_file()}
        source = str(claim.source.resolve())
        with (self.out / LEDGER).open("ab", buffering=0) as journal:
            for new, path in moves.items():
                journal.write(self._entry(path, _fingerprint(new), source))
                path.parent.mkdir(exist_ok=True)
                new.replace(path)
        for path in set(earlier) - set(moves.values()):
            path.unlink()
        for folder in {path.parent for path in earlier}:
            with suppress(OSError):  # unless it is empty now
                folder.rmdir()
        return list(moves.values())

    def record(self, paths: list[Path], source: str) -> None:
        """For new files that were written in place."""
        with (self.out / LEDGER).open("ab", buffering=0) as journal:
            for path in paths:
                journal.write(self._entry(path, _fingerprint(path), source))

    def _entry(self, path: Path, content: str, source: str) -> bytes:
        entry = {"file": path.relative_to(self.out).as_posix(), "content": content, "source": source}
        is_known = self._read(self.out).get(path, {}).get(content) == source
        return b"" if is_known else f"\n{json.dumps(entry)}".encode()


@contextmanager
def staging(folder: Path, work: object) -> Iterator[Path]:
    """A hidden folder within `folder` for new results. Doing the same work again clears what a kill left."""
    stage = folder / f".partial.{zlib.crc32(ascii(work).encode()):08x}"
    shutil.rmtree(stage, ignore_errors=True)
    try:
        stage.mkdir(parents=True)
        yield stage
    except OSError as error:
        raise UserError(f"{folder}: could not be written: {error.strerror or error}.") from None
    finally:
        shutil.rmtree(stage, ignore_errors=True)
