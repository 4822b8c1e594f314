"""Importing the graph runtimes. Both report to their makers by default, from the moment that they are imported."""

import os
import sys
from typing import Any


def import_onnxruntime() -> Any:
    is_set = "ORT_DISABLE_TELEMETRY" in os.environ
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # read once, on import
    try:
        import onnxruntime
    finally:
        if not is_set:
            os.environ.pop("ORT_DISABLE_TELEMETRY", None)
    return onnxruntime


def import_openvino() -> Any:
    is_imported = "openvino_telemetry" in sys.modules
    sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]  # it then uses a stub of its own
    try:
        import openvino
    finally:
        if not is_imported:
            sys.modules.pop("openvino_telemetry", None)
    return openvino
