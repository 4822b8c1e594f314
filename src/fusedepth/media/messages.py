"""ROS image messages as pixels."""

from typing import Any

import cv2
import numpy as np

from fusedepth.errors import UserError
from fusedepth.media.images import check_size, decode_image, rgb_from_array

CONVERSIONS = {
    "bayer_rggb": cv2.COLOR_BayerRGGB2RGB,
    "bayer_bggr": cv2.COLOR_BayerBGGR2RGB,
    "bayer_gbrg": cv2.COLOR_BayerGBRG2RGB,
    "bayer_grbg": cv2.COLOR_BayerGRBG2RGB,
    "bgr": cv2.COLOR_BGR2RGB,
    "bgra": cv2.COLOR_BGRA2RGB,
    "yuv422": cv2.COLOR_YUV2RGB_UYVY,
    "uyvy": cv2.COLOR_YUV2RGB_UYVY,
    "yuv422_yuy2": cv2.COLOR_YUV2RGB_YUY2,
    "yuyv": cv2.COLOR_YUV2RGB_YUY2,
}


def rgb_from_message(message: Any, label: str) -> np.ndarray:
    if hasattr(message, "format"):
        return decode_image(message.data.tobytes(), label)
    check_size(message.width, message.height, label)
    encoding = message.encoding.lower()
    kind = encoding.removesuffix("8").removesuffix("16")
    plain = {"mono": 1, "8uc1": 1, "16uc1": 1, "rgb": 3, "rgba": 4}
    channels = (plain | {"bgr": 3, "bgra": 4}).get(kind, 1 if "bayer" in kind else 2)
    if kind not in plain and kind not in CONVERSIONS:
        raise UserError(f"{label}: the encoding '{encoding}' is not supported.")
    if len(message.data) != message.height * message.step:
        raise UserError(f"{label}: truncated.")
    dtype = np.dtype("u2" if "16" in encoding else "u1")
    rows = message.data.reshape(message.height, -1)[:, : message.width * channels * dtype.itemsize]
    pixels = rows.copy().view(dtype.newbyteorder(">" if message.is_bigendian else "<")).astype(dtype)
    pixels = pixels.reshape(message.height, message.width, channels)
    return rgb_from_array(cv2.cvtColor(pixels, CONVERSIONS[kind]) if kind in CONVERSIONS else pixels)
