"""Named arrays, whatever holds them: OpenCV's FileStorage, JSON, YAML or NumPy's files. Nothing is unpickled."""

import json
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import suppress
from io import BytesIO
from pathlib import Path
from tokenize import TokenError
from typing import Any

import cv2
import numpy as np

from fusedepth.calibration.formats import Document
from fusedepth.errors import UserError

STORAGE_SIGNATURE = r"opencv-matrix|<opencv_storage>"
NUMPY_SUFFIXES = (".npy", ".npz")
MAX_ARRAY_BYTES = 4096  # larger ones are remapping tables and board corners
_GROUP = re.compile(r"(?:cam|camera)?(left|right|[lr012])(?:cam|camera)?")


def plain(key: object) -> str:
    """Authors choose their own keys, so these are compared in lower case, without punctuation."""
    return re.sub(r"[\W_]", "", str(key).lower())


def numpy_as_json(path: Path) -> str:
    """The small arrays of an .npz file, or the one of an .npy file under the file's name."""
    try:
        if path.suffix.lower() == ".npy":
            contents = {path.stem: path.read_bytes()} if path.stat().st_size <= MAX_ARRAY_BYTES else {}
        else:
            with zipfile.ZipFile(path) as archive:
                small = [entry for entry in archive.infolist() if entry.file_size <= MAX_ARRAY_BYTES]
                contents = {Path(entry.filename).stem: archive.read(entry) for entry in small}
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError):
        raise UserError(f"{path}: damaged, or not an .npz file. Save it again with numpy.savez.") from None
    arrays = {}
    for name, content in contents.items():
        with suppress(ValueError, MemoryError, TokenError):  # pickled objects, above all
            array = np.lib.format.read_array(BytesIO(content), allow_pickle=False)
            if 0 < array.size <= MAX_ARRAY_BYTES:
                arrays[name] = array.tolist()
    return json.dumps(arrays, default=str)


def storage_tree(document: Document) -> dict[str, Any]:
    text = document.text.strip().replace("\t", "    ") + "\n"
    if text[0] not in "<{":
        text = "%YAML:1.0\n" + re.sub(r"%YAML.*", "", text)
    try:
        storage = cv2.FileStorage(text, cv2.FILE_STORAGE_READ | cv2.FILE_STORAGE_MEMORY)
    except (cv2.error, SystemError):
        raise ValueError("OpenCV cannot parse it") from None
    return _node_value(storage.root())


def _node_value(node: cv2.FileNode) -> Any:
    if node.isSeq():
        return [_node_value(node.at(index)) for index in range(node.size())]
    if not node.isMap():
        return node.string() if node.isString() else node.real()
    if node.getNode("dt").empty():
        return {key: _node_value(node.getNode(key)) for key in node.keys()}  # noqa: SIM118 (not a dict)
    try:
        return node.mat()
    except cv2.error:
        raise ValueError(f"the rows, cols, dt and data of '{node.name()}' do not make a matrix") from None


def named_values(document: Document) -> dict[str, Any]:
    """By plain key. A group that names a camera lends its keys that side: left: {K: ...} gives "leftk"."""
    if document.has(STORAGE_SIGNATURE):
        return dict(_leaves(storage_tree(document)))
    return dict(_leaves(json.loads(document.text) if document.has(r"\A\s*\{\s*\"") else document.yaml()))


def _leaves(tree: dict[Any, Any], side: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in tree.items():
        if not isinstance(value, dict):
            yield side + plain(key), value
        elif "data" in value:
            yield side + plain(key), value["data"]
        else:
            group = _GROUP.fullmatch(plain(key))
            yield from _leaves(value, group[1] if group else side)
