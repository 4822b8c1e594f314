"""Depth as files."""

from dataclasses import dataclass
from io import BytesIO
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, PngImagePlugin

from fusedepth.files import atomic
from fusedepth.media.colours import Span, depth_picture, span_of
from fusedepth.media.images import encode_image
from fusedepth.model.model import Input
from fusedepth.model.point_cloud import ply_bytes

PNG_SCALE_KEY = "units_per_metre"


@dataclass(frozen=True)
class Writer:
    formats: tuple[str, ...]
    is_metric: bool
    png_scale: float = 256.0
    max_depth_m: float = 80.0
    """Points further away stay out of point clouds."""
    span: Span | None = None
    """The colours' range. None fits it to each picture."""

    def paths(self, base: Path) -> dict[str, Path]:
        endings = {
            "npy": ".npy" if self.is_metric else ".disparity.npy",
            "png16": ".depth.png",
            "color": ".color.jpg",
            "ply": ".ply",
        }
        return {kind: base.with_name(base.name + endings[kind]) for kind in self.formats}

    def write(self, base: Path, given: Input, depth: np.ndarray) -> None:
        for kind, path in self.paths(base).items():
            with atomic(path) as scratch:
                if kind == "npy":
                    np.save(scratch, depth if self.is_metric else 1 / depth)
                elif kind == "png16":
                    scratch.write_bytes(png16_bytes(depth, self.png_scale))
                elif kind == "color":
                    picture = depth_picture(depth, self.span or span_of(depth), self.is_metric)
                    scratch.write_bytes(encode_image(picture, ".jpg"))
                else:
                    scratch.write_bytes(ply_bytes(depth, given.image, given.route.view.lens, self.max_depth_m))


def png16_bytes(depth_m: np.ndarray, scale: float) -> bytes:
    """0 marks depth that is unknown, or too far for 16 bits: a clipped value would be a false surface."""
    units = cv2.patchNaNs(np.rint(depth_m * np.float32(scale)), 0)
    text = PngImagePlugin.PngInfo()
    text.add_text(PNG_SCALE_KEY, f"{scale:g}")
    file = BytesIO()
    image = Image.fromarray(np.where(units <= 65535, units, 0).astype(np.uint16))
    image.save(file, "PNG", pnginfo=text, compress_level=1)
    return file.getvalue()
