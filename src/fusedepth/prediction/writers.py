"""Estimates as files."""

from dataclasses import dataclass, replace
from io import BytesIO
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, PngImagePlugin

from fusedepth.files import atomic
from fusedepth.media.colours import Span
from fusedepth.media.images import encode_image
from fusedepth.model.estimate import Estimate
from fusedepth.model.point_cloud import write_ply

PNG_SCALE_KEY = "units_per_metre"
ENDINGS = {
    "npy": ".npy",
    "png16": ".depth.png",
    "color": ".color.jpg",
    "ply": ".ply",
    "uncertainty": ".uncertainty.npy",
}


@dataclass(frozen=True)
class Writer:
    formats: tuple[str, ...]
    is_metric: bool
    png_scale: float = 256.0
    max_depth_m: float = 80.0
    """Points further away stay out of point clouds."""
    span: Span | None = None
    """The colours' range. None fits it to each picture."""

    @property
    def without_color(self) -> "Writer":
        """For a clip's frames, whose colours go into one video."""
        return replace(self, formats=tuple(kind for kind in self.formats if kind != "color"))

    def paths(self, base: Path) -> dict[str, Path]:
        endings = ENDINGS if self.is_metric else ENDINGS | {"npy": ".disparity.npy"}
        return {kind: base.with_name(base.name + endings[kind]) for kind in self.formats}

    def write(self, base: Path, seen: Estimate) -> None:
        for kind, path in self.paths(base).items():
            path.parent.mkdir(exist_ok=True)
            self._write(kind, path, seen)

    def write_whole(self, base: Path, seen: Estimate) -> list[Path]:
        """For a folder that is no stage: each file appears only once it is complete."""
        for kind, path in self.paths(base).items():
            with atomic(path) as scratch:
                self._write(kind, scratch, seen)
        return list(self.paths(base).values())

    def _write(self, kind: str, path: Path, seen: Estimate) -> None:
        with path.open("wb") as file:
            if kind == "npy":
                np.save(file, seen.depth_m if seen.is_metric else seen.relative_disparity)
            elif kind == "uncertainty":
                np.save(file, np.asarray(seen.uncertainty))
            elif kind == "png16":
                file.write(png16_bytes(seen.depth_m, self.png_scale))
            elif kind == "color":
                file.write(encode_image(seen.picture(self.span), ".jpg"))
            else:
                write_ply(file, seen.depth_m, seen.image, seen.lens, self.max_depth_m, seen.uncertainty)


def png16_bytes(depth_m: np.ndarray, scale: float) -> bytes:
    """0 marks depth that is unknown, or too far for 16 bits: a clipped value would be a false surface."""
    units = cv2.patchNaNs(depth_m * np.float32(scale), 0)
    units[np.rint(units, out=units) > 65535] = 0
    text = PngImagePlugin.PngInfo()
    text.add_text(PNG_SCALE_KEY, f"{scale:g}")
    file = BytesIO()
    Image.fromarray(units.astype(np.uint16)).save(file, "PNG", pnginfo=text, compress_level=1)
    return file.getvalue()
