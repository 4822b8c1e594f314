"""Stereolabs ZED factory calibrations (SN*.conf)."""

from configparser import ConfigParser

import cv2

from fusedepth.calibration.formats import Calibration, Document, FrameFacts, lens_from, numbers, only
from fusedepth.geometry.rectification import Rectification
from fusedepth.geometry.view import Lens

SIGNATURE = r"^\s*\[LEFT_CAM_"
# Modes are crops and binnings of one sensor, so one is never rescaled into another.
MODES = {
    (2208, 1242): "2K",
    (1920, 1200): "FHD1200",
    (1920, 1080): "FHD",
    (1280, 720): "HD",
    (960, 600): "SVGA",
    (672, 376): "VGA",
}


def read(documents: list[Document], frames: FrameFacts) -> Calibration:
    sections = ConfigParser(strict=False, interpolation=None)
    sections.read_string("\n".join(line.strip() for line in only(documents)[0].text.splitlines()))
    mode = MODES.get(frames.size)
    if mode is None:
        sizes = ", ".join(f"{width}x{height}" for width, height in MODES)
        raise ValueError(f"{frames.size[0]}x{frames.size[1]} is not a ZED mode ({sizes}); use unresized frames")

    def value(section: str, *keys: str, default: str | None = None) -> float:
        text = next((sections[section][key] for key in keys if key in sections[section]), default)
        if text is None:
            raise KeyError(f"{section}.{keys[0]}")
        return float(text.replace(",", "."))  # the ZED tools write the locale's decimal mark

    def lens(section: str) -> Lens:
        fx, fy, cx, cy = (value(section, key) for key in ("fx", "fy", "cx", "cy"))
        distortion = [value(section, key, default="0") for key in ("k1", "k2", "p1", "p2", "k3")]
        return lens_from(frames.size, [fx, 0, cx, 0, fy, cy, 0, 0, 1], distortion)

    turn = numbers([value("STEREO", f"{axis}_{mode}") for axis in ("RX", "CV", "RZ")])
    across = [value("STEREO", f"{axis}_{mode}", axis, default="0") for axis in ("TY", "TZ")]
    translation_m = numbers([-value("STEREO", "Baseline"), *across]) / 1000
    left, right = lens(f"LEFT_CAM_{mode}"), lens(f"RIGHT_CAM_{mode}")
    rectification = Rectification.of_pose(left, right, cv2.Rodrigues(turn)[0], translation_m)
    return Calibration(rectification, states_rectified=False)
