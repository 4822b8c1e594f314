"""`fusedepth predict` on a camera or a URL."""

import time
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from fusedepth.media.addresses import Address
from fusedepth.media.feed import Tally
from fusedepth.model.sources import live_frames
from fusedepth.model.stream import estimates
from fusedepth.prediction.clip_writer import clip_writer
from fusedepth.prediction.jobs import Job
from fusedepth.prediction.predict import Predictor
from fusedepth.progress import say

REPORT_EVERY_S = 10.0


def predict_live(predictor: Predictor, address: Address, seconds: float) -> tuple[list[Path], Tally]:
    """Until `seconds` are over, the source ends, or Ctrl-C. What was written stays, however it ends."""
    frames = live_frames(address, predictor.model, predictor.choice, seconds=seconds)
    results = estimates(predictor.model, frames, predictor.allow_unfamiliar)
    files: list[Path] = []
    writing: Future | None = None
    unfamiliar, report_s = 0, REPORT_EVERY_S

    def keep(paths: list[Path]) -> None:
        predictor.ledger.record(paths, address.name)
        files.extend(paths)

    # Frames are written on another thread, where Ctrl-C cannot cut one short.
    with suppress(KeyboardInterrupt), ExitStack() as outputs, ThreadPoolExecutor(1) as writer, closing(results):
        for frame, given, seen in results:
            if writing is None:
                predictor.announce(given.route.description)
                job = _new_job(predictor.ledger.out, address)
                add = outputs.enter_context(clip_writer(job, predictor.clip_writer, keep))
                say(f"Writing {job.base}.*. Ctrl-C stops it.")
            else:
                writing.result()
            writing, unfamiliar = writer.submit(add, frame, seen), unfamiliar + (not seen.is_familiar)
            if frames.tally.last_s - frames.tally.first_s > report_s:
                say(f"{address.name}: {frames.tally}{f', {unfamiliar} unfamiliar' * bool(unfamiliar)}.")
                report_s = frames.tally.last_s - frames.tally.first_s + REPORT_EVERY_S
    if writing:
        writing.result()
    predictor.report_unfamiliar(Path(address.stem), unfamiliar, f"{unfamiliar} of {frames.tally.frames} frames are")
    return files, frames.tally


def _new_job(out: Path, address: Address) -> Job:
    """Named by the time: what a camera saw cannot be had again, so it is never replaced."""
    out.mkdir(parents=True, exist_ok=True)
    name, again = f"{address.stem}-{time.strftime('%Y%m%d-%H%M%S')}", 1
    while True:
        job = Job(Path(address.stem), out / (name + f"-{again}" * (again > 1)))
        with suppress(FileExistsError):
            if not (job.video_path.exists() or job.frames_folder.exists()):
                job.times_path.touch(exist_ok=False)
                return job
        again += 1
