"""Stereolabs ZED factory calibrations (SN*.conf)."""

from configparser import ConfigParser

from fusedepth.calibration.formats import (
    Calibration,
    Document,
    FrameFacts,
    lens_from,
    matrix_of,
    numbers,
    only,
    rotation_from,
)
from fusedepth.geometry.rectification import Rectification
from fusedepth.geometry.view import Lens

SIGNATURE = r"^\s*\[LEFT_CAM_"
TERMS = "k1 k2 p1 p2 k3 k4 k5 k6 s1 s2 s3 s4".split()
FISHEYE_TERMS = "k1 k2 k3 k4".split()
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
    sections = ConfigParser(strict=False, interpolation=None, inline_comment_prefixes=("#", ";"))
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

    def lens(side: str) -> Lens:
        camera = f"{side}_CAM_{mode}"
        matrix = matrix_of(*(value(camera, key) for key in ("fx", "fy", "cx", "cy")))
        # The fuller model in _DISTO holds for every mode.
        found = [
            {key: term for key in TERMS if (term := value(section, key, default="0"))}
            for section in (f"{side}_DISTO", camera)
            if section in sections
        ]
        terms = found[0] or found[-1]
        is_fisheye = "k4" in terms and terms.keys() <= set(FISHEYE_TERMS)
        distortion = [terms.get(key, 0) for key in (FISHEYE_TERMS if is_fisheye else TERMS)]
        return lens_from(frames.size, matrix, distortion, is_fisheye)

    turn = numbers([value("STEREO", f"{axis}_{mode}") for axis in ("RX", "CV", "RZ")])
    across = [value("STEREO", f"{axis}_{mode}", axis, default="0") for axis in ("TY", "TZ")]
    translation_m = numbers([-value("STEREO", "Baseline"), *across]) / 1000
    rectification = Rectification.of_pose(lens("LEFT"), lens("RIGHT"), rotation_from(turn), translation_m)
    return Calibration(rectification, states_rectified=False)
