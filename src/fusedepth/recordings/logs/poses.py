"""Poses as text: KITTI's matrices, and TUM's and EuRoC's positions with quaternions."""

import re
from pathlib import Path

import numpy as np

from fusedepth.errors import UserError
from fusedepth.recordings.logs.log import Log, log_of_poses
from fusedepth.recordings.logs.tables import (
    Row,
    bad_cell,
    column_times_s,
    number,
    read_rows,
    refuse_grouped_digits,
    words_of,
)

FORMS = "12 or 16 numbers (a matrix, row by row) or 8 (time x y z qx qy qz qw)"
EUROC_COLUMNS = 17
EUROC_STAMP = r"\d{19}"  # nanoseconds


def read_poses(path: Path) -> Log:
    everything = [Row(line, list(filter(None, cells))) for line, cells in read_rows(path)]
    start = next((at for at, row in enumerate(everything) if _is_mostly_numbers(row)), None)
    if start is None:
        raise UserError(f"{path}: holds no poses. Each line needs {FORMS}.")
    rows = [row for row in everything[start:] if not row.cells[0].startswith("#")]
    count = len(rows[0].cells)
    for row in rows:
        if len(row.cells) != count or count not in (8, 12, 16, EUROC_COLUMNS) or None in map(number, row.cells):
            raise bad_cell(path, row, " ".join(row.cells), f"{FORMS} on every line")
    refuse_grouped_digits(path, rows, range(count))
    values = np.array([list(map(number, row.cells)) for row in rows])
    values[~np.isfinite(values)] = np.nan
    above = [[cell for cell in row.cells if cell != "#"] for row in everything[:start]]
    headings = next((cells for cells in reversed(above) if len(cells) == count), [""] * count)
    if re.search(r"\b(mm|cm|ft)\b", words_of(" ".join(headings))):
        raise UserError(f"{path}: its header names another unit of length. Convert the positions to metres.")
    if count in (12, 16):
        return _of_matrices(path, rows, values.reshape(len(rows), -1, 4))

    if any(headings):
        is_w_first = re.search(r"(\b|q)w\b", words_of(headings[4])) is not None
    else:
        is_w_first = count == EUROC_COLUMNS or re.fullmatch(EUROC_STAMP, rows[0].cells[0]) is not None
    quaternions = values[:, [5, 6, 7, 4] if is_w_first else [4, 5, 6, 7]]
    return log_of_poses(str(path), column_times_s(path, rows, 0, headings[0]), values[:, 1:4], quaternions)


def _is_mostly_numbers(row: Row) -> bool:
    """So that a damaged first pose is not taken for a title."""
    return not row.cells[0].startswith("#") and sum(number(cell) is not None for cell in row.cells) > 3


def _of_matrices(path: Path, rows: list[Row], matrices: np.ndarray) -> Log:
    rotations, is_lost = matrices[:, :3, :3], np.isnan(matrices).any(axis=(1, 2))
    errors = np.abs(rotations @ rotations.swapaxes(-1, -2) - np.eye(3)).max(axis=(1, 2))
    errors += np.abs(matrices[:, 3:] - [0, 0, 0, 1]).sum(axis=(1, 2))
    if (is_wrong := errors > 0.03).any():
        raise UserError(
            f"{path}, line {rows[int(np.argmax(is_wrong))].line}: not a pose. Write the camera-to-world matrix row by "
            "row, each of its three rows ending with the position in metres."
        )
    return Log(str(path), None, np.where(is_lost[:, None], np.nan, matrices[:, :3, 3]), rotations)
