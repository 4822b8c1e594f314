"""Fitting recordings into the network's frame."""

import math

from fusedepth.geometry.camera import Rig, Size, same_aspect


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
