"""Speeds as a table with a header, which must name their unit."""

import re
from contextlib import suppress
from pathlib import Path

import numpy as np

from fusedepth.errors import UserError
from fusedepth.recordings.logs.log import Log, log_of_speeds
from fusedepth.recordings.logs.tables import (
    TIME_UNITS,
    Row,
    bad_cell,
    column_times_s,
    number,
    read_rows,
    refuse_grouped_digits,
    unit_in,
    words_of,
)

UNITS_M_S = {
    "km/hr?|km h|kmh|kph|kmph|kilomet(?:er|re)s(?: per |/)hour": 1 / 3.6,
    "mph|mi/h|miles(?: per |/)hour": 0.44704,
    "knots?|kts?|kn": 1852 / 3600,
    "m/s(?:ec)?(?! 2)|m s(?![ 2]*2)|mps|met(?:er|re)s(?: per |/)second": 1.0,
}
SPEED = re.compile(r"speed|veloc|\b(?:v|vel|spd|sog)\b")
OTHER_SPEED = re.compile(r"accura|\bacc|error|limit|\bwind|vertical|engine|\b(?:max|min|avg|average|mean)\b")
TIME = re.compile(r"time|date|stamp|elapsed|clock|zeit|\b(?:t|utc)\b")
BLANKS = ("", "-", "na", "n/a", "#n/a", "nan", "null", "none")
MAX_TITLE_ROWS = 200
EXAMPLE = "such as 'time (s),speed (km/h)'"


def read_speeds(path: Path) -> Log:
    rows = read_rows(path)
    start = next(
        (at for at, row in enumerate(rows[:MAX_TITLE_ROWS]) if _speed_columns(row) and _time_columns(row)), None
    )
    if start is None:
        raise UserError(f"{path}: needs a header that names a time, and a speed with its unit, {EXAMPLE}.")
    header, (column, *others) = rows[start], _speed_columns(rows[start])
    if others:
        names = ", ".join(f"'{header.cells[at]}'" for at in (column, *others))
        raise UserError(f"{path}: has several speeds ({names}). Keep the one that is the speed over the ground.")
    unit_m_s = unit_in(header.cells[column], UNITS_M_S)
    if unit_m_s is None:
        raise UserError(
            f"{path}: '{header.cells[column]}' does not state its unit. Add m/s, km/h, mph or knots to it, {EXAMPLE}."
        )

    rows = [_padded(path, row, header) for row in rows[start + 1 :] if row.cells != header.cells]
    rows = [row for row in rows if row.cells[column].lower() not in BLANKS and not row.cells[0].startswith("#")]
    refuse_grouped_digits(path, rows, [column, *_time_columns(header)])
    found = [number(row.cells[column]) for row in rows]
    for row, speed in zip(rows, found):
        if speed is None or not np.isfinite(speed):
            raise bad_cell(path, row, row.cells[column], "a speed")
    speeds, times_s = np.array(found, dtype=float), _times_s(path, rows, header)
    order = np.argsort(times_s, kind="stable")
    if set(speeds[speeds < 0]) == {-1}:  # phones' mark for no fix; other negative speeds are reversing
        order = order[speeds[order] >= 0]
    return log_of_speeds(str(path), times_s[order], speeds[order] * unit_m_s)


def _speed_columns(row: Row) -> list[int]:
    headings = {at: words for at, words in enumerate(map(words_of, row.cells)) if not OTHER_SPEED.search(words)}
    named = [at for at, words in headings.items() if SPEED.search(words)]
    with_unit = [at for at in named or headings if unit_in(row.cells[at], UNITS_M_S)]
    return with_unit or named


def _time_columns(row: Row) -> list[int]:
    speeds = _speed_columns(row)
    others = {at: cell for at, cell in enumerate(row.cells) if at not in speeds and not unit_in(cell, UNITS_M_S)}
    named = [at for at, cell in others.items() if TIME.search(words_of(cell))]
    return named or [at for at, cell in others.items() if unit_in(cell, TIME_UNITS)]


def _padded(path: Path, row: Row, header: Row) -> Row:
    if any(row.cells[len(header.cells) :]) and not row.cells[0].startswith("#"):
        raise bad_cell(path, row, ",".join(row.cells), f"{len(header.cells)} cells (decimal commas need semicolons)")
    return Row(row.line, row.cells + [""] * (len(header.cells) - len(row.cells)))


def _times_s(path: Path, rows: list[Row], header: Row) -> np.ndarray:
    """From the first column that has them: a date may stand beside the time of day."""
    *earlier, last = _time_columns(header)
    for column in earlier:
        with suppress(UserError):
            if np.diff(times_s := column_times_s(path, rows, column, header.cells[column])).any():
                return times_s
    return column_times_s(path, rows, last, header.cells[last])
