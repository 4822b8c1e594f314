"""The picture that shows footage as it was understood."""

from pathlib import Path

import cv2
import numpy as np

from fusedepth.errors import UserError
from fusedepth.geometry.view import resize
from fusedepth.inspection.footage import Footage
from fusedepth.inspection.summary import MAX_LISTED
from fusedepth.media.colours import write_label
from fusedepth.media.images import decode_image, write_image

PICTURE_VIEW_WIDTH = 900
FIRST_LINE = 20


def is_free_for_picture(path: Path) -> bool:
    """Nothing is there but, at most, an earlier check's picture, which its width and green line give away."""
    if not path.exists():
        return True
    try:
        picture = decode_image(path)
    except UserError:
        return False
    if picture.shape[1] != 2 * PICTURE_VIEW_WIDTH or len(picture) <= 2 * FIRST_LINE:
        return False
    above, line, below = picture[[FIRST_LINE - 4, FIRST_LINE, FIRST_LINE + 4]] @ np.array([-0.5, 1, -0.5])
    return bool(np.quantile(line - np.maximum(above, below), 0.2) > 20)


def save_check_picture(path: Path, footage: list[Footage]) -> bool:
    """Whether it was saved: someone else's file is left alone."""
    if is_free := is_free_for_picture(path):
        write_image(path, check_picture(footage))
    return is_free


def check_picture(footage: list[Footage]) -> np.ndarray:
    """One rectified pair or frame for each recording, faulty ones first, with row lines and measured distances."""
    shown = sorted(footage, key=lambda one: one.fault is None)[:MAX_LISTED]
    return np.vstack([_annotated_pair(one) for one in shown])


def _annotated_pair(footage: Footage) -> np.ndarray:
    (frames, pixels), rig = footage.example, footage.rig
    width = 2 * PICTURE_VIEW_WIDTH // len(frames)
    scale = width / rig.left.width
    size = width, round(rig.left.height * scale)
    picture = np.hstack(
        [resize(view.resample(frame), size) for view, frame in zip(footage.rectification.views(), frames)]
    )
    lines = slice(FIRST_LINE, None, 40 if len(frames) > 1 else len(picture))
    picture[lines] = picture[lines] // 2 + np.array([0, 127, 0], np.uint8)

    disparity_px = pixels[:, 0, 0] - pixels[:, 1, 0]
    cells = (pixels[:, 0] * scale // (150, 80)) @ (1, 100)
    for cell in np.unique(cells):
        members = np.flatnonzero(cells == cell)
        match = members[np.argsort(disparity_px[members])[len(members) // 2]]  # the median is seldom a false match
        depth_m = rig.depth_m_from_disparity(disparity_px[match] / rig.left.width)
        if len(members) < 3 or not np.isfinite(depth_m):
            continue
        left, right = np.rint(pixels[match] * scale + [(0, 0), (size[0], 0)]).astype(int).tolist()
        for point in (left, right)[: len(frames)]:
            cv2.circle(picture, point, 4, (255, 220, 0), 2, cv2.LINE_AA)
        text = f"{depth_m:.3g} m" if footage.is_metric else f"{disparity_px[match]:.1f} px"
        write_label(picture, text, (left[0] + 9, left[1] - 4))
    return picture
