"""What `fusedepth check` says about footage."""

from dataclasses import dataclass, replace

import numpy as np

from fusedepth.geometry.camera import Size, size_text
from fusedepth.geometry.whole_picture import whole_picture
from fusedepth.inspection.footage import Footage

TRUSTED_DISPARITY_PX = 2.5  # matching is good to a quarter of a pixel, which is a tenth of this
MAX_LISTED = 6


@dataclass(frozen=True)
class Figures:
    """Lengths are None without a calibration, and the scene's figures None after a fault."""

    name: str
    pairs: int
    size: Size
    focal_px: float | None
    baseline_m: float | None
    row_error_px: float
    disparity_px: tuple[float, float] | None
    trusted_depth_m: tuple[float, float] | None
    """The range that the rig can measure."""
    exposure_ratio: float


def figures(footage: Footage) -> Figures:
    rig, width = footage.rig, footage.rig.left.width
    measured, metric = footage.fault is None, footage.is_metric
    disparity_px = depth_m = None
    if measured:
        far, near = ((footage.parallax(at) - rig.offset) * width for at in (0.02, 0.98))
        disparity_px = far, near
    if measured and metric:
        focal_baseline = rig.left.fx * rig.baseline_m
        depth_m = focal_baseline / (footage.max_parallax * width), focal_baseline / TRUSTED_DISPARITY_PX
    return Figures(
        name=footage.recording.name,
        pairs=len(footage.recording.pairs),
        size=footage.rectification.frame_size,
        focal_px=rig.left.fx if metric else None,
        baseline_m=rig.baseline_m if metric else None,
        row_error_px=footage.agreement.row_error_px,
        disparity_px=disparity_px,
        trusted_depth_m=depth_m,
        exposure_ratio=footage.exposure_ratio,
    )


def describe_footage(footage: Footage) -> list[str]:
    recording, rig, values = footage.recording, footage.rig, figures(footage)
    kind = "rectified"
    is_raw = not footage.rectification.views(whole_picture(footage.rectification))[0].is_resize
    if is_raw:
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
    if values.disparity_px:
        measures.append("disparity {:.0f} to {:.0f} px".format(*values.disparity_px))
    if values.trusted_depth_m:
        measures.append("the rig can measure from {:.1f} to {:.0f} m".format(*values.trusted_depth_m))
    measures.append(f"exposure mismatch {footage.exposure_ratio - 1:+.0%}")
    lines.append(", ".join(measures))
    if footage.masks:
        lines.append(f"the mask hides {np.mean(footage.masks[0] == 0):.0%} of the left frame")
    if is_raw:
        view = footage.rectification.views(whole_picture(footage.rectification))[0]
        z_ratio = replace(view, lens=view.lens.resized((64, 64))).way_back[1]
        lines.append(f"a model will give depth for {np.isfinite(z_ratio).mean():.0%} of the left frame")
    return [*lines, *recording.notes, *footage.notes]


def summary_text(footage: list[Footage]) -> str:
    blocks = ["\n  ".join(describe_footage(one)) for one in footage[:MAX_LISTED]]
    if len(footage) > 1:
        blocks.append(f"In all: {sum(len(one.recording.pairs) for one in footage)} pairs from {len(footage)} rigs.")
    return "\n".join(blocks)
