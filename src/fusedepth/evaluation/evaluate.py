"""Scoring models on a protocol, and the page that sets them side by side."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fusedepth.errors import UserError
from fusedepth.evaluation import kitti
from fusedepth.evaluation.depth_maps import depth_frames
from fusedepth.evaluation.frames import Frame
from fusedepth.evaluation.report import Report
from fusedepth.evaluation.scoring import Result, predicted
from fusedepth.evaluation.subjects import ModelSubject, Subject
from fusedepth.media.images import decode_image, eight_bit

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
        return self.max_depth_m or (np.inf if self.protocol == "depth" else kitti.CAP_M)

    def frames(self) -> list[Frame]:
        if not self.data.exists():
            raise UserError(f"{self.data}: no such file or folder.")
        if self.protocol == "depth":
            return depth_frames(self.data, self.listed, self.cap_m, self.depth_folder, self.png_scale)
        return KITTI_PROTOCOLS[self.protocol](self.data, self.listed, self.cap_m)

    def heading(self, images: int) -> str:
        cap = f", capped at {self.cap_m:g} m" if np.isfinite(self.cap_m) else ""
        return f"Protocol {self.protocol}{cap}, {images} images"


def evaluation_report(
    benchmark: Benchmark,
    frames: list[Frame],
    subjects: list[Subject],
    results: list[Result],
    median_scaling: bool,
) -> Report:
    rig = [
        f"{subject.name}: trained on {lens.width}x{lens.height} frames, focal length {lens.fx:.1f} px, "
        f"baseline {camera.baseline_m:.4f} m"
        for subject in subjects
        if isinstance(subject, ModelSubject) and subject.model.info.is_metric
        for camera in subject.model.info.cameras[:1]
        for lens in [camera.view.lens.camera]
    ]
    if tested := frames[0].truth().rig:
        rig.append(f"First test frame: focal length {tested.left.fx:.1f} px, baseline {tested.baseline_m:.4f} m")
    lead = f"{benchmark.heading(len(results[0].by_frame))}."
    report = Report(f"Evaluation on {benchmark.data}", lead, rig, results, "Ground truth")
    for kind, index in report.telling_frames().items():
        frame, truth = frames[index], frames[index].truth()
        depths = [one.clip(max=truth.cap_m) for one in predicted(subjects, frame, truth, median_scaling)[0]]
        # A disparity file can be scored without the images.
        blank = np.zeros((*truth.depth_m.shape, 3), np.uint8)
        image = eight_bit(decode_image(frame.image), None) if frame.image.exists() else blank
        report.add_example(kind, index, frame.image.name, image, truth.depth_m, depths)
    return report
