"""The arrays that OpenCV's calibration functions return, under their usual names, in one file or several."""

import re
from collections.abc import Iterable
from itertools import product
from typing import Any

import numpy as np

from fusedepth.calibration.arrays import named_values, plain
from fusedepth.calibration.fitting import MAX_OFF_CENTRE
from fusedepth.calibration.formats import (
    Calibration,
    Document,
    FrameFacts,
    lens_from,
    numbers,
    rig_from_projections,
    rotation_from,
    single_camera,
    size_from,
    stated_rectification,
    tells_lens_model,
)
from fusedepth.geometry.camera import Size
from fusedepth.geometry.rectification import Rectification

SIDES = (("left", "right"), ("l", "r"), ("0", "1"), ("1", "2"))
MATRIX = "m k cm mtx matrix cammatrix cameramatrix intrinsic intrinsics intrinsicmatrix".split()
DISTORTION = (
    "d dist distcoef distcoefs distcoeff distcoeffs distcoefficients distortion distortioncoeffs distortioncoefficients"
).split()
RECTIFICATION = "r rect rectification rectificationmatrix".split()
PROJECTION = "p proj projmatrix projection projectionmatrix".split()
ROTATION = "r rot rotation rotationmatrix stereorotation om".split()
TRANSLATION = "t trans translation translationvector translationmatrix stereotranslation".split()
SIZE = "imagesize imgsize framesize size resolution imageshape imgshape dim".split()
MODEL_WORDS = dict.fromkeys(("fisheye", "equidistant", "kannalabrandt", "kannalabrandt8", "opencvfisheye"), True) | (
    dict.fromkeys(("plumbbob", "radtan", "radialtangential"), False)
)


def _sided(names: Iterable[str]) -> list[tuple[str, str]]:
    """The pairs of keys that the two cameras' arrays may have."""
    forms = ("{name}{side}", "{side}{name}", "cam{side}{name}", "camera{side}{name}")
    return [
        (form.format(name=name, side=first), form.format(name=name, side=second))
        for name, (first, second), form in product(names, SIDES, forms)
    ]


_PROJECTION_PAIRS = _sided(PROJECTION)
_MATRIX_KEYS, _DISTORTION_KEYS, _OTHER_KEYS = (
    {*names, *(key for pair in _sided(names) for key in pair)}
    for names in (MATRIX, DISTORTION, RECTIFICATION + PROJECTION + ROTATION + TRANSLATION + SIZE)
)


def _array_keys(documents: list[Document]) -> set[str]:
    """Found without parsing, since any JSON or YAML may lie beside footage."""
    key = r"""(?<![\w.-])([\w.-]++)["']?[ \t]*+:\s*+(?:[\[{&*!]|-\s|(?:rows|cols|data)\s*+:)"""
    return {plain(name) for document in documents for name in re.findall(key, document.text)}


def holds_part(document: Document) -> bool:
    return bool(_array_keys([document]) & (_MATRIX_KEYS | _DISTORTION_KEYS | _OTHER_KEYS))


def hold_cameras(documents: list[Document], posed: bool) -> bool:
    keys = _array_keys(documents)
    needed = [_MATRIX_KEYS, _DISTORTION_KEYS] + [set(TRANSLATION)] * posed
    return all(keys & one for one in needed) or any(map(keys.issuperset, _PROJECTION_PAIRS))


