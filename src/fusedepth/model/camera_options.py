"""`--calibration`, `--focal`, `--rectified` and `--resized`: the camera, for images of any size."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from fusedepth.calibration import load_documents, names_of, read_camera
from fusedepth.calibration.fitting import fitted_to_frames
from fusedepth.calibration.lens_model import with_known_lens_model
from fusedepth.errors import UserError
from fusedepth.geometry.camera import Size, same_aspect, size_text
from fusedepth.geometry.view import Lens
from fusedepth.media.layout import view_sizes
from fusedepth.model.camera_info import Choice
from fusedepth.model.routes import CameraChoice


class CameraOptions:
    def __init__(
        self,
        calibration: Sequence[Path] = (),
        focal_px: float | None = None,
        rectified: bool = False,
        resized: bool = False,
    ) -> None:
        if focal_px is not None and calibration:
            raise UserError("Give either --calibration or --focal, not both.")
        self.choice = CameraChoice(None, focal_px, rectified, resized)
        self.documents = load_documents(calibration)
        self.choice_for = cache(self._choice_for)

    def for_model(self, known: tuple[Lens, ...], topic: str | None = None) -> Choice:
        """A ROS topic's last two names tell which of a calibration's cameras it has, and whether rectified."""
        views: tuple[str, ...] = ()
        if topic and not self.choice.rectified:
            views = ("/".join(["", *topic.removesuffix("/compressed").split("/")[-2:]]),)
        return partial(self.choice_for, known=known, views=views) if self.documents else self.choice

    def _choice_for(
        self, size: Size, known: tuple[Lens, ...], may_be_resized: bool = False, views: tuple[str, ...] = ()
    ) -> CameraChoice:
        """`known` are the model's lenses. `may_be_resized` stands for `--resized` wherever that could apply."""
        resized = self.choice.resized or (may_be_resized and self.choice.focal_px is None)
        if not self.documents:
            return replace(self.choice, resized=resized)
        calibration = read_camera(self.documents, size, views)
        made_for = calibration.rectification.frame_size
        if not calibration.states_size:
            resized = self.choice.resized
        elif not same_aspect(made_for, size):
            for half in view_sizes(size).values():
                if same_aspect(made_for, half):
                    return self._choice_for(half, known, may_be_resized)  # the model knows if they hold both views
            raise UserError(
                f"{names_of(self.documents)}: describes {size_text(made_for)} frames, not {size_text(size)} ones."
            )
        if not self.choice.rectified:
            calibration = with_known_lens_model(calibration, known, names_of(self.documents))
        rectification = fitted_to_frames(calibration, size, names_of(self.documents), resized).rectification
        if self.choice.rectified and not calibration.states_rectified:
            raise UserError(
                f"{names_of(self.documents)}: describes only raw cameras. For rectified frames, use --focal."
            )
        if rectification.rig.baseline_m < 0:
            rectification = rectification.swapped()
        return CameraChoice(Lens(rectification.rig.left) if self.choice.rectified else rectification.lenses[0])
