"""`fusedepth predict`: images, videos and bags in, files out."""

from collections.abc import Generator, Iterator
from contextlib import closing, suppress
from dataclasses import replace
from itertools import groupby
from pathlib import Path

import numpy as np
from PIL import Image

from fusedepth.errors import UserError
from fusedepth.media.colours import Span, depth_picture, span_of
from fusedepth.media.video import decode_frames, frame_rate, is_video, open_video, rgb_from_frame
from fusedepth.media.video_writer import video_writer
from fusedepth.model.bag_frames import BagCamera
from fusedepth.model.camera_options import CameraOptions
from fusedepth.model.estimate import Estimate
from fusedepth.model.model import Input, Model
from fusedepth.model.pipeline import predict_stream
from fusedepth.model.sources import Frames, fitting_video
from fusedepth.model.stream import estimates
from fusedepth.prediction.bag_writer import bag_writer
from fusedepth.prediction.claims import claim_of
from fusedepth.prediction.clip_writer import clip_writer
from fusedepth.prediction.jobs import Job, is_clip
from fusedepth.prediction.ledger import Claim, Ledger, staging
from fusedepth.prediction.messages import topics_for
from fusedepth.prediction.writers import Writer
from fusedepth.progress import say, track, warn
from fusedepth.recordings.tracks import VideoTrack

SPAN_SAMPLES = 8
LARGE_PIXELS = 16_000_000  # such photos go one at a time: a queue of them would take gigabytes