class Entries:
    """The files' values, looked up by any of their usual names."""

    def __init__(self, documents: list[Document]) -> None:
        self.values: dict[str, Any] = {}
        self.by_file_name: dict[str, Any] = {}  # from one file a camera, such as left.npz
        for document in documents:
            entries = named_values(document)
            side = re.search("left|right", document.path.stem.lower())
            if side and len(documents) > 1 and entries.keys() & set(MATRIX):
                self.by_file_name |= {side[0] + key: value for key, value in entries.items()}
                entries = {key: value for key, value in entries.items() if key in SIZE or np.isscalar(value)}
            for key in entries.keys() & self.values.keys():
                if np.size(entries[key]) > 2 and not np.array_equal(entries[key], self.values[key]):
                    raise ValueError(f"the files disagree about '{key}'; name the right ones with --calibration")
            self.values |= entries

    def find(self, *names: str) -> np.ndarray | None:
        return next((numbers(self.values[name]) for name in names if name in self.values), None)

    def both(self, names: Iterable[str]) -> list[np.ndarray]:
        for values, pair in product((self.values, self.by_file_name), _sided(names)):
            if values.keys() >= set(pair):
                return [numbers(values[key]) for key in pair]
        return []

    def size(self, matrices: list[np.ndarray], frames: Size) -> Size | None:
        starts = "image", "img", "", "left", "camera"
        width, height = (self.find(*(start + name for start in starts)) for name in ("width", "height"))
        if width is not None and height is not None:
            return size_from([width, height])
        if (stated := self.find(*SIZE, *(f"left{name}" for name in SIZE))) is None:
            return None
        # An array's shape is often saved as the size, height first. The principal point tells which it is.
        size, centre = size_from(stated[:2]), matrices[0].reshape(3, -1)[:2, 2]
        off_centre = {one: np.abs(centre / one - 0.5).max() for one in (size, (size[1], size[0]))}
        return frames if off_centre.get(frames, 1) <= MAX_OFF_CENTRE else min(off_centre, key=off_centre.__getitem__)

    @property
    def fisheye(self) -> bool | None:
        """None if the files do not say."""
        for key in self.values.keys() & {"fisheye", "fisheyemodel", "isfisheye", "usefisheye"}:
            return str(np.squeeze(self.values[key])).lower() in ("1", "1.0", "true", "yes")
        words = {plain(value) for value in self.values.values() if isinstance(value, str)}
        return max((MODEL_WORDS[word] for word in words & MODEL_WORDS.keys()), default=None)


def read_single(documents: list[Document], frames: FrameFacts) -> Calibration | None:
    entries = Entries(documents)
    matrix, distortion = entries.find(*MATRIX), entries.find(*DISTORTION)
    matrices, distortions = entries.both(MATRIX), entries.both(DISTORTION)
    if matrices and distortions and entries.find(*TRANSLATION) is None and not entries.both(PROJECTION):
        matrix, distortion = matrices[frames.is_second_camera], distortions[frames.is_second_camera]
    if matrix is None or distortion is None:
        return None
    size = entries.size([matrix], frames.size)
    lens = lens_from(size or frames.size, matrix, distortion, bool(entries.fisheye))
    return single_camera(lens, size is not None, entries.fisheye is not None or tells_lens_model(distortion))


def read(documents: list[Document], frames: FrameFacts) -> Calibration:
    entries = Entries(documents)
    matrices, distortions, projections, rotations = map(entries.both, (MATRIX, DISTORTION, PROJECTION, RECTIFICATION))
    rotation, translation = entries.find(*ROTATION), entries.find(*TRANSLATION)
    is_posed = bool(matrices and distortions) and rotation is not None and translation is not None
    if is_posed and any(np.diag(rotation_from(turn)).min() < 0 for turn in rotations):
        projections = []  # this rectification turns the frames over
    if not is_posed and not projections:
        raise ValueError(
            "it needs M1, D1, M2, D2 (or K1, K2) and R, T; if they are in several files, give --calibration for "
            "each; or type them into a rig file, which docs/calibrations.md describes"
        )
    stated_size = entries.size(matrices or projections, frames.size)
    size = stated_size or frames.size
    lenses = [lens_from(size, *raw, bool(entries.fisheye)) for raw in zip(matrices, distortions)]
    if lenses and projections and rotations:
        rectification = stated_rectification(lenses, rotations, rig_from_projections(size, *projections))
    elif is_posed:
        rectification = Rectification.of_pose(lenses[0], lenses[1], rotation_from(rotation), numbers(translation, 3))
    else:
        rectification = Rectification.unneeded(rig_from_projections(size, *projections))
    return Calibration(
        rectification,
        states_size=stated_size is not None,
        states_unit=False,
        states_rectified=bool(projections and (rotations or not lenses)),
        states_lens_model=not rectification.is_needed or entries.fisheye is not None or tells_lens_model(*distortions),
        numbered=True,
    )
