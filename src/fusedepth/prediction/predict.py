"""`fusedepth predict`: images and videos in, files out."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from fusedepth.errors import UserError
from fusedepth.media.colours import Span, depth_picture, span_of
from fusedepth.media.images import decode_image
from fusedepth.media.video import decode_frames, is_video, open_video, rgb_from_frame
from fusedepth.media.video_writer import video_writer
from fusedepth.model.camera_options import CameraOptions
from fusedepth.model.model import Input, Model
from fusedepth.model.pipeline import predict_stream
from fusedepth.prediction.jobs import Job, claim_outputs, find_jobs
from fusedepth.prediction.writers import Writer
from fusedepth.progress import say, track, warn
from fusedepth.recordings.tracks import VideoTrack

SPAN_SAMPLES = 8


class Predictor:
    def __init__(self, model: Model, cameras: CameraOptions, writer: Writer) -> None:
        """With no formats in `writer`, an image gives npy and color, and a video gives color alone."""
        if {"png16", "ply"} & set(writer.formats):
            model.require_metres()
        self.model, self.cameras = model, cameras
        self.image_writer = replace(writer, formats=writer.formats or ("npy", "color"))
        self.frame_writer = replace(writer, formats=tuple(kind for kind in writer.formats if kind != "color"))
        self.makes_video = "color" in self.image_writer.formats
        self._said: set[str] = set()

    def run(self, inputs: list[str], out: Path) -> list[str]:
        """Does every input that can be done, and returns what went wrong with the others."""
        jobs, problems = find_jobs(inputs, out)
        if jobs:
            claim_outputs(out, [path for job in jobs for path in self._outputs(job)])
        for problem in problems:
            warn(problem)
        failed = 0
        for job, error in self._predict_all(jobs):
            failed += 1
            problems.append(str(error) if str(job.source) in str(error) else f"{job.source}: {error}")
            warn(problems[-1])
        if len(jobs) > failed:
            say(f"Wrote depth for {len(jobs) - failed} file(s) to {out}.")
        return problems

    def _outputs(self, job: Job) -> list[Path]:
        if not is_video(job.source):
            return list(self.image_writer.paths(job.base).values())
        return [_video_path(job)] * self.makes_video + [_frames_folder(job)] * bool(self.frame_writer.formats)

    def _prepare(self, frame: np.ndarray) -> Input:
        return self.model.prepare(frame, self.cameras.choice_for(frame.shape[1::-1], self.model.info.lenses))

    def _announce(self, description: str) -> None:
        if description not in self._said:
            self._said.add(description)
            say(
                f"{description}."
                if self.model.info.is_metric
                else "No calibration: writing relative disparity, not metres."
            )

    def _predict_all(self, jobs: list[Job]) -> Iterator[tuple[Job, UserError]]:
        """Does the jobs, and yields those that fail."""

        def finish(job: Job, given: Input, depth: np.ndarray) -> str:
            self.image_writer.write(job.base, given, depth)
            return given.route.description

        images = [job for job in jobs if not is_video(job.source)]
        results = predict_stream(self.model, images, lambda job: self._prepare(decode_image(job.source)), finish)
        for job, result in track(results, "Predicting", len(images)):
            if isinstance(result, UserError):
                yield job, result
            else:
                self._announce(result)
        for job in (job for job in jobs if is_video(job.source)):
            try:
                self._predict_video(job)
            except UserError as error:
                yield job, error

    def _clip_span(self, video: VideoTrack) -> Span:
        """One colour range for the whole clip, from frames spread over it, so that it does not flicker."""
        indices = np.unique(np.linspace(0, 0.9 * (len(video.times_s) - 1), SPAN_SAMPLES).astype(int)).tolist()
        if len(keys := sorted(set(map(video.key_frame_before, indices)))) >= SPAN_SAMPLES / 2:
            indices = keys  # these need no other frame decoded
        results = predict_stream(
            self.model,
            video.read(indices),
            lambda load: self._prepare(load()),
            lambda *job: job[2][::4, ::4].ravel(),
        )
        return span_of(np.concatenate([np.zeros(1), *(depth for _, depth in results if isinstance(depth, np.ndarray))]))

    def _predict_video(self, job: Job) -> None:
        video = VideoTrack(job.source)
        span = (self.frame_writer.span or self._clip_span(video)) if self.makes_video else None
        for pattern in self.frame_writer.paths(Path("[0-9]" * 6)).values():
            for stale in _frames_folder(job).glob(pattern.name):  # an earlier clip of this name may have been longer
                stale.unlink()

        def finish(item: tuple[int, object], given: Input, depth: np.ndarray) -> tuple[str, np.ndarray | None]:
            self.frame_writer.write(_frames_folder(job) / f"{item[0]:06d}", given, depth)
            return given.route.description, span and depth_picture(depth, span, self.model.info.is_metric)

        with (
            open_video(job.source) as (container, stream),
            video_writer(_video_path(job) if span else None, stream) as add,
        ):
            frames, done = decode_frames(container, stream), 0
            results = predict_stream(self.model, frames, lambda item: self._prepare(rgb_from_frame(item[1])), finish)
            for (index, frame), result in track(results, job.source.name, len(video.times_s)):
                if isinstance(result, UserError):
                    raise result
                self._announce(result[0])
                done += 1
                if result[1] is not None:
                    counted_s = video.times_s[min(index, len(video.times_s) - 1)]
                    add(result[1], counted_s if video.is_counted or frame.time is None else frame.time)
        if video.damage:
            raise UserError(f"{video.damage[0]} The {done} frames before that were written.")
        if lost := len(video.times_s) - done:
            raise UserError(f"{job.source}: {lost} frame(s) cannot be decoded. The other {done} were written.")


def _video_path(job: Job) -> Path:
    return job.base.with_name(f"{job.base.name}.color.mp4")


def _frames_folder(job: Job) -> Path:
    return job.base.with_name(f"{job.base.name}.frames")
