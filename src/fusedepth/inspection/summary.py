"""What `fusedepth check` says about footage."""

from dataclasses import dataclass, replace

import numpy as np

from fusedepth.geometry.camera import Size, size_text
from fusedepth.geometry.view import resize
from fusedepth.geometry.whole_picture import whole_picture
from fusedepth.inspection.footage import Footage
from fusedepth.inspection.moving import MovingFootage
from fusedepth.inspection.stereo import StereoFootage

TRUSTED_DISPARITY_PX = 2.5  # matching is good to a quarter of a pixel, which is a tenth of this
MAX_LISTED = 6


@dataclass(frozen=True)
class Figures:
    """Lengths are None without metres, the scene's figures after a fault, and those of the other kind of footage."""

    name: str
    pairs: int
    """Or one camera's frames."""
    size: Size
    focal_px: float | None
    cameras: int = 2
    baseline_m: float | None = None
    row_error_px: float | None = None
    disparity_px: tuple[float, float] | None = None
    trusted_depth_m: tuple[float, float] | None = None
    """The range that the footage can measure."""
    exposure_ratio: float | None = None
    usable_share: float | None = None
    path_length_m: float | None = None
    scale_source: str | None = None
    height_m: float | None = None
    """Of one camera above the ground, where that is steady."""


def figures(footage: Footage) -> Figures:
    rig, recording, metric = footage.rig, footage.recording, footage.is_metric
    width, depth_m = rig.left.width, None
    if metric and not footage.fault:
        focal_baseline = rig.left.fx * rig.baseline_m
        finest = TRUSTED_DISPARITY_PX * (
            width / footage.tracked.camera.width if isinstance(footage, MovingFootage) else 1
        )
        depth_m = focal_baseline / (footage.max_parallax * width), focal_baseline / finest
    both = Figures(
        recording.name, len(recording.pairs), footage.rectification.frame_size, rig.left.fx, trusted_depth_m=depth_m
    )
    if isinstance(footage, MovingFootage):
        survey = footage.survey
        return replace(
            both,
            cameras=1,
            usable_share=survey.usable,
            path_length_m=survey.length if metric else None,
            scale_source=footage.scale_source,
            height_m=1 / float(np.linalg.norm(survey.ground)) if metric and survey.ground is not None else None,
        )
    assert isinstance(footage, StereoFootage)
    far, near = (0, 0) if footage.fault else ((footage.parallax(at) - rig.offset) * width for at in (0.02, 0.98))
    return replace(
        both,
        focal_px=rig.left.fx if metric else None,
        baseline_m=rig.baseline_m if metric else None,
        row_error_px=footage.agreement.row_error_px,
        disparity_px=None if footage.fault else (far, near),
        exposure_ratio=footage.exposure_ratio,
    )


def describe_footage(footage: Footage, is_widened: bool = True) -> list[str]:
    recording, values = footage.recording, figures(footage)
    view = footage.rectification.views(whole_picture(footage.rectification) if is_widened else footage.rig)[0]
    kind = "rectified" if view.is_resize else "raw fisheye" if view.lens.fisheye else "raw"
    bits = f"{footage.white_level.bit_length()}-bit" if footage.white_level else None
    noun, kind, frame = ("frames", "one camera", "frame") if recording.is_one_camera else ("pairs", kind, "left frame")
    details = ", ".join(filter(None, (kind, recording.layout, bits)))
    lines = [f"{recording.name}: {len(recording.pairs)} {noun} of {size_text(values.size)} ({details})"]
    lines += _motion_lines(footage, values) if isinstance(footage, MovingFootage) else _rig_lines(footage, values)
    if footage.masks:
        hidden = f"hides {np.mean(footage.masks[0] == 0):.0%} of the {frame}"
        is_found = isinstance(footage, MovingFootage) and footage.has_found_bonnet
        lines.append(f"a bonnet {hidden}, where a model will give NaN" if is_found else f"the mask {hidden}")
    if not view.is_resize:
        z_ratio = replace(view, lens=view.lens.resized((64, 64))).way_back[1]
        lines.append(f"a model will give depth for {np.isfinite(z_ratio).mean():.0%} of the {frame}")
    return [*lines, *recording.notes, *footage.notes]


def _rig_lines(footage: Footage, values: Figures) -> list[str]:
    origin = ", ".join(document.path.name for document in footage.recording.calibration) or "the options"
    metres = "no calibration: the model will give relative disparity, not metres"
    if footage.is_metric:
        metres = f"baseline {values.baseline_m:.4f} m, focal length {values.focal_px:.1f} px, from {origin}"
    measures = [f"row error {values.row_error_px:.2f} px"]
    if values.disparity_px:
        measures.append("disparity {:.0f} to {:.0f} px".format(*values.disparity_px))
    if values.trusted_depth_m:
        measures.append("the rig can measure from {:.1f} to {:.0f} m".format(*values.trusted_depth_m))
    return [metres, ", ".join([*measures, f"exposure mismatch {(values.exposure_ratio or 1) - 1:+.0%}"])]


def _motion_lines(footage: MovingFootage, values: Figures) -> list[str]:
    about = "about " * footage.survey.is_sampled
    lines = [f"focal length {values.focal_px:.1f} px, {footage.lens_origin}"]
    lines.append(f"{about}{footage.survey.usable:.0%} of the footage is usable")
    if not footage.is_metric:
        lines.append("no --poses, --speed or --height: the model will give relative disparity, not metres")
    elif not footage.fault:
        lines.append(f"scale from {values.scale_source}: the path is {about}{values.path_length_m:.1f} m long")
        lines[-1] += f", {values.height_m:.2f} m above the ground" if values.height_m else ""
        if footage.survey.unmeasured > 0.05:
            lines.append(f"the path leaves out {footage.survey.unmeasured:.0%} of the footage, which has no measure")
    unmasked = [resize(mask, footage.overlays.shape[::-1]) > 0 for mask in footage.masks]
    if (share := np.all([footage.overlays == 0, *unmasked], axis=0).mean()) > 0.002:
        lines.append(f"{share:.0%} of the frame travels with the camera and teaches nothing; --mask would make it NaN")
    return lines


def summary_text(footage: list[Footage], is_widened: bool = True) -> str:
    blocks = ["\n  ".join(describe_footage(one, is_widened)) for one in footage[:MAX_LISTED]]
    if len(footage) > 1:
        has_clips = any(one.recording.is_one_camera for one in footage)
        nouns = f"frames from {len(footage)} recordings" if has_clips else f"pairs from {len(footage)} rigs"
        blocks.append(f"In all: {sum(len(one.recording.pairs) for one in footage)} {nouns}.")
    return "\n".join(blocks)
