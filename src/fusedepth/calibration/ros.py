"""ROS camera_info: the calibrator's YAML files or ost.txt, or a message as `topic echo` prints it."""

import re
from typing import Any

from fusedepth.calibration.formats import (
    Calibration,
    Document,
    FrameFacts,
    camera_from,
    lens_from,
    numbers,
    rig_from_projections,
    single_camera,
    size_from,
    stated_rectification,
    tells_lens_model,
)
from fusedepth.geometry.view import Lens

SIGNATURE = r"^\s*(projection_matrix|[Pp])\s*:"
OST_SIGNATURE = r"^[ \t]*camera matrix\s+\d(?s:.*)^[ \t]*projection\s"
OST_KEYS = {"camera matrix": "k", "distortion": "d", "rectification": "r", "projection": "p"}
MESSAGE_KEYS = {
    "image_width": "width",
    "image_height": "height",
    "camera_matrix": "k",
    "distortion_coefficients": "d",
    "rectification_matrix": "r",
    "projection_matrix": "p",
}
IS_FISHEYE = {
    "": False,
    "plumb_bob": False,
    "rational_polynomial": False,
    "equidistant": True,
    "fisheye": True,
}


def _messages(document: Document) -> list[dict[str, Any]]:
    if document.has(OST_SIGNATURE):
        blocks = re.sub("#.*", "", document.text).split("[image]")[1:]
        entries = (re.findall(r"^[ \t]*([a-z][a-z ]*?)[ \t]*\n([-+.\de\s]+)$", one, re.MULTILINE) for one in blocks)
        return [{OST_KEYS.get(key, key): values.split() for key, values in found} for found in entries]
    message = {
        MESSAGE_KEYS.get(key, key.lower()): value.get("data") if isinstance(value, dict) else value
        for key, value in document.yaml().items()
    }
    return [message]


def _model(message: dict[str, Any]) -> str:
    """Some calibrators write plumb_bob whatever the lens, and name a fisheye apart."""
    named = str(message.get("camera_model")).lower()
    return named if IS_FISHEYE.get(named) else str(message.get("distortion_model") or "").lower()


def _lens(message: dict[str, Any]) -> Lens:
    if (model := _model(message)) not in IS_FISHEYE:
        raise ValueError(f"the distortion model '{model}' is not supported")
    return lens_from(size_from([message["width"], message["height"]]), message["k"], message["d"], IS_FISHEYE[model])


def _states_lens_model(messages: list[dict[str, Any]]) -> bool:
    return any(_model(message) or tells_lens_model(message["d"]) for message in messages)


def read_single(documents: list[Document], frames: FrameFacts) -> Calibration | None:
    message, *others = (message for document in documents for message in _messages(document))
    if others:
        return None
    lens = _lens(message)
    if frames.is_rectified_topic:
        return single_camera(Lens(camera_from(lens.camera.size, numbers(message["p"], 3, 4))))
    return single_camera(lens, True, _states_lens_model([message]))


def read(documents: list[Document], frames: FrameFacts) -> Calibration:
    messages = [message for document in documents for message in _messages(document)]
    if len(messages) != 2:
        raise ValueError(f"it takes two cameras, not {len(messages)}; name each one's file with --calibration")
    # The first camera's projection has no offset, so the files may come in either order.
    messages.sort(key=lambda message: abs(numbers(message["p"])[3]))
    lenses = [_lens(message) for message in messages]
    rig = rig_from_projections(lenses[0].camera.size, *(message["p"] for message in messages))
    rectification = stated_rectification(lenses, [message["r"] for message in messages], rig)
    return Calibration(rectification, states_lens_model=_states_lens_model(messages), numbered=True)
