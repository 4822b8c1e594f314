"""Kalibr's camchain, and EuRoC's sensor files, which describe a camera the same way."""

import re
from functools import reduce
from typing import Any

import numpy as np

from fusedepth.calibration.formats import (
    Calibration,
    Document,
    FrameFacts,
    lens_from,
    matrix_of,
    numbers,
    only,
    posed,
    single_camera,
    size_from,
)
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
    coefficients = camera.get("distortion_coeffs", camera.get("distortion_coefficients", []))
    matrix = matrix_of(*numbers(camera["intrinsics"], 4))
    return lens_from(size_from(camera["resolution"]), matrix, coefficients, IS_FISHEYE[distortion])


def _calibration(cameras: list[dict[str, Any]], second_from_first: np.ndarray, named: bool = False) -> Calibration:
    rectification = posed([_lens(camera) for camera in cameras], second_from_first)
    return Calibration(rectification, states_rectified=False, names_views=named, numbered=True)


def _bare(topic: str) -> str:
    return topic.strip("/").removesuffix("/compressed")


def _named_cameras(cameras: list[dict[str, Any]], views: tuple[str, ...]) -> list[int]:
    """Which of the chain's cameras the views are, by topic or, among more than two, by folder. Empty if untold."""
    topics = [_bare(camera.get("rostopic", "")) for camera in cameras]
    found = [topics.index(_bare(view)) for view in views if _bare(view) in topics]
    if not found and len(cameras) > 2:
        found = [at for view in views for at in range(len(cameras)) if f"cam{at}" in view.split("/")[-3:]]
    if len(found) == len(set(found)) == 2 or not views or (not found and len(cameras) == 2):
        return found
    raise ValueError(
        f"nothing tells which of its {len(cameras)} cameras took {' and '.join(views)}. Its topics are "
        f"{', '.join(topics)}: correct each rostopic, name the folders as its cameras (cam0, cam2), or keep just two"
    )


def _from_common_frame(cameras: list[dict[str, Any]], index: int) -> np.ndarray:
    if "T_cn_cnm1" not in cameras[1] and "T_cam_imu" in cameras[1]:
        return numbers(cameras[index]["T_cam_imu"], 4, 4)
    return reduce(lambda pose, camera: numbers(camera["T_cn_cnm1"], 4, 4) @ pose, cameras[1 : index + 1], np.eye(4))


def read_camchain(documents: list[Document], frames: FrameFacts) -> Calibration:
    chain = only(documents)[0].yaml()
    count = sum(re.fullmatch(r"cam\d+", str(key)) is not None for key in chain)
    cameras = [chain[f"cam{index}"] for index in range(max(count, 2))]
    named = _named_cameras(cameras, frames.views)
    pair = named or [0, 1]
    first, second = (_from_common_frame(cameras, index) for index in pair)
    return _calibration([cameras[index] for index in pair], second @ np.linalg.inv(first), bool(named))


def read_euroc(documents: list[Document], frames: FrameFacts) -> Calibration:
    cameras = [document.yaml() for document in sorted(only(documents, 2), key=lambda document: document.path)]
    body_from_first, body_from_second = (numbers(camera["T_BS"]["data"], 4, 4) for camera in cameras)
    return _calibration(cameras, np.linalg.inv(body_from_second) @ body_from_first)


def read_single(documents: list[Document], frames: FrameFacts) -> Calibration | None:
    if len(documents) > 1:
        return None
    values = documents[0].yaml()
    if "cam1" in values and len(frames.views) == 2:
        return None
    cameras = {key: camera for key, camera in values.items() if re.fullmatch(r"cam\d+", str(key))}
    named = [one for one in cameras.values() if [_bare(one.get("rostopic", ""))] == list(map(_bare, frames.views))]
    if named := named or [camera for key, camera in cameras.items() if frames.names(key)]:
        return single_camera(_lens(named[0]))
    if "cam2" in values:
        raise ValueError("nothing tells which of its cameras took these frames; keep just that one, as cam0")
    return None if "cam1" in values else single_camera(_lens(values.get("cam0", values)))


def topics_of(documents: list[Document]) -> list[tuple[str, ...]]:
    """The first two cameras' topics in each camchain."""
    found = (re.findall(r"rostopic\s*:\s*[\"']?([\w/]+)", document.text) for document in documents)
    return [tuple(topics[:2]) for topics in found if len(topics) > 1]
