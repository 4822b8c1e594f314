"""The cache on disk. An entry is the start of one sequence of equal records, and grows when more are wanted."""

import hashlib
import math
import shutil
import time
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from pathlib import Path

import numpy as np
from filelock import FileLock

from fusedepth.errors import UserError
from fusedepth.files import cache_folder
from fusedepth.progress import Progress, report

VERSION = 2  # raise it when what is stored changes
ENTRY_PREFIX = "fusedepth-pairs-"  # nothing else in the cache's folder is ever deleted
GB = 1e9

Records = Generator[Sequence[object]]
"""Each record's fields, in order."""


def key_of(*causes: object) -> str:
    """From everything that decides an entry's content. Arrays count by their bytes, and the rest by `repr`."""
    digest = hashlib.sha256(bytes([VERSION]))
    for cause in causes:
        digest.update(cause.tobytes() if isinstance(cause, np.ndarray) else repr(cause).encode())
    return ENTRY_PREFIX + digest.hexdigest()[:24]


class Store:
    """One run's use of the cache, within `limit_gb` of disk."""

    def __init__(self, limit_gb: float) -> None:
        self.root, self.limit_bytes = cache_folder(), limit_gb * GB
        self.in_use: dict[str, int] = {}

    @property
    def free_bytes(self) -> float:
        return self.limit_bytes - sum(self.in_use.values())

    def records(
        self,
        key: str,
        dtype: np.dtype,
        count: int,
        make_from: Callable[[int], Records],
        task: str,
        deadline_s: float = math.inf,
        least: int = 1,
    ) -> np.ndarray:
        """The first `count` records; or as few as `least`, if making more would pass the monotonic deadline."""
        path = self.root / key / "records"
        self.root.mkdir(parents=True, exist_ok=True)
        with FileLock(self.root / "fusedepth.lock"):  # other processes wait here, and then find the work done
            path.parent.mkdir(exist_ok=True)
            path.parent.touch()  # marks it as recently used
            done = path.stat().st_size // dtype.itemsize if path.exists() else 0
            if done < count:
                self._make_room((count - done) * dtype.itemsize, key)
                # Plain writes, not a writable map: a full disk is then an error rather than a crash.
                with closing(make_from(done)) as records, path.open("ab") as file:
                    file.truncate(done * dtype.itemsize)
                    started_s = time.monotonic()
                    for record in records:
                        file.write(np.array(tuple(record), dtype).data)
                        done += 1
                        time_share = (time.monotonic() - started_s) / max(deadline_s - started_s, 1e-9)
                        share = 1.0 if done == count else min(max(done / count, time_share), done / least, 1.0)
                        report(Progress(task, share))
                        if share == 1:
                            break
            count = min(count, done)
            self.in_use[key] = count * dtype.itemsize
            return np.memmap(path, dtype, "r", shape=(count,))

    def _make_room(self, needed: int, key: str) -> None:
        """Delete the entries that were used longest ago until the new records fit the limit and the disk."""
        entries = sorted(self.root.glob(f"{ENTRY_PREFIX}*"), key=lambda entry: entry.stat().st_mtime)
        sizes = {entry: _size(entry) for entry in entries}
        for entry in entries:
            fits = sum(sizes.values()) + needed <= self.limit_bytes and needed <= shutil.disk_usage(self.root).free
            if not fits and entry.name not in (key, *self.in_use):
                shutil.rmtree(entry, ignore_errors=True)
                del sizes[entry]
        free = shutil.disk_usage(self.root).free
        if needed > free:
            raise UserError(
                f"{self.root}: the cache needs {needed / GB:.2f} GB of disk space, but {free / GB:.2f} GB is free. "
                "Free some, set FUSEDEPTH_CACHE to a folder on another disk, or use fewer frames with --cache-gb."
            )


def _size(entry: Path) -> int:
    return sum(file.stat().st_size for file in entry.iterdir())
