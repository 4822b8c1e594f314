"""What a model remembers of a camera that it was trained on."""

import numpy as np

from fusedepth.geometry.camera import Rig
from fusedepth.inspection.footage import Footage
from fusedepth.model.routes import TrainedCamera, png_text


def trained_camera(footage: Footage, rig: Rig, valid: np.ndarray) -> TrainedCamera:
    """`rig` is at the network's size, and `valid` is the (H, W) pixels of its left view that were trained on."""
    view, layout = footage.rectification.views(rig)[0], footage.recording.layout
    return TrainedCamera(
        view,
        footage.rig.left,
        footage.rig.baseline_m,
        footage.white_level,
        layout,
        swapped=layout is not None and footage.recording.swapped,
        mask_png=png_text(valid | ~view.valid) if footage.masks else None,
    )
