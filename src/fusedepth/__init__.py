"""Depth in metres from one camera, learnt from stereo or one camera's footage with no labels."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from fusedepth.api.calibrate import calibrate
    from fusedepth.api.check import check
    from fusedepth.api.evaluate import evaluate
    from fusedepth.api.export import export
    from fusedepth.api.predict import predict
    from fusedepth.api.train import train
    from fusedepth.errors import UserError
    from fusedepth.geometry.camera import Camera
    from fusedepth.geometry.view import Lens
    from fusedepth.model.loading import load
    from fusedepth.progress import Progress, ProgressBar

__all__ = [
    "Camera",
    "Lens",
    "Progress",
    "ProgressBar",
    "UserError",
    "calibrate",
    "check",
    "evaluate",
    "export",
    "load",
    "predict",
    "train",
]

_HOMES = {
    "Camera": "geometry.camera",
    "Lens": "geometry.view",
    "Progress": "progress",
    "ProgressBar": "progress",
    "UserError": "errors",
    "calibrate": "api.calibrate",
    "check": "api.check",
    "evaluate": "api.evaluate",
    "export": "api.export",
    "load": "model.loading",
    "predict": "api.predict",
    "train": "api.train",
}


def __getattr__(name: str) -> object:
    # Imported on first use, so that `fusedepth --help` does not wait for PyTorch.
    if name not in _HOMES:
        raise AttributeError(f"module 'fusedepth' has no attribute {name!r}")
    return getattr(import_module(f"fusedepth.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
