"""Luxonis OAK calibrations, as DepthAI dumps a device's EEPROM to JSON."""

import json
from typing import Any

import numpy as np

from fusedepth.calibration.formats import (
    Calibration,
    Document,
    FrameFacts,
    lens_from,
    numbers,
    only,
    posed,
    rotation_from,
    size_from,
)
from fusedepth.geometry.view import Lens

SIGNATURE = r'"cameraData"\s*:'
PERSPECTIVE, FISHEYE = 0, 1
USUAL_SOCKETS = [1, 2]


def _lens(camera: dict[str, Any]) -> Lens:
    kind = camera.get("cameraType", PERSPECTIVE)
    if kind not in (PERSPECTIVE, FISHEYE):
        raise ValueError(f"cameraType {kind} is not supported")
    size = size_from([camera["width"], camera["height"]])
    return lens_from(size, camera["intrinsicMatrix"], camera["distortionCoeff"], kind == FISHEYE)


def _poses_from(socket: int, cameras: dict[int, Any]) -> dict[int, np.ndarray]:
    """Each camera links to one other. This follows the links, giving each camera reached its 4x4 transform."""
    poses = {socket: np.eye(4)}
    while (link := cameras[socket]["extrinsics"])["toCameraSocket"] in cameras.keys() - poses.keys():
        step = np.eye(4)
        step[:3, :3] = rotation_from(link["rotationMatrix"])
        step[:3, 3] = numbers([link["translation"][axis] for axis in "xyz"]) / 100  # centimetres
        socket, pose = link["toCameraSocket"], step @ poses[socket]
        poses[socket] = pose
    return poses


def read(documents: list[Document], frames: FrameFacts) -> Calibration:
    values = json.loads(only(documents)[0].text)
    cameras, stereo = dict(values["cameraData"]), values.get("stereoRectificationData", {})
    sockets = [stereo.get(f"{side}CameraSocket", -1) for side in ("left", "right")]
    if min(sockets) < 0:
        sockets = USUAL_SOCKETS
    if not cameras.keys() >= set(sockets):
        raise ValueError(f"it has no stereo pair on sockets {sockets[0]} and {sockets[1]}")
    from_left, from_right = (_poses_from(socket, cameras) for socket in sockets)
    shared = next((socket for socket in from_left if socket in from_right), None)
    if shared is None:
        raise ValueError("its extrinsics do not link the left camera to the right one")
    right_from_left = np.linalg.inv(from_right[shared]) @ from_left[shared]
    rectification = posed([_lens(cameras[socket]) for socket in sockets], right_from_left)
    return Calibration(rectification, states_rectified=False, numbered=True)
