"""Older checkpoints' descriptions, brought to today's format. Their tensors never change."""

from typing import Any

from fusedepth.model.info import ModelInfo


def migrated_state(values: dict[str, Any], version: int, model: ModelInfo | None) -> dict[str, Any]:
    """`model` is the one that the run has saved so far, if any."""
    return _from_format_1(values, model) if version == 1 else values


def _from_format_1(values: dict[str, Any], model: ModelInfo | None) -> dict[str, Any]:
    """It recorded nothing of the footage, framed raw cameras more tightly, and held out other frames."""
    calibration = model and [(camera.view.lens, camera.baseline_m) for camera in model.cameras]
    request, tight = values["request"], {"whole_picture": False}
    return values | {
        "request": request | {"config": request["config"] | tight},
        "plan": values["config"] | tight,
        "amounts": {},
        "inputs": {"calibration": calibration},
        "comparable_from": len(values["history"]),
    }
