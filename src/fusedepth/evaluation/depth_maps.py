"""The `depth` protocol: the user's own images against their depth maps."""

import re
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from fusedepth.errors import UserError
from fusedepth.evaluation.frames import Frame, Truth
from fusedepth.files import children
from fusedepth.media.images import check_size, decode_image, images_in
from fusedepth.prediction.writers import PNG_SCALE_KEY
from fusedepth.recordings.folders import pair_files, sequence_name
from fusedepth.recordings.lists import read_list

MAP_SUFFIXES = (".npy", ".pfm", ".png")
IMAGE_FOLDERS = ("images", "image", "rgb", "color", "left")
DEPTH_FOLDERS = ("depth", "depths", "truth", "gt", "groundtruth")


def read_depth_map(path: Path, png_scale: float | None) -> np.ndarray:
    """(H, W) float32, with 0 where the value is unknown. `png_scale` is a PNG's units in a metre."""
    if path.suffix.lower() == ".png":
        pixels = decode_image(path)
        if pixels.dtype != np.uint16:
            raise UserError(f"{path}: a depth map in PNG must have 16 bits.")
        with Image.open(path) as image:
            scale = png_scale or float(image.info.get(PNG_SCALE_KEY, 0))
        if not scale:
            raise UserError(
                f"{path}: does not state its unit. Pass --png-scale: 1000 for millimetres, 256 for KITTI's."
            )
        return pixels[..., 0] / np.float32(scale)
    try:
        values = _read_pfm(path) if path.suffix.lower() == ".pfm" else np.load(path, mmap_mode="r").squeeze()
    except (OSError, ValueError, EOFError, AttributeError):
        raise UserError(f"{path}: missing, truncated or not a depth map.") from None
    if values.ndim != 2 or values.dtype.kind != "f":
        raise UserError(f"{path}: must hold one (H, W) array of floats, in metres.")
    check_size(values.shape[1], values.shape[0], path)
    return np.where(np.isfinite(values) & (values > 0), values, 0).astype(np.float32)


def _read_pfm(path: Path) -> np.ndarray:
    # OpenCV divides by the header's scale, of which only the sign (the byte order) is meaningful.
    with path.open("rb") as file:
        header = re.match(rb"Pf\s+(\d+)\s+(\d+)\s+(\S+)\r?\s", file.read(100))
    if header is None:
        raise ValueError
    order = "<f4" if float(header[3]) < 0 else ">f4"
    return np.memmap(path, order, "r", header.end(), (int(header[2]), int(header[1])))[::-1]


def depth_frames(
    data: Path, listed: Path | None, cap_m: float, maps: Path | None, png_scale: float | None
) -> list[Frame]:
    folders = {entry.name.lower(): entry for entry in children(data) if entry.is_dir()}
    image_folder = next((folders[name] for name in IMAGE_FOLDERS if name in folders), data)
    maps = maps or next((folders[name] for name in DEPTH_FOLDERS if name in folders), image_folder)
    images = [left for left, _ in read_list(listed, data)] if listed else images_in(image_folder)
    suffixes = MAP_SUFFIXES[:2] if maps == image_folder else MAP_SUFFIXES
    truths = [path for path in children(maps) if path.suffix.lower() in suffixes]
    pairs = [pair for pair in pair_files(images, truths) if pair.left]
    if not pairs or any(pair.right is None for pair in pairs):
        lacking = next((f"{pair.left} has no depth map" for pair in pairs if not pair.right), "found no images")
        raise UserError(
            f"{data}: {lacking}. Put images in images/ and maps of the same names (npy, 16-bit PNG or PFM) in "
            "depth/, or name the maps' folder with --depth."
        )
    if png_scale and not any(pair.right and pair.right.suffix.lower() == ".png" for pair in pairs):
        raise UserError(f"{maps}: --png-scale cannot apply, since no map is a PNG. The other kinds hold metres.")
    return [
        Frame(pair.left, partial(_truth, pair.right, png_scale, cap_m), sequence_name(pair.left), position)
        for position, pair in enumerate(pairs)
        if pair.left and pair.right
    ]


def _truth(path: Path, png_scale: float | None, cap_m: float) -> Truth:
    depth_m = read_depth_map(path, png_scale)
    return Truth(np.where(depth_m <= cap_m, depth_m, 0), cap_m=cap_m)


def resized_depth(depth_m: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Disparity is what gets interpolated."""
    return depth_m if depth_m.shape == shape else 1 / cv2.resize(1 / depth_m, shape[::-1])
