"""Tables of numbers, as loggers and spreadsheets write them."""

import csv
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fusedepth.errors import UserError
from fusedepth.files import read_text
from fusedepth.recordings.times import EPOCH_S, MAX_LOG_BYTES, epoch_seconds, seconds_of_date

TIME_UNITS = {
    "s|secs?|seconds?": 1.0,
    "ms|msecs?|millis|milliseconds?": 1e-3,
    "[uµμ]s|usecs?|micros|microseconds?": 1e-6,
    "ns|nsecs?|nanos|nanoseconds?": 1e-9,
    "min|minutes?": 60.0,
}
USUAL_STEPS_S = 2e-4, 5  # otherwise, numbers with no unit may well be a spreadsheet's days, or milliseconds
_GROUPED = re.compile(r"\D*[1-9]\d{0,2}[.,]\d{3}\D*")
_CLOCK = re.compile(r"(?:\S+[ T,]+(?=\d+:\d+:))?(?:(\d+):)?(\d+):(\d\d(?:\.\d+)?)\s*(?:([ap])\.?m\.?)?", re.IGNORECASE)


class Row(NamedTuple):
    line: int
    cells: list[str]


def read_rows(path: Path) -> list[Row]:
    """Without blank rows. Tabs, semicolons, commas or spaces part the cells: the first that most lines hold."""
    lines = [line.strip(" ") for line in read_text(path, MAX_LOG_BYTES).splitlines()]
    filled = [line for line in lines if line.strip() and not line.startswith("#")][-200:]
    mark = next((mark for mark in "\t;,|" if 2 * sum(mark in line.strip() for line in filled) > len(filled)), None)
    try:
        split = [
            next(csv.reader([line], delimiter=mark, skipinitialspace=True)) if mark else line.split() for line in lines
        ]
    except csv.Error as error:
        raise UserError(f"{path}: not a table: {error}.") from None
    rows = (Row(line, [cell.strip() for cell in cells]) for line, cells in enumerate(split, 1))
    return [row for row in rows if any(row.cells)]


def number(text: str) -> float | None:
    try:
        return float(text.replace(",", ".").replace("\N{MINUS SIGN}", "-").strip('"'))
    except ValueError:
        return None


def refuse_grouped_digits(path: Path, rows: list[Row], columns: Sequence[int]) -> None:
    """`number` would read 1,200 as 1.2. It is a thousand and more if the other numbers have decimal points."""
    cells = [(row, row.cells[at]) for row in rows for at in columns if number(row.cells[at]) is not None]
    commas, points = ([(row, text) for row, text in cells if mark in text] for mark in ",.")
    for marked in (commas, points) if commas and points else ():
        if all(_GROUPED.fullmatch(text) for _, text in marked):
            raise bad_cell(path, *marked[0], "a number with no thousands separator")


def bad_cell(path: Path, row: Row, text: str, expected: str) -> UserError:
    return UserError(f"{path}, line {row.line}: expected {expected}, but found '{text[:80]}'.")


def words_of(heading: str) -> str:
    """`speedKmh` and `Speed_(KM/H)` become `speed kmh` and `speed km/h`."""
    return " ".join(re.findall(r"(?:[^\W_]|/)+", re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", heading).lower()))


def unit_in(heading: str, units: dict[str, float]) -> float | None:
    words = words_of(heading)
    return next((size for names, size in units.items() if re.search(rf"(?:^| )(?:{names})(?: |$)", words)), None)


def column_times_s(path: Path, rows: list[Row], column: int, heading: str) -> np.ndarray:
    """From numbers, ISO dates or clock times. Of any other date only the time of day is read, as it is ambiguous."""
    is_numeric = bool(rows) and number(rows[0].cells[column]) is not None
    found = [(number if is_numeric else _clock_seconds)(row.cells[column]) for row in rows]
    for row, time in zip(rows, found):
        if time is None or not np.isfinite(time):
            raise bad_cell(path, row, row.cells[column], "a time, such as 12.5, 14:03:12.5 or 2025-06-01T14:03:12Z")
    times = np.array(found, dtype=float)
    if len(times) < 2:
        return times
    if not is_numeric:
        times = times if times[0] > EPOCH_S else np.unwrap(times, period=86400)  # past midnight
    elif unit_s := unit_in(heading, TIME_UNITS):
        times = times * unit_s
    else:
        times = epoch_seconds(times)
        step = np.ptp(times) / (len(times) - 1)
        if times[0] < EPOCH_S and (step < USUAL_STEPS_S[0] or np.median(np.abs(np.diff(times))) > USUAL_STEPS_S[1]):
            raise UserError(
                f"{path}: its times may not be seconds. Head their column 'time (s)' or 'time (ms)', or save them as "
                "ISO dates."
            )
    steps = np.diff(times) * np.sign(times[-1] - times[0])  # the newest may come first
    if (steps < 0).any():
        row = rows[int(np.argmax(steps < 0)) + 1]
        raise UserError(
            f"{path}, line {row.line}: the time '{row.cells[column]}' is out of order. Sort the rows by time."
        )
    return times


def _clock_seconds(text: str) -> float | None:
    text = re.sub(r"(?<=:\d\d),(?=\d)", ".", text)
    if re.match(r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d(?!.*[mM])", text):
        try:
            return seconds_of_date(text.removesuffix("UTC"))
        except ValueError:
            return None
    if not (clock := _CLOCK.fullmatch(text)):
        return None
    hours = int(clock[1] or 0)
    if clock[4]:
        hours = hours % 12 + 12 * (clock[4].lower() == "p")
    return 3600 * hours + 60 * int(clock[2]) + float(clock[3])
