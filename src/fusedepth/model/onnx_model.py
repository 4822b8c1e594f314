"""Running an exported graph in ONNX Runtime."""

from pathlib import Path

import cv2
import numpy as np

from fusedepth.errors import UserError, require_extra
from fusedepth.geometry.view import resize
from fusedepth.model.info import info_from
from fusedepth.model.model import Input, Model
from fusedepth.model.routes import SAME_FOCAL, Route


class OnnxModel(Model):
    """The graph holds one camera at one size, so other frames are resized to it and back."""

    def __init__(self, path: Path, post_process: bool | None = None) -> None:
        require_extra("export", "onnxruntime")
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # decoding needs the cores
        providers = [name for name in onnxruntime.get_available_providers() if name.startswith(("CUDA", "CPU"))]
        try:
            self.session = onnxruntime.InferenceSession(str(path), options, providers)
        except Exception:  # ONNX Runtime's errors share no base class
            raise UserError(f"{path}: truncated, or not an ONNX file. Export it again.") from None
        info = info_from(self.session.get_modelmeta().custom_metadata_map, path)
        if post_process not in (None, info.post_process):
            raise UserError(f"{path}: post-processing is fixed on export. Export again with --pp or --no-pp.")
        super().__init__(info, info.post_process)
        self.view = info.cameras[0].view

    def pixels_for(self, frame: np.ndarray, route: Route) -> np.ndarray:
        view, own = route.view, self.view
        alike = view.lens.is_ideal == own.lens.is_ideal and view.is_resize == own.is_resize
        if (
            not alike
            or (not own.is_resize and view.camera != own.camera)
            or abs(self._focal_ratio(route) - 1) > SAME_FOCAL
        ):
            raise UserError("An exported model takes only its own camera. Export again with --focal or --calibration.")
        return resize(frame, own.lens.camera.size)

    def _focal_ratio(self, route: Route) -> float:
        return route.view.lens.camera.relative_focal / self.view.lens.camera.relative_focal

    def run(self, inputs: list[Input]) -> list[np.ndarray]:
        return [self.session.run(None, {"image": given.pixels[None]})[0][0] for given in inputs]

    def depth_from(self, given: Input, output: np.ndarray) -> np.ndarray:
        inverse = 1 / output if self.info.is_metric else output
        return self._focal_ratio(given.route) / cv2.resize(inverse, given.route.view.lens.camera.size)
