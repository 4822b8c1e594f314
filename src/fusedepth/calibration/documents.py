"""From files to calibration documents. One that cannot be read is never passed over."""

import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from fusedepth.calibration import oak, opencv, orb_slam, ros
from fusedepth.calibration.arrays import NUMPY_SUFFIXES, numpy_as_json
from fusedepth.calibration.formats import Document
from fusedepth.calibration.reading import READERS, reader_of
from fusedepth.errors import UserError
from fusedepth.files import MAX_SETTINGS_BYTES, check_length, children, read_text

TEXT_SUFFIXES = {".conf", ".ini", ".json", ".toml", ".txt", ".xml", ".yaml", ".yml"}
SUFFIXES = {*TEXT_SUFFIXES, *NUMPY_SUFFIXES}
CALIBRATION_NAMES = r"calib|camchain|[ie][nx]trinsic|stereo.?param|camera.?info|^rig$|^sn\d+$"
# Tools write these beside a calibration in one of the other formats, and people type rig files from them.
SECOND_CHOICE = "|".join((oak.SIGNATURE, orb_slam.SIGNATURE, ros.OST_SIGNATURE))


def unknown_format(path: Path) -> UserError:
    return UserError(
        f"{path}: not a calibration that fusedepth can read (KITTI, OpenCV, ROS, Kalibr, EuRoC, ZED, OAK, ORB-SLAM, "
        "Middlebury, Cityscapes). Type its values into a rig file, rig.toml, as docs/calibrations.md describes:\n"
        "  size = [640, 480]\n"
        "  rotation = [0.0, 0.01, 0.0]  # or three rows of three\n"
        "  translation_mm = [-120.0, 0.0, 0.0]\n"
        "  left.matrix = [[516.5, 0, 320.3], [0, 516.6, 240.8], [0, 0, 1]]\n"
        "  left.distortion = [-0.047, 0.078, 0, 0, 0]  # k1, k2, p1, p2, k3\n"
        "  right.matrix = [[511.8, 0, 317.3], [0, 513.1, 239.6], [0, 0, 1]]\n"
        "  right.distortion = [-0.062, 0.122, 0, 0, 0]\n"
        "  # One camera needs just size, matrix and distortion."
    )


def _is_signed(document: Document) -> bool:
    return any(document.has(signature) for signature, _ in READERS)


def _glimpse(path: Path) -> Document:
    """Enough to recognise a file by. Signatures are ASCII, so this works whatever its encoding and length."""
    if path.suffix.lower() in NUMPY_SUFFIXES:
        return Document(path, numpy_as_json(path))
    with path.open("rb") as file:
        start = file.read(MAX_SETTINGS_BYTES).replace(b"\0", b"").replace(b"\r", b"\n")
    return Document(path, start.decode("ascii", "ignore"))


def _document(glimpse: Document) -> Document:
    path = glimpse.path
    return glimpse if path.suffix.lower() in NUMPY_SUFFIXES else Document(path, read_text(path))


def load_documents(paths: Iterable[Path]) -> list[Document]:
    """Files that the user named. A folder stands for the calibration files in it."""
    documents = []
    for path in paths:
        if not path.is_dir() and not path.is_file():
            raise UserError(f"{path}: no such file.")
        found = recognised_in(path) if path.is_dir() else [_document(one) for one in [_glimpse(path)] if reader_of(one)]
        if not found:
            if path.suffix.lower() in TEXT_SUFFIXES:
                check_length(path)
            raise unknown_format(path)
        documents += found
    if documents and not any(map(_is_signed, documents)) and not opencv.hold_cameras(documents, posed=False):
        raise unknown_format(documents[0].path)
    return documents


def _glimpses(paths: Iterable[Path]) -> list[Document]:
    glimpses = []
    for path in paths:
        if path.suffix.lower() in SUFFIXES and path.is_file():
            with suppress(UserError, OSError):  # only its name can tell now: see `refuse_unread`
                glimpses.append(_glimpse(path))
    return glimpses


def _recognised(paths: Iterable[Path]) -> list[Document]:
    """The calibration among files that lie beside footage."""
    glimpses = _glimpses(paths)
    signed = list(filter(_is_signed, glimpses))
    found = [one for one in signed if not one.has(SECOND_CHOICE)] or signed
    if not found:
        parts = list(filter(opencv.holds_part, glimpses))
        whole = [one for one in parts if opencv.hold_cameras([one], posed=True)]
        found = whole or (parts if opencv.hold_cameras(parts, posed=True) else [])
    return list(map(_document, found))


def one_camera_in(folder: Path) -> list[Document]:
    """Plain arrays that describe a lens, though no rig."""
    parts = list(filter(opencv.holds_part, _glimpses(children(folder))))
    whole = [one for one in parts if opencv.hold_cameras([one], posed=False)]
    return list(map(_document, whole or (parts if opencv.hold_cameras(parts, posed=False) else [])))


def refuse_unread(paths: Iterable[Path]) -> None:
    """For files among which nothing was recognised: one that is named as a calibration is damaged or unknown."""
    for path in paths:
        if path.suffix.lower() in SUFFIXES and is_named_as_calibration(path):
            load_documents([path])  # for the reason, if it cannot even be opened
            raise unknown_format(path)


def is_named_as_calibration(path: Path) -> bool:
    # Notes, logs and lists of frames are .txt files too.
    names = r"^(calib|calibration|calib_cam_to_cam|ost)$" if path.suffix.lower() == ".txt" else CALIBRATION_NAMES
    return re.search(names, path.stem.lower()) is not None and not path.is_dir()


def recognised_in(folder: Path) -> list[Document]:
    # Kalibr writes the same cameras twice, before and after adding the IMU.
    documents = _recognised(children(folder))
    refined = [document for document in documents if "camchain-imucam" in document.path.name]
    return refined if len(refined) == 1 and all("camchain" in d.path.name for d in documents) else documents
