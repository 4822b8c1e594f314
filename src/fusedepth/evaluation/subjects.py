"""What can be scored: a model, or a file of disparities from another system."""

import re
from pathlib import Path
from typing import Protocol

import cv2
import numpy as np

from fusedepth.errors import UserError
from fusedepth.evaluation.depth_maps import resized_depth
from fusedepth.evaluation.frames import Frame, Prediction, Truth
from fusedepth.geometry.camera import Size, same_aspect
from fusedepth.model.camera_options import CameraOptions
from fusedepth.model.model import Model
from fusedepth.model.routes import CameraChoice
from fusedepth.recordings.recording import plain_text

_KITTI_DRIVE = re.compile(r"\d{4}_\d\d_\d\d_drive_\d{4}")
MONODEPTH2_SCALE = 0.058


class Subject(Protocol):
    name: str

    def predict(self, frame: Frame, truth: Truth) -> Prediction: ...

    def notes(self, frames: list[Frame]) -> list[str]:
        """What a reader of the scores must know."""


class ModelSubject:
    def __init__(self, name: str, model: Model, cameras: CameraOptions) -> None:
        self.name, self.model, self.cameras = name, model, cameras

    def predict(self, frame: Frame, truth: Truth) -> Prediction:
        known, shape = truth.rig.left if truth.rig else truth.lens, truth.depth_m.shape

        def choice_for(size: Size) -> CameraChoice:
            if known and self.model.info.is_metric:
                return CameraChoice(known, resized=True)
            return self.cameras.choice_for(size, self.model.info.lenses)

        try:
            seen = self.model.estimate_for(
                frame.image if truth.image is None else truth.image, choice_for, allow_unfamiliar=True
            )
        except UserError as error:
            raise error if str(frame.image) in str(error) else UserError(f"{frame.image}: {error}") from None
        if not same_aspect(seen.distance.shape[::-1], shape[::-1]):
            raise UserError(f"{frame.image}: its ground truth has another shape, {shape}.")
        uncertainty = None if seen.uncertainty is None else cv2.resize(seen.uncertainty, shape[::-1])
        return Prediction(resized_depth(seen.distance, shape), uncertainty, seen.is_familiar)

    def notes(self, frames: list[Frame]) -> list[str]:
        seen, tested = set(self.model.info.sequences), {frame.sequence for frame in frames}
        notes = ["Flip post-processing is on."] if self.model.post_process else []
        if shared := sorted(seen & tested):
            return [
                *notes,
                f"The model trained on {len(shared)} sequence(s) under test: {', '.join(shared[:5])}.",
            ]
        if all(_KITTI_DRIVE.match(name or "") for name in seen | tested):
            return [*notes, "None of the sequences under test was in the model's footage."]
        return [
            *notes,
            "Whether the model trained on these scenes cannot be known from the sequences' names.",
        ]


class DisparitySubject:
    """monodepth's exchange format: (N, H, W) fractions of the width."""

    def __init__(self, path: Path, scale: float, frames: list[Frame]) -> None:
        self.name, self.scale = plain_text(str(path)), scale
        try:
            self.maps = np.load(path, mmap_mode="r")
        except (OSError, ValueError, EOFError):
            raise UserError(f"{path}: missing, truncated or not a .npy array.") from None
        # For eigen-improved, the file may cover the whole list or only the frames that have truth.
        covers_list = self.maps.ndim == 3 and len(self.maps) > frames[-1].position + 1 > len(frames)
        if self.maps.ndim != 3 or (len(self.maps) not in (len(frames), frames[-1].position + 1) and not covers_list):
            raise UserError(f"{path}: has shape {self.maps.shape}, but ({len(frames)}, H, W) is needed.")
        compact = len(self.maps) == len(frames)
        self.rows = {frame.position: row if compact else frame.position for row, frame in enumerate(frames)}

        sample = self.maps[:, ::4, ::4] * scale
        if not np.isfinite(sample).all() or sample.min() < -0.01 or sample.max() > 1 or np.median(sample) > 0.2:
            raise UserError(
                f"{path}: values from {sample.min():.3g} to {sample.max():.3g} cannot be disparities as fractions "
                f"of the width. Give their unit with --disparity-scale: {MONODEPTH2_SCALE} for monodepth2's files, "
                "or 1 / width for pixels."
            )

    def predict(self, frame: Frame, truth: Truth) -> Prediction:
        assert truth.rig is not None
        disparity = self.maps[self.rows[frame.position]].astype(np.float32) * np.float32(self.scale)
        disparity = cv2.resize(disparity, truth.depth_m.shape[::-1])
        return Prediction(truth.rig.depth_m_from_disparity(disparity.astype(float)))

    def notes(self, frames: list[Frame]) -> list[str]:
        return ["Whether its model trained on these scenes cannot be known from a disparity file."]
