"""What a photo's EXIF says about the lens that took it."""

import math
import re
from dataclasses import astuple, dataclass
from numbers import Real
from pathlib import Path

from PIL import Image
from PIL.ExifTags import IFD, Base

from fusedepth.geometry.camera import Size

FILM_DIAGONAL_MM = math.hypot(36, 24)
SENSOR_ASPECTS = (4 / 3, 3 / 2)  # other shapes are crops, made in the camera or later


@dataclass(frozen=True)
class ExifLens:
    """Each field is None where the photo does not state it."""

    body: str | None = None
    name: str | None = None
    focal_mm: float | None = None
    focal_35_mm: float | None = None
    digital_zoom: float = 1.0

    def may_be(self, other: "ExifLens") -> bool:
        """Whether the two agree in all that both state."""
        return all(a == b or None in (a, b) for a, b in zip(astuple(self), astuple(other)))

    def focal_px(self, size: Size) -> float | None:
        """For a picture of the whole sensor. The 35 mm equivalent is defined by the diagonal."""
        return self.focal_35_mm and self.focal_35_mm * math.hypot(*size) / FILM_DIAGONAL_MM


@dataclass(frozen=True)
class Exif:
    lens: ExifLens | None = None
    is_uncropped: bool = False
    """Nothing shows the picture to be less than the whole sensor's."""


NO_EXIF = Exif()


def read_exif(source: Path | Image.Image) -> Exif:
    """A file that cannot be read has none: decoding it gives the better message."""
    try:
        if isinstance(source, Image.Image):
            return _exif_of(source)
        with Image.open(source) as image:
            # Pillow would decode a whole PNG to look for EXIF behind its pixels, where the format does not allow it.
            return NO_EXIF if image.format == "PNG" and "exif" not in image.info else _exif_of(image)
    except Exception:  # Pillow raises all kinds on damaged tags
        return NO_EXIF


def _exif_of(image: Image.Image) -> Exif:
    top = image.getexif()
    tags = dict(top) | top.get_ifd(IFD.Exif)

    def text(tag: int) -> str | None:
        return str(tags.get(tag, "")).strip("\0 ") or None

    def number(tag: int) -> float | None:
        value = tags.get(tag)  # 0 means unknown
        return round(float(value), 2) if isinstance(value, Real) and 0 < float(value) < math.inf else None

    optics = text(Base.LensModel), number(Base.FocalLength), number(Base.FocalLengthIn35mmFilm)
    if not any(optics):
        return NO_EXIF
    lens = ExifLens(text(Base.Model), *optics, max(number(Base.DigitalZoomRatio) or 1.0, 1.0))
    stated_sides = map(number, (Base.ExifImageWidth, Base.ExifImageHeight, Base.ImageWidth, Base.ImageLength))
    is_uncropped = (
        {side for side in stated_sides if side} in (set(), set(image.size))
        and any(abs(max(image.size) / min(image.size) / aspect - 1) < 0.015 for aspect in SENSOR_ASPECTS)
        and lens.digital_zoom == 1  # makers differ on whether the focal length includes it
        and not re.search(r"HasCrop\W+True", str(image.info.get("xmp")))  # Adobe's editors
    )
    return Exif(lens, is_uncropped)
