"""What a model remembers of a camera that it was trained on."""

import numpy as np

from fusedepth.geometry.camera import Rig
from fusedepth.inspection.footage import Footage
from fusedepth.media.exif import ExifLens, read_exif
from fusedepth.media.images import is_image
from fusedepth.model.routes import TrainedCamera, png_text
from fusedepth.recordings.recording import Recording

EXIF_SAMPLES = 16


def trained_camera(footage: Footage, rig: Rig, valid: np.ndarray) -> TrainedCamera:
    """`rig` is at the network's size, and `valid` is the (H, W) pixels of its left view that were trained on."""
    view, layout = footage.rectification.views(rig)[0], footage.recording.layout
    return TrainedCamera(
        view,
        footage.rig.left,
        None if footage.recording.is_one_camera else footage.rig.baseline_m,
        footage.white_level,
        layout,
        swapped=layout is not None and footage.recording.swapped,
        mask_png=png_text(valid | ~view.valid) if footage.masks else None,
        exif_lenses=_exif_lenses(footage.recording),
    )


def _exif_lenses(recording: Recording) -> tuple[ExifLens, ...]:
    track = recording.right if recording.right and recording.swapped else recording.left
    photos = [path for path in track.files if is_image(path)]
    lenses = (read_exif(path).lens for path in photos[:: max(1, len(photos) // EXIF_SAMPLES)])
    return tuple(dict.fromkeys(lens for lens in lenses if lens))
