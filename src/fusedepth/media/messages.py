"""ROS image messages as pixels, by sensor_msgs' image_encodings."""

from typing import Any

import av
import cv2
import numpy as np

from fusedepth.errors import UserError
from fusedepth.media.images import check_size, decode_image, rgb_from_array

MOSAICS = {
    "bayer_rggb": cv2.COLOR_BayerRGGB2RGB,
    "bayer_bggr": cv2.COLOR_BayerBGGR2RGB,
    "bayer_gbrg": cv2.COLOR_BayerGBRG2RGB,
    "bayer_grbg": cv2.COLOR_BayerGRBG2RGB,
}
_ANY_DEPTH: dict[str, tuple[int, int | None]] = {
    "mono{}": (1, None),
    "rgb{}": (3, None),
    "rgba{}": (4, None),
    "bgr{}": (3, cv2.COLOR_BGR2RGB),
    "bgra{}": (4, cv2.COLOR_BGRA2RGB),
    # OpenCV's own types, so in OpenCV's order.
    "{}uc": (1, None),
    "{}uc1": (1, None),
    "{}uc3": (3, cv2.COLOR_BGR2RGB),
    "{}uc4": (4, cv2.COLOR_BGRA2RGB),
} | {name + "{}": (1, conversion) for name, conversion in MOSAICS.items()}
PACKED = (  # bytes a channel, channels, and the conversion to RGB
    {name.format(8 * size): (size, *how) for name, how in _ANY_DEPTH.items() for size in (1, 2)}
    | dict.fromkeys(("uyvy", "yuv422"), (1, 2, cv2.COLOR_YUV2RGB_UYVY))
    | dict.fromkeys(("yuyv", "yuv422_yuy2"), (1, 2, cv2.COLOR_YUV2RGB_YUY2))
)
HALF_CHROMA = {"nv12": cv2.COLOR_YUV2RGB_NV12, "nv21": cv2.COLOR_YUV2RGB_NV21}


def rgb_from_message(message: Any, label: str) -> np.ndarray:
    """A sensor_msgs Image or CompressedImage as (H, W, 3) uint8 or uint16."""
    try:
        if hasattr(message, "format"):
            return _from_compressed(message, label)
        check_size(message.width, message.height, label)
        encoding = message.encoding.lower()
        if encoding in PACKED:
            return _from_packed(message, *PACKED[encoding])
        if encoding in HALF_CHROMA:
            rows = _rows(_bytes(message), message.height * 3 // 2, message.width)
            return cv2.cvtColor(rows, HALF_CHROMA[encoding])
        if encoding == "nv24":
            return _from_nv24(message)
    except (ValueError, cv2.error):
        raise UserError(f"{label}: truncated, or its size does not fit its encoding.") from None
    raise UserError(
        f"{label}: the encoding '{message.encoding}' is not a camera's picture in grey, colour, Bayer or YUV form. "
        "Choose another topic."
    )


def _bytes(message: Any) -> np.ndarray:
    """rosbags has them as a NumPy array, and rclpy as a Python one."""
    return np.asarray(message.data, np.uint8)


def _from_compressed(message: Any, label: str) -> np.ndarray:
    """image_transport writes the format as "ORIGINAL; CODEC compressed [STORED]"."""
    pixels = decode_image(_bytes(message).tobytes(), label)
    original, _, stored = message.format.lower().partition(";")
    if "compressed rgb" in stored:  # handed to an encoder that took it for BGR
        return cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB)
    mosaic = MOSAICS.get(original.strip().rstrip("168"))
    return pixels if mosaic is None or "compressed bgr" in stored else cv2.cvtColor(pixels[..., 0], mosaic)


def _rows(data: np.ndarray, count: int, length: int) -> np.ndarray:
    """(count, length) bytes, without each row's padding."""
    return np.ascontiguousarray(data.reshape(count, -1)[:, :length]).reshape(count, length)


def _from_packed(message: Any, size: int, channels: int, conversion: int | None) -> np.ndarray:
    rows = _rows(_bytes(message).reshape(message.height, message.step), message.height, message.width * channels * size)
    values = rows.view(f"{'>' if message.is_bigendian else '<'}u{size}").astype(f"u{size}", copy=False)
    pixels = values.reshape(message.height, message.width, channels)
    return rgb_from_array(pixels if conversion is None else cv2.cvtColor(pixels, conversion))


def _from_nv24(message: Any) -> np.ndarray:
    luma, chroma = np.split(_bytes(message), [len(message.data) // 3])
    chroma = _rows(chroma, message.height, 2 * message.width)
    planes = np.stack([_rows(luma, message.height, message.width), chroma[:, ::2], chroma[:, 1::2]])
    return av.VideoFrame.from_ndarray(planes, format="yuv444p").to_ndarray(format="rgb24")