class Predictor:
    def __init__(
        self,
        model: Model,
        cameras: CameraOptions,
        writer: Writer,
        ledger: Ledger,
        allow_unfamiliar: bool,
        topic: str | None,
    ) -> None:
        """With no formats in `writer`, an image gives npy and color, a bag a bag, and the rest color alone."""
        self.model, self.cameras, self.ledger, self.topic = model, cameras, ledger, topic
        self.choice = cameras.for_model(model.info.lenses)
        self.makes_bag, self.clip_writer = not writer.formats, replace(writer, formats=writer.formats or ("color",))
        self.image_writer = replace(writer, formats=writer.formats or ("npy", "color"))
        self.allow_unfamiliar = allow_unfamiliar
        self.unfamiliar: dict[Path, int] = {}
        self._said: set[str] = set()

    def run(self, jobs: list[Job]) -> Generator[tuple[Job, list[Path] | UserError]]:
        """Each job with the files that it wrote, or with what went wrong. A file in the way stops all before any."""
        for job in jobs:
            self.ledger.check(self._claim(job))
        images = [job for job in jobs if not is_clip(job.source)]
        yield from track(self._predict_images(images), "Predicting", len(images))
        for job in (job for job in jobs if is_clip(job.source)):
            try:
                yield job, self._predict_video(job) if is_video(job.source) else self._predict_bag(job)
            except UserError as error:
                yield job, error

    def _claim(self, job: Job) -> Claim:
        return claim_of(job, self.clip_writer if is_clip(job.source) else self.image_writer, self.makes_bag)

    def _prepare(self, image: Path | np.ndarray) -> Input:
        return self.model.prepare(image, self.choice, self.allow_unfamiliar)

    def report_unfamiliar(self, source: Path, count: int, subject: str) -> None:
        if count:
            self.unfamiliar[source] = count
            outcome = (
                "may be far out" if self.allow_unfamiliar else "is withheld (NaN). To get it, pass --allow-unfamiliar"
            )
            warn(f"{source}: {subject} unlike the model's training footage, so the depth {outcome}.")

    def announce(self, description: str) -> None:
        text = description if self.model.info.is_metric else "No calibration: writing relative disparity, not metres"
        if text not in self._said:
            self._said.add(text)
            say(f"{text}.")

    def _predict_images(self, jobs: list[Job]) -> Iterator[tuple[Job, list[Path] | UserError]]:
        def finish(job: Job, given: Input, seen: Estimate) -> tuple[str, list[Path], bool]:
            with staging(job.base.parent, (job, self.image_writer.formats)) as stage:
                self.image_writer.write(stage / job.base.name, seen)
                return given.route.description, self.ledger.commit(self._claim(job), stage), seen.is_familiar

        for is_large, group in groupby(jobs, lambda job: _is_large(job.source)):
            for part in ([job] for job in group) if is_large else [list(group)]:
                with closing(predict_stream(self.model, part, lambda job: self._prepare(job.source), finish)) as done:
                    for job, result in done:
                        if not isinstance(result, UserError):
                            self.announce(result[0])
                            self.report_unfamiliar(job.source, int(not result[2]), "is")
                        yield job, result if isinstance(result, UserError) else result[1]

    def _predict_video(self, job: Job) -> list[Path]:
        video = fitting_video(VideoTrack(job.source), self.model, self.choice)
        with staging(job.base.parent, (job, self.image_writer.formats)) as stage:
            done = self._write_video(video, Job(job.source, stage / job.base.name))
            lost = len(video.times_s) - done
            fault = (
                video.damage[0] if video.damage else f"{job.source}: {lost} frame(s) cannot be decoded." * bool(lost)
            )
            return self._commit_clip(job, stage, done, fault)

    def _predict_bag(self, job: Job) -> list[Path]:
        if self.makes_bag:
            self.model.require_metres()
        camera, info = BagCamera(job.source, self.topic), self.model.info
        choice = self.cameras.for_model(info.lenses, camera.topic)
        frames, unfamiliar, fault = Frames(camera.frames(choice, info.lenses), choice, True), 0, ""
        with staging(job.base.parent, (job, self.image_writer.formats)) as stage:
            staged = Job(job.source, stage / job.base.name)
            bag = bag_writer(staged, topics_for(info.has_uncertainty), self.clip_writer.max_depth_m)
            with (
                bag if self.makes_bag else clip_writer(staged, self.clip_writer) as add,
                closing(estimates(self.model, frames, self.allow_unfamiliar)) as results,
            ):
                try:
                    for frame, given, seen in track(results, job.source.name, camera.count):
                        self.announce(f"{camera.topic}: {given.route.description}")
                        add(frame, seen)
                        unfamiliar += not seen.is_familiar
                except UserError as error:
                    fault = error.for_commands
            self.report_unfamiliar(job.source, unfamiliar, f"{unfamiliar} of {frames.tally.frames} frames are")
            return self._commit_clip(job, stage, frames.tally.frames, fault)

    def _commit_clip(self, job: Job, stage: Path, done: int, fault: str) -> list[Path]:
        """A part is kept, unless it would replace earlier results."""
        claim = self._claim(job)
        if not fault:
            return self.ledger.commit(claim, stage)
        if not done or self.ledger.check(claim):
            raise UserError(fault + " The earlier results were kept; for a part, choose another --out." * bool(done))
        self.ledger.commit(claim, stage)
        raise UserError(f"{fault} The other {done} frames were written.")

    def _clip_span(self, video: VideoTrack) -> Span:
        """One colour range for the whole clip, from frames spread over it, so that it does not flicker."""
        indices = np.unique(np.linspace(0, 0.9 * (len(video.times_s) - 1), SPAN_SAMPLES).astype(int)).tolist()
        if len(keys := sorted(set(map(video.key_frame_before, indices)))) >= SPAN_SAMPLES / 2:
            indices = keys  # these need no other frame decoded
        results = predict_stream(
            self.model,
            video.read(indices),
            lambda load: self._prepare(load()),
            lambda *job: job[2].distance[::4, ::4].ravel(),
        )
        return span_of(np.concatenate([np.zeros(1), *(depth for _, depth in results if isinstance(depth, np.ndarray))]))

    def _write_video(self, video: VideoTrack, job: Job) -> int:
        """Returns the number of frames done."""
        span = (self.clip_writer.span or self._clip_span(video)) if "color" in self.clip_writer.formats else None

        def finish(item: tuple[int, object], given: Input, seen: Estimate) -> tuple[str, np.ndarray | None, bool]:
            self.clip_writer.without_color.write(job.frames_folder / f"{item[0]:06d}", seen)
            return (
                given.route.description,
                span and depth_picture(seen.distance, span, seen.is_metric),
                seen.is_familiar,
            )

        with (
            open_video(job.source) as (container, stream),
            video_writer(job.video_path if span else None, frame_rate(stream)) as add,
        ):
            frames, aspect, done, unfamiliar = decode_frames(container, stream), video.pixel_aspect, 0, 0
            results = predict_stream(
                self.model, frames, lambda one: self._prepare(rgb_from_frame(one[1], aspect)), finish
            )
            with closing(results):
                for (index, frame), result in track(results, job.source.name, len(video.times_s)):
                    if isinstance(result, UserError):
                        raise result
                    self.announce(result[0])
                    done, unfamiliar = done + 1, unfamiliar + (not result[2])
                    if result[1] is not None:
                        counted_s = video.times_s[min(index, len(video.times_s) - 1)]
                        add(result[1], counted_s if video.is_counted or frame.time is None else frame.time)
        self.report_unfamiliar(job.source, unfamiliar, f"{unfamiliar} of {done} frames are")
        return done


def _is_large(path: Path) -> bool:
    with suppress(Exception), Image.open(path) as image:  # decoding will say what is wrong with it
        return image.width * image.height > LARGE_PIXELS
    return False
