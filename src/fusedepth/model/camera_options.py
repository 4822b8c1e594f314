"""`--calibration`, `--focal` and `--rectified`: another camera, for images of any size."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

from fusedepth.calibration import load_documents, names_of, read_camera
from fusedepth.calibration.fitting import fitted_to_frames
from fusedepth.calibration.lens_model import with_known_lens_model
from fusedepth.errors import UserError
from fusedepth.geometry.camera import Size, same_aspect, size_text
from fusedepth.geometry.view import Lens
from fusedepth.media.layout import view_sizes
from fusedepth.model.routes import CameraChoice


class CameraOptions:
    def __init__(
        self, calibration: Sequence[Path] = (), focal_px: float | None = None, rectified: bool = False
    ) -> None:
        if focal_px is not None and (calibration or focal_px <= 0):
            raise UserError("Give either --calibration or --focal, which must be positive.")
        self.documents = load_documents(calibration)
        self.focal_px, self.rectified = focal_px, rectified
        self.choice_for = cache(self._choice_for)

    def _choice_for(self, size: Size, known: tuple[Lens, ...]) -> CameraChoice:
        """`known` are the model's lenses."""
        if not self.documents:
            return CameraChoice(None, self.focal_px, self.rectified)
        calibration = read_camera(self.documents, size)
        resized = calibration.states_size and same_aspect(calibration.rectification.frame_size, size)
        if calibration.states_size and not resized:
            made_for = calibration.rectification.frame_size
            for half in view_sizes(size).values():
                if same_aspect(made_for, half):
                    return self._choice_for(half, known)  # the model knows whether frames may hold both views
            raise UserError(
                f"{names_of(self.documents)}: describes {size_text(made_for)} frames, not {size_text(size)} ones."
            )
        if not self.rectified:
            calibration = with_known_lens_model(calibration, known, names_of(self.documents))
        rectification = fitted_to_frames(calibration, size, names_of(self.documents), resized).rectification
        if self.rectified and not calibration.states_rectified:
            raise UserError(
                f"{names_of(self.documents)}: describes only raw cameras. For rectified frames, use --focal."
            )
        if rectification.rig.baseline_m < 0:
            rectification = rectification.swapped()
        return CameraChoice(Lens(rectification.rig.left) if self.rectified else rectification.lenses[0])
