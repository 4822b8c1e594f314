"""Running an exported graph in ONNX Runtime, and on a CPU in OpenVINO."""

import zlib
from functools import lru_cache, partial
from pathlib import Path

import numpy as np

from fusedepth.errors import UserError, require_extra
from fusedepth.geometry.view import Lens, View
from fusedepth.media.images import grey
from fusedepth.model.check import street_picture
from fusedepth.model.info import MODEL, info_from
from fusedepth.model.model import Input, Model, Outputs
from fusedepth.model.openvino_switch import Graph, Switch, check_alike, read_onnx, uses_openvino
from fusedepth.model.routes import SAME_FOCAL, Route
from fusedepth.model.runtimes import import_onnxruntime

MAX_BYTES = 2**31  # protobuf's own limit
SAME_LENS = 1e-3
SWITCH_PAYS_AFTER = 50  # frames
ALLOW = "allow_unfamiliar"  # the name of a constant in the graph, and of the metadata entry that states it
# Protobuf for one more metadata entry, "checksum", up to its value of 8 characters. It may follow a whole model.
CHECKSUM_ENTRY = b"\x72\x14\x0a\x08checksum\x12\x08"


def checksum_entry(graph: bytes | memoryview) -> bytes:
    """What ends an exported file: the CRC-32 of all that comes before it."""
    return CHECKSUM_ENTRY + b"%08x" % zlib.crc32(graph)


class OnnxModel(Model):
    """The graph holds one camera at one size, so other frames are resampled to it and back."""

    batch_size = 2  # only so that a folder's frames are not taken for a camera's

    def __init__(
        self,
        path: Path,
        post_process: bool | None = None,
        device: str | None = None,
        allow_unfamiliar: bool = False,
        precision: str = "auto",
        openvino: bool | None = False,
    ) -> None:
        require_extra("export", "onnxruntime")
        onnxruntime = import_onnxruntime()
        options = onnxruntime.SessionOptions()
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # decoding needs the cores
        options.log_severity_level = 4  # its errors are raised as well
        # The graph then gives metres for every frame, and `estimate_from` withholds them or not.
        self._allow = onnxruntime.OrtValue.ortvalue_from_numpy(np.ones(1, bool))
        options.add_initializer(ALLOW, self._allow)
        kind, _, index = (device or "").partition(":")
        has_cuda = "CUDAExecutionProvider" in onnxruntime.get_available_providers() and kind in ("", "cuda")
        providers = [("CUDAExecutionProvider", {"device_id": index or "0"})] * has_cuda
        content = path.read_bytes() if path.stat().st_size < MAX_BYTES else b""
        try:
            self.session = onnxruntime.InferenceSession(content, options, [*providers, "CPUExecutionProvider"])
        except Exception:  # ONNX Runtime's errors share no base class
            raise UserError(f"{path}: truncated, damaged or not an ONNX file. Copy or export it again.") from None
        if kind and self.session.get_providers()[0] != f"{kind.upper()}ExecutionProvider":
            raise UserError(
                f"{path}: ONNX Runtime cannot run on '{device}' here; a CUDA card needs onnxruntime-gpu. "
                "Leave out --device, or give the run folder instead."
            )
        metadata = self.session.get_modelmeta().custom_metadata_map
        info, tail = info_from(metadata, path), len(checksum_entry(b""))
        if MODEL.version(metadata, path) == 1:
            # It has no checksum, but only a mask gives a long stretch of zeros.
            is_whole = info.cameras[0].mask_png is not None or bytes(16384) not in content
        else:
            is_whole = content.endswith(checksum_entry(memoryview(content)[:-tail]))
        if not is_whole:
            raise UserError(f"{path}: is damaged, or was changed after export. Copy or export it again.")
        if post_process not in (None, info.post_process):
            raise UserError(f"{path}: post-processing is fixed on export. Export again with --pp or --no-pp.")
        super().__init__(info, info.post_process)
        self.lens, self.allow_unfamiliar = info.cameras[0].view.lens, allow_unfamiliar or metadata.get(ALLOW) == "true"
        self.names = [output.name for output in self.session.get_outputs()]
        self.is_grey = self.session.get_inputs()[0].shape[3] == 1
        self.switch: Switch[Lens] | None = None
        if uses_openvino(openvino, "cpu" if self.session.get_providers()[0] == "CPUExecutionProvider" else "cuda"):
            self.switch = Switch(partial(self._converted, content, precision), 1 if openvino else SWITCH_PAYS_AFTER)

    def view_for(self, route: Route) -> View:
        return _view_into(self.lens, route.view.lens)

    def pixels_for(self, frame: np.ndarray, view: View) -> np.ndarray:
        return self._taken(view.resample(frame))

    def _taken(self, pixels: np.ndarray) -> np.ndarray:
        return grey(pixels)[..., None] if self.is_grey else pixels

    def run(self, inputs: list[Input]) -> list[Outputs]:
        graphs = self.switch and self.switch.graphs_for([self.lens] * len(inputs))
        run = graphs[0] if graphs else self._in_onnxruntime
        return [self._outputs(run(given.pixels[None])) for given in inputs]

    def _in_onnxruntime(self, pixels: np.ndarray) -> list[np.ndarray]:
        return self.session.run(None, {"image": pixels})

    def _converted(self, content: bytes, precision: str, lens: Lens) -> Graph:
        graph = Graph(read_onnx(content, {ALLOW: self._allow.numpy()}), precision)
        pixels = self._taken(street_picture(lens.camera.size))[None]
        check_alike(graph(pixels)[0], self._in_onnxruntime(pixels)[0])
        return graph

    def _outputs(self, results: list[np.ndarray]) -> Outputs:
        first, *others = (one[0] for one in results)
        focal = self.lens.camera.relative_focal
        return {"q": focal / first if self.info.is_metric else focal * first, **dict(zip(self.names[1:], others))}


@lru_cache(8)  # views keep their pixel maps
def _view_into(own: Lens, given: Lens) -> View:
    """From frames taken through `given` to those that a graph for the lens `own` takes."""
    a, b = own.camera, given.camera.resized(own.camera.size)
    gap = max(abs(a.fx / b.fx - 1), abs(a.fy / b.fy - 1), abs(a.cx - b.cx) / a.width, abs(a.cy - b.cy) / a.height)
    distorts_alike = own.fisheye == given.fisheye and np.allclose(own.coefficients, given.coefficients, 0, SAME_LENS)
    if distorts_alike and gap <= SAME_LENS:
        return View(Lens(a.resized(given.camera.size)), a)  # only resized: the graph undistorts
    if own.is_ideal and given.is_ideal and gap <= SAME_FOCAL:  # the same rig, calibrated on another day
        return View(given, a)
    cause, how = "this one differs in its focal length, principal point or distortion", "for this camera"
    if given.is_ideal and not own.is_ideal:
        cause, how = "that one distorts, while this one does not", f"{how} (with --rectified, for its rectified frames)"
    elif own.is_ideal and not given.is_ideal:
        cause = "that one's frames are rectified, while these are raw"
    raise UserError(
        f"An exported model takes only the camera that it was exported for, and {cause}. Export again {how}, or use "
        "the run folder."
    )
