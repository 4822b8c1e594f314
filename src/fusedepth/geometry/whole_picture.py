"""How much of a raw frame an undistorted picture should hold."""

import math

import numpy as np

from fusedepth.geometry.camera import Rig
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
