"""What `fusedepth check` says and shows about footage."""

from dataclasses import replace

import cv2
import numpy as np

from fusedepth.geometry.camera import size_text
from fusedepth.geometry.view import resize
from fusedepth.inspection.footage import Footage
from fusedepth.media.colours import write_label

TRUSTED_DISPARITY_PX = 2.5  # matching is good to a quarter of a pixel, which is a tenth of this
PICTURE_VIEW_WIDTH = 900
MAX_LISTED = 6


def figures(footage: Footage) -> dict[str, object]:
    """Lengths are None without a calibration, and the scene's figures None after a fault."""
    rig, width = footage.rig, footage.rig.left.width
    row_error_px = footage.agreement.row_error_px
    measured, metric = footage.fault is None, footage.is_metric
    focal_baseline = rig.left.fx * rig.baseline_m
    return {
        "name": footage.recording.name,
        "pairs": len(footage.recording.pairs),
        "size": list(footage.rectification.frame_size),
        "focal_px": rig.left.fx if metric else None,
        "baseline_m": rig.baseline_m if metric else None,
        "row_error_px": row_error_px if np.isfinite(row_error_px) else None,
        "disparity_px": [(footage.parallax(at) - rig.offset) * width for at in (0.02, 0.98)] if measured else None,
        "trusted_depth_m": (
            [focal_baseline / (footage.max_parallax * width), focal_baseline / TRUSTED_DISPARITY_PX]
            if measured and metric
            else None
        ),
        "exposure_ratio": footage.exposure_ratio,
    }


def summary_json(footage: list[Footage]) -> dict[str, object]:
    """The largest recording's figures, but all the pairs and the worst row error."""
    largest = max(footage, key=lambda one: len(one.recording.pairs))
    return figures(largest) | {
        "pairs": sum(len(one.recording.pairs) for one in footage),
        "row_error_px": max(one.agreement.row_error_px for one in footage),
        "recordings": [figures(one) for one in footage],
    }


def describe_footage(footage: Footage) -> list[str]:
    recording, rig, values = footage.recording, footage.rig, figures(footage)
    kind = "rectified"
    if footage.rectification.is_needed:
        kind = "raw fisheye" if footage.rectification.lenses[0].fisheye else "raw"
    bits = f"{footage.white_level.bit_length()}-bit" if footage.white_level else None
    details = ", ".join(filter(None, (kind, recording.layout, bits)))
    lines = [
        f"{recording.name}: {len(recording.pairs)} pairs of {size_text(footage.rectification.frame_size)} ({details})"
    ]
    if footage.is_metric:
        origin = ", ".join(document.path.name for document in recording.calibration) or "the options"
        lines.append(f"baseline {rig.baseline_m:.4f} m, focal length {rig.left.fx:.1f} px, from {origin}")
    else:
        lines.append("no calibration: the model will give relative disparity, not metres")
    measures = [f"row error {footage.agreement.row_error_px:.2f} px"]
    if isinstance(disparity := values["disparity_px"], list):
        measures.append("disparity {:.0f} to {:.0f} px".format(*disparity))
    if isinstance(depth := values["trusted_depth_m"], list):
        measures.append("depth trusted from {:.1f} to {:.0f} m".format(*depth))
    measures.append(f"exposure mismatch {footage.exposure_ratio - 1:+.0%}")
    lines.append(", ".join(measures))
    if footage.masks:
        lines.append(f"the mask hides {np.mean(footage.masks[0] == 0):.0%} of the left frame")
    if footage.rectification.is_needed:
        view = footage.rectification.views()[0]
        z_ratio = replace(view, lens=view.lens.resized((64, 64))).way_back[1]
        lines.append(f"rectifying keeps {np.isfinite(z_ratio).mean():.0%} of the left frame; the rest gets no depth")
    return lines + recording.notes


def summary_text(footage: list[Footage]) -> str:
    blocks = ["\n  ".join(describe_footage(one)) for one in footage[:MAX_LISTED]]
    if len(footage) > 1:
        blocks.append(f"In all: {sum(len(one.recording.pairs) for one in footage)} pairs from {len(footage)} rigs.")
    return "\n".join(blocks)


def check_picture(footage: list[Footage]) -> np.ndarray:
    """One rectified pair for each recording, faulty ones first, with row lines and stereo distances."""
    shown = sorted(footage, key=lambda one: one.fault is None)[:MAX_LISTED]
    return np.vstack([_annotated_pair(one) for one in shown])


def _annotated_pair(footage: Footage) -> np.ndarray:
    (frames, pixels), rig = footage.example, footage.rig
    scale = PICTURE_VIEW_WIDTH / rig.left.width
    size = PICTURE_VIEW_WIDTH, round(rig.left.height * scale)
    picture = np.hstack(
        [resize(view.resample(frame), size) for view, frame in zip(footage.rectification.views(), frames)]
    )
    picture[20::40] = picture[20::40] // 2 + np.array([0, 127, 0], np.uint8)

    pixels = footage.agreement.on_row(pixels)
    disparity_px = pixels[:, 0, 0] - pixels[:, 1, 0]
    cells = (pixels[:, 0] * scale // (150, 80)) @ (1, 100)
    for cell in np.unique(cells):
        members = np.flatnonzero(cells == cell)
        match = members[np.argsort(disparity_px[members])[len(members) // 2]]  # the median is seldom a false match
        depth_m = rig.depth_m_from_disparity(disparity_px[match] / rig.left.width)
        if len(members) < 3 or not np.isfinite(depth_m):
            continue
        left, right = np.rint(pixels[match] * scale + [(0, 0), (size[0], 0)]).astype(int).tolist()
        for point in (left, right):
            cv2.circle(picture, point, 4, (255, 220, 0), 2, cv2.LINE_AA)
        text = f"{depth_m:.3g} m" if footage.is_metric else f"{disparity_px[match]:.1f} px"
        write_label(picture, text, (left[0] + 9, left[1] - 4))
    return picture
