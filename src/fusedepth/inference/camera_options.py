"""`--calibration`, `--focal` and `--rectified`: another camera, for images of any size."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

from fusedepth.data.calibration import blamed_on, load_documents, names_of, read_calibration, reader_of, ros
from fusedepth.data.calibration.formats import FrameFacts
from fusedepth.data.rigs import fitted_to_frames
from fusedepth.errors import UserError
from fusedepth.geometry.camera import Size, same_aspect
from fusedepth.geometry.view import Lens
from fusedepth.inference.cameras import CameraChoice


class CameraOptions:
    def __init__(
        self, calibration: Sequence[Path] = (), focal_px: float | None = None, rectified: bool = False
    ) -> None:
        if focal_px is not None and (calibration or focal_px <= 0):
            raise UserError("Give either --calibration or --focal, which must be positive.")
        self.documents = load_documents(calibration)
        self.focal_px, self.rectified = focal_px, rectified
        self.choice_for = cache(self._choice_for)

    def _choice_for(self, size: Size) -> CameraChoice:
        if not self.documents:
            return CameraChoice(None, self.focal_px, self.rectified)
        if len(self.documents) == 1 and reader_of(self.documents[0]) is ros.read and not self.rectified:
            with blamed_on(self.documents):
                return CameraChoice(ros.read_lens(self.documents[0]))  # a single camera's file
        calibration = read_calibration(self.documents, FrameFacts(size))
        resized = same_aspect(calibration.rectification.frame_size, size)
        rectification = fitted_to_frames(calibration, size, names_of(self.documents), resized).rectification
        if self.rectified and not calibration.states_rectified:
            raise UserError(
                f"{names_of(self.documents)}: describes only raw cameras. For rectified frames, use --focal."
            )
        if rectification.rig.baseline_m < 0:
            rectification = rectification.swapped()
        return CameraChoice(Lens(rectification.rig.left) if self.rectified else rectification.lenses[0])
