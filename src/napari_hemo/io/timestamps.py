"""Tables that give the capture time of each frame of a study."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

import numpy as np

from napari_hemo.core.errors import HemoError
from napari_hemo.core.spectrum import Array
from napari_hemo.io.tables import Row, detect_decimal_mark, is_number, parse_table, to_number

_SECONDS_PER_DAY = 86_400
# Headings are compared in lower case, without spaces or punctuation. 0 is an unknown unit.
_SECONDS_PER_UNIT = {"times": 1, "seconds": 1, "timems": 1e-3, "timestamp": 0, "time": 0}
_INDEX_HEADINGS, _NAME_HEADINGS = ("frame", "framenumber", "index"), ("file", "name", "filename")
_FRAME_NUMBER = re.compile(r"\d+(\.\d*)?([eE][-+]?\d+)?")
_CLOCK_TIME = re.compile(r"(\d+):([0-5]\d):([0-5]\d(?:[.,]\d+)?)")


def read_timestamps(path: Path, frame_names: Sequence[str]) -> Array:
    """Return the time of each frame in seconds, from a table with one row for each frame."""
    return parse_table(path, lambda rows, _: _parse_rows(path, rows, frame_names))


def validate_timestamps(times_s: Array, frame_count: int, source_name: str) -> Array:
    """Return `times_s` from 0, unless they are not one non-decreasing time for each frame."""
    if times_s.shape != (frame_count,):
        raise HemoError(
            f"{source_name} has {times_s.size:,} times for {frame_count:,} frames; give one time "
            "for each frame."
        )
    if len(invalid := np.flatnonzero(~np.isfinite(times_s))):
        raise HemoError(f"{source_name} has no time for frame {invalid[0]}.")
    if len(invalid := np.flatnonzero(np.diff(times_s) < 0)):
        raise HemoError(
            f"{source_name} puts frame {invalid[0] + 1} before frame {invalid[0]}; times must not "
            "decrease."
        )
    return times_s - times_s[0]


def _parse_rows(path: Path, rows: list[Row], frame_names: Sequence[str]) -> Array:
    # A title may precede the headings.
    header_index = next(
        (index for index, row in enumerate(rows) if _SECONDS_PER_UNIT.keys() & _list_headings(row)),
        0,
    )
    headings = _list_headings(rows[header_index]) if rows else []
    rows = rows[header_index + 1 :]

    def find_column(names: Sequence[str]) -> tuple[str, list[str]] | None:
        if (name := next((name for name in names if name in headings), None)) is None:
            return None
        index = headings.index(name)
        return name, ["".join(row.cells[index : index + 1]) for row in rows]

    if (time_column := find_column(list(_SECONDS_PER_UNIT))) is None:
        raise HemoError(f"{path} has no column named time_s, time_ms, time or timestamp.")
    heading, cells = time_column
    numbers = [cell for cell in cells if ":" not in cell]
    if any(map(is_number, numbers)) and not _SECONDS_PER_UNIT[heading]:
        raise HemoError(
            f'{path}: the numbers in "{heading}" have no unit; name it time_s or time_ms.'
        )
    decimal_mark = detect_decimal_mark(numbers)
    if decimal_mark is None and (cell := next((cell for cell in numbers if "," in cell), None)):
        raise HemoError(f'{path}: the comma in "{cell}" is ambiguous; use a decimal point.')
    parse = partial(_parse_time, _SECONDS_PER_UNIT[heading], decimal_mark or ".")
    times_s = np.empty(len(rows))
    for index, (row, cell) in enumerate(zip(rows, cells, strict=True)):
        if any(row.cells[len(headings) :]):
            raise HemoError(f"{path}, line {row.line}: there are more cells than headings.")
        try:
            times_s[index] = parse(cell)
        except ValueError as error:
            raise HemoError(
                f'{path}, line {row.line}: "{cell}" is not a number, h:mm:ss or an ISO 8601 time.'
            ) from error
    key_column = find_column([*_INDEX_HEADINGS, *_NAME_HEADINGS])
    if key_column is not None and len(rows) == len(frame_names):
        times_s = times_s[_order_rows(path, *key_column, frame_names)]
    if cells and _CLOCK_TIME.fullmatch(cells[0]):
        # A time of day restarts at midnight.
        day_counts = np.cumsum(np.diff(times_s) < -_SECONDS_PER_DAY / 2)
        times_s[1:] += _SECONDS_PER_DAY * day_counts
    return validate_timestamps(times_s, len(frame_names), str(path))


def _list_headings(row: Row) -> list[str]:
    # The plural "times" states no unit, unlike "time_s".
    headings = (re.sub(r"^\s*times\s*$", "time", cell.lower()) for cell in row.cells)
    return [re.sub(r"[\W_]", "", heading) for heading in headings]


def _parse_time(seconds_per_unit: float, decimal_mark: str, cell: str) -> float:
    if match := _CLOCK_TIME.fullmatch(cell):
        return 3600 * int(match[1]) + 60 * int(match[2]) + float(match[3].replace(",", "."))
    if ":" not in cell:
        return seconds_per_unit * to_number(cell, decimal_mark)
    time = datetime.fromisoformat(cell)
    return time.replace(tzinfo=time.tzinfo or UTC).timestamp()


def _order_rows(path: Path, heading: str, keys: list[str], names: Sequence[str]) -> list[int]:
    """Return the row of each frame. Frame numbers may start at 0 or at 1."""
    if heading in _INDEX_HEADINGS and all(map(_FRAME_NUMBER.fullmatch, keys)):
        keys = [f"{float(key):.15g}" for key in keys]
        first = int("0" not in keys)
        names = [str(number) for number in range(first, first + len(names))]
    rows_by_key = {key: index for index, key in enumerate(keys)}
    if missing := [name for name in names if name not in rows_by_key]:
        raise HemoError(f'{path} has no row whose {heading} is "{missing[0]}".')
    return [rows_by_key[name] for name in names]
