"""Moving a model to OpenVINO, the quickest runtime on a CPU, once that is worth the seconds that it takes."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import cache, lru_cache
from importlib.util import find_spec
from threading import Lock, local
from typing import Any

import numpy as np

from fusedepth.errors import UserError
from fusedepth.model.check import mean_gap
from fusedepth.model.runtimes import import_openvino
from fusedepth.parallel import CORES
from fusedepth.progress import warn

MAX_GAP = 0.05  # far more than rounding gives


def uses_openvino(wanted: bool | None, device: str) -> bool:
    is_possible = device == "cpu" and find_spec("openvino") is not None
    if wanted and not is_possible:
        raise UserError("openvino=True needs device='cpu', and OpenVINO: pip install openvino")
    return is_possible and wanted is not False


def check_alike(found: np.ndarray, expected: np.ndarray) -> None:
    if not (gap := mean_gap(found, expected)) < MAX_GAP:
        raise ValueError(f"its depth differs by {gap:.1%}")


class Graph:
    """Takes an array and gives a list of them, on any thread."""

    def __init__(self, graph: Any, precision: str) -> None:
        self.graph, self.precision = graph, precision
        self._compiled: dict[tuple[int, int], tuple[Any, local]] = {}
        self._compiling = Lock()

    def __call__(self, pixels: np.ndarray, threads: int = CORES, lanes: int = 1) -> list[np.ndarray]:
        """As many calls as there are `lanes` run at once, each on `threads`."""
        with self._compiling:
            if (threads, lanes) not in self._compiled:
                self._compiled[threads, lanes] = self._compile(threads, lanes), local()
        compiled, own = self._compiled[threads, lanes]
        if not hasattr(own, "request"):
            own.request = compiled.create_infer_request()
        return list(own.request.infer(pixels, share_inputs=True).values())

    def _compile(self, threads: int, lanes: int) -> Any:
        has_bfloat16 = "BF16" in _core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")
        settings = {
            # Left to itself it takes float16 on Arm, whose range is too small to be safe.
            "INFERENCE_PRECISION_HINT": "bf16" if has_bfloat16 and self.precision != "float32" else "f32",
            "INFERENCE_NUM_THREADS": threads * lanes,
            "NUM_STREAMS": lanes,
            "ENABLE_CPU_PINNING": False,  # it would tie the caller's thread to a core
        }
        return _core().compile_model(self.graph, "CPU", settings)


@cache
def _core() -> Any:
    return import_openvino().Core()


def read_onnx(content: bytes, constants: dict[str, np.ndarray]) -> Any:
    """With new values for the constants that are named."""
    graph = _core().read_model(content)
    for node in graph.get_ops():
        for name in constants.keys() & node.output(0).get_names():
            node.output(0).replace(import_openvino().op.Constant(constants[name]).output(0))
    return graph


@dataclass
class _Tally:
    frames: int = 0
    graph: Graph | None = None


class Switch[Key: Hashable]:
    """A graph is fixed to one camera, so each key has its own. Counting frames, not time, keeps results repeatable."""

    def __init__(self, convert: Callable[[Key], Graph], pays_after: int) -> None:
        self.convert, self.pays_after = convert, pays_after
        self.has_switched = self.has_failed = self.is_live = self._is_starting = False
        self._tally = lru_cache(8)(lambda key: _Tally())
        self._converting = Lock()

    def go_live(self) -> None:
        """Moves on the next frame, and on no lone one after it: better start late than stall once a robot is moving."""
        self.is_live = self._is_starting = True

    def graphs_for(self, keys: list[Key]) -> list[Graph] | None:
        """A graph for each frame of a batch, or None while the model's own runtime should take it."""
        with self._converting:
            graphs = [self._graph_for(key, is_lone=len(keys) == 1) for key in keys]
            self._is_starting = False
        return [graph for graph in graphs if graph] if all(graphs) else None

    def _graph_for(self, key: Key, is_lone: bool) -> Graph | None:
        tally = self._tally(key)
        tally.frames += 1
        may_stall = not (is_lone and self.is_live) or tally.frames == 1
        is_due = self._is_starting or (may_stall and tally.frames >= self.pays_after)
        if is_due and not tally.graph and not self.has_failed:
            try:
                tally.graph, self.has_switched = self.convert(key), True
            except Exception as error:  # any timm network may be the encoder, and any release may be installed
                self.has_failed = True
                warn(f"OpenVINO cannot run this model, so it stays slower: {' '.join(str(error).split())[:200]}")
        return tally.graph
