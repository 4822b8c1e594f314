"""Descriptions in older model files and graphs, brought to today's format. Their weights never change."""

from typing import Any


def migrated_model(values: dict[str, Any], version: int) -> dict[str, Any]:
    return _from_format_1(values) if version == 1 else values


def _from_format_1(values: dict[str, Any]) -> dict[str, Any]:
    """It held the whole training config, from which prediction picked what it needed."""
    config = values["config"]
    zooms = any(phase["zoom"] for phase in config["phases"])
    return {key: values[key] for key in ("cameras", "is_metric", "sequences")} | {
        "network": config["network"],
        "post_process": config["post_process"],
        "max_zoom": config["augment"]["max_zoom"] if zooms else 1.0,
        "training": config,
    }
