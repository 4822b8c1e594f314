"""Whether a calibration can be that of the frames at hand."""

from dataclasses import replace

from fusedepth.calibration.formats import Calibration
from fusedepth.errors import UserError
from fusedepth.geometry.camera import Size, size_text

MIN_RELATIVE_FOCAL = 0.08  # a view of 160 degrees
MAX_OFF_CENTRE = 0.1  # of a side; further, and a calibration with no size was made at another resolution


def check_focal(focal_px: float, size: Size) -> None:
    if focal_px < MIN_RELATIVE_FOCAL * size[0]:
        raise UserError(
            f"A focal length of {focal_px:g} px is too short for frames {size[0]} px wide. Is it in millimetres? "
            "Multiply it by the frame's width in pixels, and divide by the sensor's in millimetres."
        )


def fitted_to_frames(calibration: Calibration, size: Size, names: str, resized: bool) -> Calibration:
    rectification = calibration.rectification
    camera = rectification.lenses[0].camera
    if not calibration.states_size:
        across, down = camera.cx / size[0] - 0.5, camera.cy / size[1] - 0.5
        # Resizing moves the principal point off centre the same way on both axes.
        is_scaled = across * down > 0 and min(abs(across), abs(down)) > MAX_OFF_CENTRE / 2
        if resized or is_scaled or max(abs(across), abs(down)) > MAX_OFF_CENTRE:
            raise UserError(
                f"{names}: states no image size, and seems to have been made at another resolution than "
                f"{size_text(size)} (its principal point is {camera.cx:.0f}, {camera.cy:.0f}). Add image_width and "
                "image_height to it, or type it into a rig file with its size; then pass --resized if the frames "
                "were only resized."
            )
    elif camera.size != size:
        if not resized:
            raise UserError(
                f"{names}: made at a resolution of {size_text(camera.size)}, but the frames are "
                f"{size_text(size)}. If they were only resized, and not cropped, pass --resized. Otherwise "
                "calibrate at this size."
            )
        return replace(calibration, rectification=rectification.resized(size), was_resized=True)
    return calibration
