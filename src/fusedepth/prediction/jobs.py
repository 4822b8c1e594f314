"""Which files `predict` reads, and where each one's outputs go."""

import glob
import os
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from natsort import natsorted

from fusedepth.files import absolute, children, files_under
from fusedepth.media.images import CHECK_PICTURE, is_image
from fusedepth.media.video import is_video
from fusedepth.model.bag_frames import storage_of
from fusedepth.prediction.ledger import Ledger

UNREADABLE_SUFFIXES = {".svo", ".svo2"}


@dataclass(frozen=True)
class Job:
    source: Path
    base: Path
    """The outputs' path, less their endings."""

    @property
    def video_path(self) -> Path:
        return self.base.with_name(f"{self.base.name}.color.mp4")

    @property
    def times_path(self) -> Path:
        return self.base.with_name(f"{self.base.name}.times.csv")

    @property
    def frames_folder(self) -> Path:
        return self.base.with_name(f"{self.base.name}.frames")


def is_clip(path: Path) -> bool:
    return is_video(path) or storage_of(path) is not None


def find_jobs(inputs: list[str], ledger: Ledger) -> tuple[list[Job], list[str]]:
    """The jobs, laid out in the ledger's folder as the inputs are, and a message for each input that gave none."""
    problems: list[str] = []
    is_output = ledger.source_of

    def media(paths: Iterable[Path]) -> Iterator[Path]:
        for path in chain.from_iterable(map(files_under, paths)):
            if (is_image(path) or is_video(path)) and path.name != CHECK_PICTURE and not is_output(path):
                yield path
            elif path.suffix.lower() in UNREADABLE_SUFFIXES:
                problems.append(f"{path}: this kind of file cannot be read. Convert it to JPEG, PNG or MP4.")

    def bags(paths: Iterable[Path]) -> list[Path]:
        found = filter(storage_of, paths)
        return [path for path in found if not is_output(path / "metadata.yaml" if path.is_dir() else path)]

    sources, roots = [], []
    for name in inputs:
        path = absolute(Path(name))
        matches = (
            [path] if path.exists() else [absolute(Path(one)) for one in natsorted(glob.glob(name, recursive=True))]
        )
        reported = len(problems)
        # Bags inside a folder count only if it holds nothing else: they lie beside the frames taken out of them.
        found = bags(matches) + list(media(match for match in matches if not storage_of(match)))
        found = found or bags(child for match in matches if not storage_of(match) for child in children(match))
        if not found and len(problems) > reported:
            continue
        found = found or ([path] if path.is_file() and not is_output(path) else [])
        if not found and not (path.is_file() and len(inputs) > 1):
            problems.append(f"{name}: {'holds no new images or videos' if matches else 'no such file or folder'}.")
        sources += found
        roots += [one if one.is_dir() and not storage_of(one) else one.parent for one in matches] if found else []
    if not sources:
        return [], problems

    root = os.path.commonpath(roots)
    named = {source: ledger.out / source.relative_to(root) for source in sources}
    # Case is folded for the file systems that do so. a.jpg and a.png keep their suffixes: a.jpg.npy, a.png.npy.
    stems = Counter(str(name).lower() for path in named.values() for name in {path, path.with_suffix("")})
    return [
        Job(source, path if stems[str(path.with_suffix("")).lower()] > 1 or source.is_dir() else path.with_suffix(""))
        for source, path in named.items()
    ], problems
