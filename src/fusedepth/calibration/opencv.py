"""OpenCV FileStorage, in YAML, XML or JSON, in one file or two."""

import re

import cv2
import numpy as np

from fusedepth.calibration.formats import (
    Calibration,
    Document,
    FrameFacts,
    SingleCamera,
    lens_from,
    numbers,
    rig_from_projections,
    rotation_from,
    size_from,
    stated_rectification,
)
from fusedepth.geometry.camera import Size
from fusedepth.geometry.rectification import Rectification

SIGNATURE = r"opencv-matrix|<opencv_storage>"

# Authors choose their own keys. These are compared in lower case, without punctuation.
SIDES = (("1", "l", "left"), ("2", "r", "right"))
MATRIX = ("m", "k", "cm", "mtx", "cameramatrix", "intrinsic", "intrinsics", "intrinsicmatrix")
DISTORTION = ("d", "dist", "distcoeff", "distcoeffs", "distortion", "distortioncoefficients")
RECTIFICATION = ("r", "rect", "rectification", "rectificationmatrix")
PROJECTION = ("p", "proj", "projmatrix", "projection", "projectionmatrix")
ROTATION = ("r", "rot", "rotation", "rotationmatrix", "om")
TRANSLATION = ("t", "trans", "translation", "translationvector")


def _entries(document: Document) -> dict[str, np.ndarray | str]:
    text = document.text.strip() + "\n"
    if text[0] not in "<{":
        text = "%YAML:1.0\n" + re.sub(r"^%YAML.*", "", text, flags=re.MULTILINE)
    try:
        storage = cv2.FileStorage(text, cv2.FILE_STORAGE_READ | cv2.FILE_STORAGE_MEMORY)
    except (cv2.error, SystemError):
        raise ValueError("OpenCV cannot parse it") from None
    entries: dict[str, np.ndarray | str] = {}
    for key in storage.root().keys():  # noqa: SIM118 (not a dict)
        node, name = storage.getNode(key), re.sub(r"[\W_]", "", key.lower())
        if node.isMap() and not node.getNode("data").empty():
            try:
                entries[name] = node.mat()
            except cv2.error:
                raise ValueError(f"the rows, cols, dt and data of '{key}' do not make a matrix") from None
        elif node.isSeq():
            entries[name] = np.array([node.at(index).real() for index in range(node.size())])
        elif not node.isMap():
            entries[name] = node.string() if node.isString() else np.array(node.real())
    return entries


class Entries:
    """The files' values, looked up by any of their usual names."""

    def __init__(self, documents: list[Document]) -> None:
        self.values: dict[str, np.ndarray | str] = {}
        for document in documents:
            entries = _entries(document)
            for key in entries.keys() & self.values.keys():
                if np.size(entries[key]) > 2 and not np.array_equal(entries[key], self.values[key]):
                    raise ValueError(f"the files disagree about '{key}'; name the right ones with --calibration")
            self.values |= entries

    def find(self, *names: str) -> np.ndarray | None:
        return next((numbers(self.values[name]) for name in names if name in self.values), None)

    def both(self, names: tuple[str, ...]) -> list[np.ndarray]:
        keys = ([key for n in names for side in sides for key in (n + side, side + n)] for sides in SIDES)
        found = [array for choices in keys if (array := self.find(*choices)) is not None]
        return found if len(found) == 2 else []

    @property
    def size(self) -> Size | None:
        stated = self.find("imagesize", "size", "resolution")
        width, height = (self.find(f"image{n}", n, f"left{n}", f"camera{n}") for n in ("width", "height"))
        if width is not None and height is not None:
            stated = np.concatenate([width, height])
        return None if stated is None else size_from(stated)

    @property
    def fisheye(self) -> bool:
        flag = self.values.get("fisheye", self.values.get("fisheyemodel", 0))
        words = {value.lower() for value in self.values.values() if isinstance(value, str)}
        return bool(np.any(flag == 1) or words & {"fisheye", "equidistant"})


def read_single(document: Document, frames: FrameFacts) -> SingleCamera | None:
    entries = Entries([document])
    matrix, distortion = entries.find(*MATRIX), entries.find(*DISTORTION)
    if matrix is None or distortion is None:
        return None
    return lens_from(entries.size or frames.size, matrix, distortion, entries.fisheye), entries.size is not None


def read(documents: list[Document], frames: FrameFacts) -> Calibration:
    entries = Entries(documents)
    find, both, size = entries.find, entries.both, entries.size or frames.size
    lenses = [lens_from(size, *raw, entries.fisheye) for raw in zip(both(MATRIX), both(DISTORTION))]
    projections, rotations = both(PROJECTION), both(RECTIFICATION)
    rotation, translation = find(*ROTATION), find(*TRANSLATION)
    if lenses and projections and rotations:
        rectification = stated_rectification(lenses, rotations, rig_from_projections(size, *projections))
    elif lenses and rotation is not None and translation is not None:
        matrix = cv2.Rodrigues(rotation)[0] if rotation.size == 3 else rotation_from(rotation)
        rectification = Rectification.of_pose(lenses[0], lenses[1], matrix, numbers(translation, 3))
    elif projections:
        rectification = Rectification.unneeded(rig_from_projections(size, *projections))
    else:
        raise ValueError(
            "it needs M1, D1, M2, D2 (or K1, K2) and R, T; if they are in two files, give --calibration twice"
        )
    return Calibration(
        rectification,
        states_size=entries.size is not None,
        states_unit=False,
        states_rectified=bool(projections and (rotations or not lenses)),
        numbered=True,
    )
