"""KITTI's three protocols, as docs/evaluation.md defines them."""

from functools import partial
from pathlib import Path

import numpy as np

from fusedepth.calibration import blamed_on, kitti, load_documents, read_calibration
from fusedepth.calibration.formats import Document, FrameFacts
from fusedepth.errors import UserError
from fusedepth.evaluation.depth_maps import read_depth_map
from fusedepth.evaluation.frames import MIN_DEPTH_M, Frame, Truth
from fusedepth.files import read_text
from fusedepth.geometry.camera import Rig
from fusedepth.media.images import images_in
from fusedepth.recordings.lists import read_list

CAP_M = 80.0
NOMINAL_BASELINE_M = 0.54
PNG_SCALE = 256
GARG_CROP = (0.40810811, 0.99189189, 0.03594771, 0.96405229)  # top, bottom, left, right


def _rig(path: Path, truth: np.ndarray | None = None) -> Rig:
    size = (truth.shape[1], truth.shape[0]) if truth is not None else (1242, 375)
    return read_calibration(load_documents([path]), FrameFacts(size)).rectification.rig


def kitti2015_frames(data: Path, listed: Path | None, cap_m: float) -> list[Frame]:
    root = data / "training" if (data / "training").is_dir() else data
    images = [left for left, _ in read_list(listed, data)] if listed else images_in(root / "image_2")
    images = [image for image in images if not image.stem.endswith("_11")]  # the flow task's second frames
    if not images:
        raise UserError(f"{data}: has no training/image_2 with images, so it is not KITTI 2015's layout.")
    return [
        Frame(image, partial(_kitti2015_truth, root, image.stem, cap_m), None, position)
        for position, image in enumerate(images)
    ]


def _kitti2015_truth(root: Path, stem: str, cap_m: float) -> Truth:
    disparity_px = read_depth_map(root / "disp_noc_0" / f"{stem}.png", PNG_SCALE)
    rig = _rig(root / "calib_cam_to_cam" / f"{stem.split('_')[0]}.txt", disparity_px)
    depth_m = np.zeros(disparity_px.shape)
    np.divide(rig.left.fx * NOMINAL_BASELINE_M, disparity_px, out=depth_m, where=disparity_px > 0, dtype=float)
    return Truth(depth_m, rig, cap_m, NOMINAL_BASELINE_M)


def _listed_images(data: Path, listed: Path | None) -> list[Path]:
    if data.is_file():
        data, listed = data.parent, data
    listed = listed or data / "test_files.txt"
    if not listed.is_file():
        raise UserError(f"{listed}: no such file. Name the test frames' list with --list.")
    images = [left.absolute() for left, _ in read_list(listed, data)]
    if odd := [image for image in images if image.parent.parent.name != "image_02"]:
        raise UserError(f"{listed}: {odd[0]} is not in KITTI's raw layout (DATE/DRIVE/image_02/data).")
    return images


def eigen_frames(data: Path, listed: Path | None, cap_m: float) -> list[Frame]:
    return [
        Frame(image, partial(_lidar_truth, image, cap_m), image.parents[2].name, position)
        for position, image in enumerate(_listed_images(data, listed))
    ]


def _lidar_truth(image: Path, cap_m: float) -> Truth:
    drive, day = image.parents[2], image.parents[3]
    rig = _rig(day / "calib_cam_to_cam.txt")
    documents = [
        Document(day / name, read_text(day / name)) for name in ("calib_cam_to_cam.txt", "calib_velo_to_cam.txt")
    ]
    with blamed_on(documents):
        cameras, lidar = (kitti.entries(document.text) for document in documents)
        pose = cameras["R_rect_00"].reshape(3, 3) @ np.column_stack([lidar["R"].reshape(3, 3), lidar["T"]])
        projection = cameras["P_rect_02"].reshape(3, 4) @ np.vstack([pose, [0, 0, 0, 1]])
    scan = drive / "velodyne_points" / "data" / f"{image.stem}.bin"
    if not scan.is_file() or scan.stat().st_size % 16:
        raise UserError(f"{scan}: missing or truncated. The eigen protocol needs each frame's lidar scan.")
    width, height = rig.left.size
    depth_m = depth_from_lidar(np.fromfile(scan, np.float32).reshape(-1, 4), projection, width, height)

    top, bottom, left, right = (np.array(GARG_CROP) * (height, height, width, width)).astype(int)
    keep = np.zeros(depth_m.shape, bool)
    keep[top:bottom, left:right] = True
    return Truth(np.where(keep & (depth_m > MIN_DEPTH_M) & (depth_m < cap_m), depth_m, 0), rig, cap_m)


def depth_from_lidar(points: np.ndarray, projection: np.ndarray, width: int, height: int) -> np.ndarray:
    """(N, 4) points -> (H, W) forward distance of the nearest one in each pixel, or infinity."""
    ahead = points[points[:, 0] >= 0, :3].astype(float)
    projected = ahead @ projection[:, :3].T + projection[:, 3]
    # The published figures all count pixels from 1, and measure from the lidar, not the camera.
    columns, rows = (np.round(projected[:, :2] / projected[:, 2:]) - 1).T
    inside = (columns >= 0) & (columns < width) & (rows >= 0) & (rows < height)
    depth_m = np.full((height, width), np.inf)
    np.minimum.at(depth_m, (rows[inside].astype(int), columns[inside].astype(int)), ahead[inside, 0])
    return depth_m


def eigen_improved_frames(data: Path, listed: Path | None, cap_m: float) -> list[Frame]:
    frames = []
    for position, image in enumerate(_listed_images(data, listed)):
        drive, root = image.parents[2], image.parents[4]
        # Merged into the raw tree, or as data_depth_annotated.zip unpacks.
        places = (drive, root / "train" / drive.name, root / "val" / drive.name)
        maps = [place / "proj_depth" / "groundtruth" / "image_02" / f"{image.stem}.png" for place in places]
        if found := [path for path in maps if path.is_file()]:
            frames.append(Frame(image, partial(_improved_truth, found[0], drive.parent, cap_m), drive.name, position))
    if not frames:
        raise UserError(
            f"{data}: no listed frame has a proj_depth/groundtruth map. Unpack data_depth_annotated.zip there."
        )
    return frames


def _improved_truth(path: Path, day: Path, cap_m: float) -> Truth:
    return Truth(read_depth_map(path, PNG_SCALE), _rig(day / "calib_cam_to_cam.txt"), cap_m)
