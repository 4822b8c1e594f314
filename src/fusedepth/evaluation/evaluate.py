"""Scoring models on a protocol, and the page that sets them side by side."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fusedepth.errors import UserError
from fusedepth.evaluation import kitti
from fusedepth.evaluation.depth_maps import depth_frames
from fusedepth.evaluation.frames import Frame, Truth
from fusedepth.evaluation.report import Report
from fusedepth.evaluation.request import Request
from fusedepth.evaluation.scoring import Result, predicted
from fusedepth.evaluation.stereo import MatchedFootage
from fusedepth.evaluation.subjects import ModelSubject, Subject
from fusedepth.inspection import inspect_opened, open_source
from fusedepth.inspection.footage import raise_faults
from fusedepth.media.images import decode_image, eight_bit
from fusedepth.model.camera_options import CameraOptions

KITTI_PROTOCOLS = {
    "kitti2015": kitti.kitti2015_frames,
    "eigen": kitti.eigen_frames,
    "eigen-improved": kitti.eigen_improved_frames,
}


@dataclass(frozen=True)
class Benchmark:
    data: Path
    protocol: str
    listed: Path | None = None
    max_depth_m: float | None = None
    depth_folder: Path | None = None
    png_scale: float | None = None

    @property
    def cap_m(self) -> float:
        return self.max_depth_m or (kitti.CAP_M if self.protocol in KITTI_PROTOCOLS else np.inf)

    def frames(self) -> list[Frame]:
        if not self.data.exists():
            raise UserError(f"{self.data}: no such file or folder.")
        if self.protocol == "depth":
            return depth_frames(self.data, self.listed, self.cap_m, self.depth_folder, self.png_scale)
        return KITTI_PROTOCOLS[self.protocol](self.data, self.listed, self.cap_m)


@dataclass(frozen=True)
class Exam:
    """A protocol's frames, ready to be scored."""

    title: str
    frames: list[Frame]
    cameras: CameraOptions
    """For frames whose truth does not bring their camera."""
    truths: Iterable[Truth] | None = None
    truth_name: str = "Ground truth"
    is_metric: bool = True


def exam_for(request: Request) -> Exam:
    source = request.source
    benchmark = Benchmark(
        source.data, request.protocol, source.list, request.max_depth, request.depth, request.png_scale
    )
    cap = f", capped at {benchmark.cap_m:g} m" if np.isfinite(benchmark.cap_m) else ""
    title = f"Protocol {request.protocol}{cap}"
    if request.protocol == "depth":
        cameras = CameraOptions(source.calibration, source.focal, request.rectified, source.resized)
        return Exam(title, benchmark.frames(), cameras)
    # The other protocols bring their cameras. These serve only without metres, where scaling takes out a crop's error.
    cameras = CameraOptions(resized=True)
    if request.protocol in KITTI_PROTOCOLS:
        return Exam(title, benchmark.frames(), cameras)

    opened = open_source(source)
    if clips := [one.name for _, recordings in opened for one in recordings if one.is_one_camera]:
        raise UserError(f"{clips[0]}: these are one camera's frames, and --protocol stereo needs both. Pass --right.")
    footage = inspect_opened(opened)
    raise_faults(footage)
    unscaled = [one.recording.name for one in footage if not one.is_metric]
    if unscaled and (request.max_depth or not request.median_scaling):
        raise UserError(
            f"{unscaled[0]}: has no calibration, so it has no metres. Pass --calibration, or --focal and --baseline; "
            "or else --median-scaling and no --max-depth."
        )
    matched = MatchedFootage(footage, benchmark.cap_m)
    return Exam(title, matched.frames(), cameras, matched.truths(), "Stereo matching", not unscaled)


def evaluation_report(request: Request, exam: Exam, subjects: list[Subject], results: list[Result]) -> Report:
    rig = [
        f"{subject.name}: trained on {lens.width}x{lens.height} frames, focal length {lens.fx:.1f} px, "
        + (f"baseline {camera.baseline_m:.4f} m" if camera.baseline_m else "one camera")
        for subject in subjects
        if isinstance(subject, ModelSubject) and subject.model.info.is_metric
        for camera in subject.model.info.cameras[:1]
        for lens in [camera.view.lens.camera]
    ]
    if request.protocol in KITTI_PROTOCOLS and (tested := exam.frames[0].truth().rig):
        rig.append(f"First test frame: focal length {tested.left.fx:.1f} px, baseline {tested.baseline_m:.4f} m")
    lead = f"{exam.title}, {len(results[0].by_frame)} images."
    report = Report(f"Evaluation on {request.source.data}", lead, rig, results, exam.truth_name, exam.is_metric)
    for kind, index in report.telling_frames().items():
        frame, truth = exam.frames[index], exam.frames[index].truth()
        predictions, _ = predicted(subjects, frame, truth, request.median_scaling)
        if (image := truth.image) is None:
            blank = np.zeros((*truth.depth_m.shape, 3), np.uint8)  # a disparity file can be scored without the images
            image = eight_bit(decode_image(frame.image), None) if frame.image.exists() else blank
        report.add_example(kind, index, frame.image.name, image, truth, predictions)
    return report
