"""`fusedepth.calibrate`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Unpack

from pydantic import ValidationError

from fusedepth.api.options import FrameOptions, PathLike, public_call, source_of
from fusedepth.calibration.rig_file import one_camera_text, raw_rig_text
from fusedepth.errors import UserError, describe_invalid
from fusedepth.files import write_bytes
from fusedepth.inspection.checkerboard import calibrate_rig
from fusedepth.printed import Printed
from fusedepth.progress import Listener
from fusedepth.settings import Settings

MAX_SQUARE_M = 1.0


class _Board(Settings):
    board: tuple[int, int]
    square: float


@dataclass(frozen=True)
class CalibrateResult(Printed):
    out: Path
    pairs: int
    """How many showed the whole board in both views, or in the one camera's."""
    error_px: float
    baseline_m: float | None
    """None for one camera."""
    focal_px: float

    def __str__(self) -> str:
        what, rig = ("pairs", f"baseline {self.baseline_m:.4f} m") if self.baseline_m else ("frames", "one camera")
        return (
            f"{self.pairs} {what} fit to {self.error_px:.2f} px: {rig}, "
            f"focal length {self.focal_px:.1f} px. Saved {self.out}."
        )


def calibrate(
    data: PathLike,
    *,
    board: tuple[int, int],
    square: float,
    out: PathLike = "rig.toml",
    fisheye: bool = False,
    progress: Listener | None = None,
    **options: Unpack[FrameOptions],
) -> CalibrateResult:
    """Write a rig file from footage of a checkerboard: `board` counts its inner corners, and `square` is in metres."""
    with public_call(progress):
        if unknown := sorted(options.keys() - FrameOptions.__annotations__.keys()):
            raise UserError(f"--{unknown[0].replace('_', '-')} does not apply to calibrating.")
        source, path, target = source_of(data, options), Path(out), _checked_board(board, square)
        if source.is_manifest:
            raise UserError(f"{source.data}: a rig is calibrated from one recording of the board, not from a manifest.")
        if path.suffix.lower() != ".toml":
            raise UserError(f"{path}: --out must end in .toml.")
        if path.exists():
            raise UserError(f"{path}: exists already. Choose another --out.")
        fit = calibrate_rig(source, target.board, target.square, fisheye)
        text = raw_rig_text(fit.lenses[0], fit.lenses[1], *fit.pose) if fit.pose else one_camera_text(fit.lenses[0])
        write_bytes(path, text.encode())
        return CalibrateResult(path, len(fit.board_turns), fit.error_px, fit.baseline_m, fit.lenses[0].camera.fx)


def _checked_board(board: object, square: object) -> _Board:
    try:
        target = _Board.model_validate({"board": board, "square": square})
    except ValidationError as error:
        raise UserError(f"options: {describe_invalid(error)}.") from None
    if not 3 <= min(target.board) < max(target.board) <= 100:
        raise UserError("--board needs two different counts of inner corners, each from 3 to 100.")
    if not 0 < target.square <= MAX_SQUARE_M:
        raise UserError(f"--square is a square's side in metres: positive, and at most {MAX_SQUARE_M:g}.")
    return target
