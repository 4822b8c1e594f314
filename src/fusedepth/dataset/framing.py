"""Fitting recordings into the network's frame."""

import math

import numpy as np

from fusedepth.geometry.camera import Rig, Size, same_aspect
from fusedepth.geometry.rectification import Rectification

MAX_TANGENT = math.tan(math.radians(62))  # further off the axis, an undistorted picture is mostly rim
LEFT_OUT = 0.003  # of a raw frame, on each side: its very corners would cost a tenth of the resolution


def whole_picture(rectification: Rectification) -> Rig:
    """The rectified rig, with its edges moved until it holds what the left lens sees."""
    view, rig = rectification.views()[0], rectification.rig
    if view.is_resize:
        return rig
    camera = rig.left
    pixels = view.project(view.lens.resized((128, 96)).pixel_rays())[0].reshape(-1, 2)
    reach, centre = MAX_TANGENT * np.array([camera.fx, camera.fy]), np.array([camera.cx, camera.cy])
    margin = np.divide(camera.size, (128, 96)) / 2  # the samples are the middles of cells
    low, high = np.quantile(pixels, [LEFT_OUT, 1 - LEFT_OUT], axis=0) + np.array([-margin, margin])
    (left, top), (right, bottom) = np.rint(np.clip([low, high], centre - reach, centre + reach)).astype(int).tolist()
    return rig.cropped(left, top, (right - left + 1, bottom - top + 1))


def network_size(frame: Size, pixels: float, multiple: int) -> Size:
    """About `pixels` in the frame's shape, with sides that are multiples of `multiple`."""
    scale = math.sqrt(pixels / (frame[0] * frame[1]))
    least = multiple * math.ceil(32 / multiple)
    short = max(least, multiple * round(min(frame) * scale / multiple))
    long = max(least, multiple * round(short * max(frame) / min(frame) / multiple))
    return (long, short) if frame[0] >= frame[1] else (short, long)


def network_rigs(rigs: list[Rig], size: Size) -> list[Rig]:
    """The first rig fills the network's frame. One of another shape is fitted inside it, never squashed."""
    first = rigs[0].left

    def fitted(rig: Rig) -> Rig:
        if same_aspect(rig.left.size, first.size):
            return rig.resized(size)
        shares = rig.left.width / first.width, rig.left.height / first.height
        width, height = (max(1, round(side * share / max(shares))) for side, share in zip(size, shares))
        return rig.resized((width, height)).cropped((width - size[0]) // 2, (height - size[1]) // 2, size)

    return [fitted(rig) for rig in rigs]
