"""Which files an input's results would replace."""

from dataclasses import replace
from pathlib import Path

from fusedepth.model.bag_frames import storage_of
from fusedepth.prediction.bag_writer import bag_files
from fusedepth.prediction.jobs import Job, is_clip
from fusedepth.prediction.ledger import Claim
from fusedepth.prediction.writers import ENDINGS, Writer


def claim_of(job: Job, writer: Writer, makes_bag: bool) -> Claim:
    """`makes_bag` says that a bag gives a bag, instead of the writer's formats."""
    unasked = replace(writer, formats=tuple(kind for kind in ENDINGS if kind not in writer.formats))
    files, others = _files(job, writer), _files(job, unasked)
    if not storage_of(job.source):
        return Claim(job.source, files, others)
    if makes_bag:
        return Claim(job.source, bag_files(job), [*files, *others, job.times_path])
    return Claim(job.source, [*files, job.times_path], others + bag_files(job))


def _files(job: Job, writer: Writer) -> list[Path]:
    if not is_clip(job.source):
        return list(writer.paths(job.base).values())
    patterns = [path.name for path in writer.without_color.paths(Path("[0-9]" * 6)).values()]
    frames = [path for pattern in patterns for path in job.frames_folder.glob(pattern)]
    blocking = [job.frames_folder] if patterns and not job.frames_folder.is_dir() else []
    return frames + blocking + [job.video_path] * ("color" in writer.formats)
