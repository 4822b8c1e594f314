"""Decoded, rectified and matched pairs on disk, so that each frame is decoded once."""

import hashlib
import shutil
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from filelock import FileLock
from pydantic import BaseModel

from fusedepth.dataset.preparation import Prepared, Preparer
from fusedepth.errors import UserError
from fusedepth.files import atomic, cache_folder, write_bytes
from fusedepth.geometry.camera import Rig, Size
from fusedepth.inspection.footage import Footage
from fusedepth.parallel import parallel_map
from fusedepth.progress import track

VERSION = 1  # raise it when what is stored changes
ENTRY_PREFIX = "fusedepth-pairs-"  # nothing else in the cache's folder is ever deleted
GB = 1e9


def record_type(size: Size) -> np.dtype:
    """Both views' pixels, and their hints: q * baseline, as `Preparer.hints` gives it."""
    width, height = size
    return np.dtype([("images", np.uint8, (2, height, width, 3)), ("hints", np.float16, (2, height, width))])


class Index(BaseModel):
    pairs: list[int] = []
    """The recording's pair that each record holds."""
    changes: list[float] = []
    """How much each differs from the one before: 0 for the same picture, about 1 for an unrelated one."""
    unreadable: list[str] = []
    tried: int


@dataclass(frozen=True)
class CachedFootage:
    footage: Footage
    rig: Rig
    """At the network's size."""
    valid: np.ndarray
    """(2, H, W): the pixels that are inside the lens's picture and outside the user's mask."""
    records: np.ndarray
    index: Index


def _key(footage: Footage, rig: Rig, indices: list[int], thin: bool) -> str:
    recording = footage.recording
    digest = hashlib.sha256()
    how = recording.layout, recording.swapped, footage.white_level, round(footage.max_parallax, 3), thin
    digest.update(repr((VERSION, footage.rectification, rig, how, recording.notes)).encode())
    digest.update(repr([recording.pairs[index] for index in indices]).encode())
    for mask in footage.masks:
        digest.update(mask.tobytes())
    for path in recording.files:
        status = path.stat()
        digest.update(repr((str(path.absolute()), status.st_size, status.st_mtime_ns)).encode())
    return ENTRY_PREFIX + digest.hexdigest()[:24]


def cache_footage(
    footage: list[Footage], rigs: list[Rig], thin: bool, limit_gb: float, max_pairs: int | None = None
) -> list[CachedFootage]:
    """Cache each recording at its rig's size, or find it cached. Past the limits, pairs are sampled evenly."""
    dtype = record_type(rigs[0].left.size)
    total = sum(len(one.recording.pairs) for one in footage)
    share = min(total, max_pairs or total, limit_gb * GB / dtype.itemsize) / total
    chosen = [one.recording.spread(max(1, int(share * len(one.recording.pairs)))) for one in footage]
    keys = [_key(*job, thin) for job in zip(footage, rigs, chosen)]

    root = cache_folder()
    root.mkdir(parents=True, exist_ok=True)
    cached = []
    with FileLock(root / "fusedepth.lock"):  # other processes wait here, and then find the work done
        wanted = {key: len(indices) for key, indices in zip(keys, chosen) if not _is_whole(root / key, dtype)}
        if wanted:
            _make_room(root, sum(wanted.values()) * dtype.itemsize, limit_gb * GB, set(keys) - wanted.keys())
        for one, rig, indices, key in zip(footage, rigs, chosen, keys):
            preparer = Preparer(one, rig)
            if not _is_whole(root / key, dtype):
                _build(root / key, preparer, indices, thin)
            (root / key).touch()  # marks it as recently used
            index = Index.model_validate_json((root / key / "index.json").read_bytes())
            records = np.memmap(root / key / "records", dtype, "r") if index.pairs else np.zeros(0, dtype)
            cached.append(CachedFootage(one, rig, preparer.valid, records, index))
    return cached


def _is_whole(entry: Path, dtype: np.dtype) -> bool:
    try:
        index = Index.model_validate_json((entry / "index.json").read_bytes())
        return (entry / "records").stat().st_size == len(index.pairs) * dtype.itemsize
    except (OSError, ValueError):
        return False


def _make_room(root: Path, needed: int, limit: float, in_use: set[str]) -> None:
    """Delete the entries that were used longest ago until the new ones fit the limit and the disk."""
    entries = sorted(root.glob(f"{ENTRY_PREFIX}*"), key=lambda entry: entry.stat().st_mtime)
    sizes = {entry: sum(file.stat().st_size for file in entry.iterdir()) for entry in entries}
    for entry in entries:
        fits = sum(sizes.values()) + needed <= limit and needed <= shutil.disk_usage(root).free
        if not fits and entry.name not in in_use:
            shutil.rmtree(entry, ignore_errors=True)
            del sizes[entry]
    free = shutil.disk_usage(root).free
    if needed > free:
        raise UserError(
            f"{root}: the cache needs {needed / GB:.2f} GB of disk space, but {free / GB:.2f} GB is free. Free "
            "some, set FUSEDEPTH_CACHE to a folder on another disk, or use fewer frames with --cache-gb."
        )


def _build(entry: Path, preparer: Preparer, indices: list[int], thin: bool) -> None:
    recording, index = preparer.footage.recording, Index(tried=len(indices))

    def kept(results: Iterable[Prepared | str]) -> Iterator[Prepared]:
        last = None
        for result in results:
            if isinstance(result, str):
                index.unreadable.append(result)
            elif not (thin and last and result.repeats(last)):
                index.pairs.append(result.index)
                index.changes.append(result.change_from(last) if last else 1.0)
                last = result
                yield result

    jobs: Iterable[tuple[int, Callable]] = zip(indices, recording.read(indices))
    prepared = track(parallel_map(lambda job: preparer.prepare(*job), jobs), f"Reading {recording.name}", len(indices))
    # Plain writes, not a writable map: a full disk is then an error rather than a crash.
    with atomic(entry / "records") as scratch, scratch.open("wb") as file:
        for images, hints in parallel_map(lambda pair: (pair.images, preparer.hints(pair)), kept(prepared)):
            file.write(images.tobytes())
            file.write(hints.tobytes())
    write_bytes(entry / "index.json", index.model_dump_json().encode())
