"""What a row error costs the stereo hints: python benchmarks/row_error.py DATA

The right view is moved down. Each cell is the share of pixels with a hint, then the share of those hints that are over
a pixel and a twentieth from the hint with no row error.
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np

from fusedepth.demo.scenes import STREET_RIG, save_scenes, street
from fusedepth.hints.matching import match_densely
from fusedepth.inspection import inspect_source
from fusedepth.media.images import grey
from fusedepth.recordings.source import Source

SHIFTS_PX = (0, 0.5, 1, 1.5, 2, 3)


def row(name: str, folder: Path) -> str:
    footage = inspect_source(Source(data=folder))[0]
    views, width = footage.rectification.views(), footage.rig.left.width
    valid, span = np.stack([view.valid for view in views]), np.array([0, footage.max_parallax]) - footage.rig.offset
    hints = []
    for load in footage.recording.read(footage.recording.spread(3)):
        left, right = (view.resample(grey(frame)) for view, frame in zip(views, load()))
        moved = (
            cv2.warpAffine(right, np.array([[1, 0, 0], [0, 1, shift]], float), right.shape[::-1], flags=cv2.INTER_CUBIC)
            for shift in SHIFTS_PX
        )
        hints.append([match_densely(np.stack([left, one]), valid, tuple(span))[0] * width for one in moved])
    found = np.swapaxes(hints, 0, 1)
    cells = []
    for disparity in found:
        both = np.isfinite(disparity + found[0])
        is_off = np.abs(disparity - found[0])[both] > np.maximum(1, 0.05 * found[0][both])
        cells.append(f"{np.isfinite(disparity).mean():.0%}, {is_off.mean():.1%}")
    return f"| {name}, {width} px | {' | '.join(cells)} |"


if __name__ == "__main__":
    data = Path(sys.argv[1])
    print(f"| Pairs, width | {' | '.join(f'{shift} px' for shift in SHIFTS_PX)} |\n|{'---|' * (len(SHIFTS_PX) + 1)}")
    for name, folder in (
        ("KITTI", "kitti-630/train/2011_09_26"),
        ("EuRoC", "rigs/euroc"),
        ("Middlebury", "rigs/middlebury"),
    ):
        print(row(name, data / folder))
    with TemporaryDirectory() as scratch:
        save_scenes(Path(scratch), street, STREET_RIG, range(3), with_truth=False)
        print(row("Rendered street", Path(scratch)))
