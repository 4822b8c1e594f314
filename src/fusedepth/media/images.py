"""Reading and writing single images."""

from collections.abc import Iterable
from io import BytesIO
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageOps
from pillow_heif import register_heif_opener

from fusedepth.errors import UserError
from fusedepth.files import atomic, children
from fusedepth.geometry.camera import Size

IMAGE_SUFFIXES = {f".{name}" for name in "avif bmp heic heif hif jp2 jpeg jpg pgm png pnm ppm tif tiff webp".split()}
CHECK_PICTURE = "fusedepth-check.png"  # `check` may have left it among the frames
MAX_PIXELS = 64_000_000
MAX_SIDE = 16_384

register_heif_opener()


def is_image(path: Path) -> bool:
    return path.suffix.lower() in IMAGE_SUFFIXES


def images_in(folder: Path) -> list[Path]:
    return [path for path in children(folder) if is_image(path) and path.name != CHECK_PICTURE]


def check_size(width: int, height: int, name: object) -> None:
    if width * height > MAX_PIXELS or max(width, height) > MAX_SIDE:
        raise UserError(
            f"{name}: {width}x{height} is past the limit of {MAX_PIXELS // 10**6} megapixels and "
            f"{MAX_SIDE} pixels a side. Resize it."
        )


def decode_image(source: Path | bytes, name: object = None) -> np.ndarray:
    """An upright (H, W, 3) RGB array: uint16 if the file has more than 8 bits, or else uint8."""
    name = name or source
    try:
        with Image.open(source if isinstance(source, Path) else BytesIO(source)) as image:
            check_size(*image.size, name)
            if image.format not in ("PNG", "TIFF", "PPM"):
                return array_from_pillow(image)
        # Pillow would drop the low byte of 16-bit colour, which is most of a 12-bit camera's signal.
        content = source.read_bytes() if isinstance(source, Path) else source
        pixels = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_ANYDEPTH | cv2.IMREAD_COLOR)
    except FileNotFoundError:
        raise UserError(f"{name}: no such file.") from None
    except Image.DecompressionBombError:
        raise UserError(f"{name}: past the limit of {MAX_PIXELS // 10**6} megapixels. Resize it.") from None
    except (OSError, ValueError, EOFError, SyntaxError, RuntimeError, cv2.error):
        pixels = None
    if pixels is None or pixels.dtype not in (np.uint8, np.uint16):
        raise UserError(f"{name}: empty, truncated or not an 8-bit or 16-bit image.")
    return cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB)


def array_from_pillow(image: Image.Image) -> np.ndarray:
    if image.getexif().get(0x0112, 1) != 1:
        image = ImageOps.exif_transpose(image)
    if image.mode.startswith("I"):
        return rgb_from_array(np.asarray(image).astype(np.uint16))
    return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))


def rgb_from_array(pixels: np.ndarray) -> np.ndarray:
    """Grey, RGB or RGBA, as uint8, uint16 or floats in 0..1 -> (H, W, 3) integers."""
    if pixels.ndim == 2:
        pixels = pixels[..., None]
    if pixels.ndim != 3 or pixels.shape[2] not in (1, 3, 4) or not pixels.size:
        raise UserError(f"An image array must be (H, W), (H, W, 3) or (H, W, 4), not {pixels.shape}.")
    if pixels.dtype.kind == "f" and pixels.min() >= 0 and pixels.max() <= 1:
        pixels = np.rint(pixels * 255).astype(np.uint8)
    if pixels.dtype not in (np.uint8, np.uint16):
        raise UserError("An image array must be uint8, uint16, or floats from 0 to 1.")
    if pixels.shape[2] == 3:
        return np.ascontiguousarray(pixels)
    return cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB if pixels.shape[2] == 1 else cv2.COLOR_RGBA2RGB)


def white_level(frames: Iterable[np.ndarray]) -> int | None:
    """The top of the range that 16-bit files really use (4095 for 12-bit data). None if all are 8-bit."""
    peaks = [int(frame.max()) for frame in frames if frame.dtype == np.uint16]
    return next(2**bits - 1 for bits in (8, 10, 12, 14, 16) if max(peaks) < 2**bits) if peaks else None


def eight_bit(frame: np.ndarray, white: int | None) -> np.ndarray:
    """`white` is the recording's level. A frame that exceeds it, or has none, decides for itself."""
    if frame.dtype == np.uint8:
        return frame
    return cv2.convertScaleAbs(frame, alpha=255 / max(white or 0, white_level([frame]) or 0))


def encode_image(pixels: np.ndarray, suffix: str) -> bytes:
    """RGB or grey pixels as a ".png" or ".jpg" file."""
    ordered = cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR) if pixels.ndim == 3 else pixels
    return cv2.imencode(suffix, ordered)[1].tobytes()


def write_image(path: Path, pixels: np.ndarray) -> None:
    with atomic(path) as scratch:
        scratch.write_bytes(encode_image(pixels, path.suffix))


def grey(image: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)


def frame_size(frame: np.ndarray) -> Size:
    return frame.shape[1], frame.shape[0]
