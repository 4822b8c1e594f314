"""Images in whatever form a caller has them, as arrays. Needs no PyTorch."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import Image

from fusedepth.errors import UserError
from fusedepth.media.exif import NO_EXIF, Exif, read_exif
from fusedepth.media.images import array_from_pillow, check_size, decode_image, rgb_from_array

if TYPE_CHECKING:
    from torch import Tensor

type ImageLike = str | os.PathLike[str] | Image.Image | np.ndarray | Tensor
type Images = list[Any] | tuple[ImageLike, ...]  # a list of str is no list of ImageLike, to a type checker
CHANNELS = (1, 3, 4)


def images_of(given: Any) -> Sequence[ImageLike] | None:
    """The images of a list or of a 4-D batch. None for a single image."""
    return list(given) if isinstance(given, list | tuple) or getattr(given, "ndim", None) == 4 else None


def read_frame(image: ImageLike) -> tuple[np.ndarray, Exif]:
    """Upright (H, W, 3) RGB, as uint8 or uint16."""
    if isinstance(image, str | os.PathLike):
        return decode_image(Path(image)), read_exif(Path(image))
    if isinstance(image, Image.Image):
        check_size(*image.size, "The image")
        return array_from_pillow(image), read_exif(image)
    pixels = _array_of(image)
    if pixels.ndim == 3 and pixels.shape[0] in CHANNELS and pixels.shape[2] not in CHANNELS:
        pixels = pixels.transpose(1, 2, 0)
    if pixels.ndim in (2, 3):
        check_size(pixels.shape[1], pixels.shape[0], "The image")
    return rgb_from_array(pixels), NO_EXIF


def _array_of(image: Any) -> np.ndarray:
    if isinstance(image, np.ndarray):
        return image
    if (torch := sys.modules.get("torch")) and isinstance(image, torch.Tensor):  # whoever has one has imported it
        return (image.float() if image.is_floating_point() else image).numpy(force=True)
    raise UserError(f"An image must be a path, a PIL image, an array or a tensor, not {type(image).__name__}.")
