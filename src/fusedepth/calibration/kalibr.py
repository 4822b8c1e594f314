"""Kalibr's camchain, and EuRoC's sensor files, which describe a camera the same way."""

import re
from typing import Any

import numpy as np

from fusedepth.calibration.formats import (
    Calibration,
    Document,
    FrameFacts,
    SingleCamera,
    lens_from,
    numbers,
    only,
    rotation_from,
    size_from,
)
from fusedepth.geometry.rectification import Rectification
from fusedepth.geometry.view import Lens

CAMCHAIN_SIGNATURE = r"^cam0\s*:(?s:.*)intrinsics"
EUROC_SIGNATURE = r"\A(?=(?s:.*)^T_BS\s*:)(?s:.*)^intrinsics\s*:"
IS_FISHEYE = {"radtan": False, "radial-tangential": False, "none": False, "equidistant": True, "equi": True}


def _lens(camera: dict[str, Any]) -> Lens:
    projection, distortion = camera.get("camera_model", "pinhole"), camera["distortion_model"]
    if projection != "pinhole" or distortion not in IS_FISHEYE:
        raise ValueError(
            f"the model '{projection}-{distortion}' is not supported; calibrate as pinhole-radtan or pinhole-equi"
        )
    fx, fy, cx, cy = numbers(camera["intrinsics"], 4)
    coefficients = camera.get("distortion_coeffs", camera.get("distortion_coefficients", []))
    matrix = [fx, 0, cx, 0, fy, cy, 0, 0, 1]
    return lens_from(size_from(camera["resolution"]), matrix, coefficients, IS_FISHEYE[distortion])


def _calibration(cameras: list[dict[str, Any]], second_from_first: np.ndarray) -> Calibration:
    pose = rotation_from(second_from_first[:3, :3]), second_from_first[:3, 3]
    rectification = Rectification.of_pose(_lens(cameras[0]), _lens(cameras[1]), *pose)
    return Calibration(rectification, states_rectified=False, numbered=True)


def read_camchain(documents: list[Document], frames: FrameFacts) -> Calibration:
    chain = only(documents)[0].yaml()
    first, second = chain["cam0"], chain["cam1"]
    if "T_cn_cnm1" in second or "T_cam_imu" not in second:
        return _calibration([first, second], numbers(second["T_cn_cnm1"], 4, 4))
    first_from_imu, second_from_imu = (numbers(camera["T_cam_imu"], 4, 4) for camera in (first, second))
    return _calibration([first, second], second_from_imu @ np.linalg.inv(first_from_imu))


def read_euroc(documents: list[Document], frames: FrameFacts) -> Calibration:
    cameras = [document.yaml() for document in sorted(only(documents, 2), key=lambda document: document.path)]
    body_from_first, body_from_second = (numbers(camera["T_BS"]["data"], 4, 4) for camera in cameras)
    return _calibration(cameras, np.linalg.inv(body_from_second) @ body_from_first)


def read_single(document: Document, frames: FrameFacts) -> SingleCamera | None:
    values = document.yaml()
    return None if "cam1" in values else (_lens(values.get("cam0", values)), True)


def topics_of(documents: list[Document]) -> list[tuple[str, ...]]:
    """The first two cameras' topics in each camchain."""
    found = (re.findall(r"rostopic\s*:\s*[\"']?([\w/]+)", document.text) for document in documents)
    return [tuple(topics[:2]) for topics in found if len(topics) > 1]
