"""Reading delimited text in any common dialect, and writing CSV that is safe in a spreadsheet."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

import numpy as np

from napari_hemo.core.errors import HemoError, wrap_os_error
from napari_hemo.core.spectrum import Array
from napari_hemo.io.formats import TEXT, XLSX, require_format
from napari_hemo.io.workbooks import read_sheets

if TYPE_CHECKING:
    import pandas as pd

# Results store tables as columns, because importing pandas would double a short command's time.
Columns: TypeAlias = "Mapping[str, Array] | pd.DataFrame"

Parsed = TypeVar("Parsed")

MAX_TABLE_BYTES, MAX_TABLE_ROWS = 200 * 2**20, 5_000_000
# Enough for the titles and settings that an instrument writes above its numbers.
_HEAD_LINES = 32
_MISSING = frozenset(("", "-", "--", "na", "n/a", "#n/a", "nan", "null", "none"))
_NUMERIC = re.compile(r"[-+\u2212]?[.,]?\d[\d.,' \u00a0\u202f]*(e[-+]?\d+)?\s*%?", re.IGNORECASE)
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


@dataclass(frozen=True)
class Row:
    """The stripped cells of a row that is not empty, and its line in the file."""

    line: int
    cells: list[str]


def parse_table(
    path: Path,
    parse: Callable[[list[Row], Array], Parsed],
    *,
    max_bytes: int = MAX_TABLE_BYTES,
    max_rows: int = MAX_TABLE_ROWS,
    has_numeric_body: bool = False,
) -> Parsed:
    """Return `parse` of a text table, or of the one sheet of a workbook that it accepts.

    Text is split at tabs, semicolons, bars, commas or spaces, whichever its rows agree on. `parse`
    receives the rows and an array. With `has_numeric_body`, a long run of plain numbers at the end
    is in the array instead, and continues the last row.
    """
    file_format = require_format(path, "table", default=TEXT)
    with wrap_os_error(path):
        if path.stat().st_size > max_bytes:
            raise HemoError(f"{path} is over {max_bytes >> 20} MB, too large for this table.")
    if file_format is XLSX:
        return _parse_workbook(path, parse, max_bytes, max_rows)
    lines = _read_lines(path, max_rows)
    delimiter = _detect_delimiter(lines)
    if has_numeric_body and (split := _split_numeric_body(path, lines, delimiter)):
        return parse(*split)
    return parse(_split(path, lines, delimiter), np.empty((0, 0)))


def read_rows(path: Path) -> list[Row]:
    return parse_table(path, lambda rows, _: rows)


def check_decoded(text: str, location: str) -> str:
    """Return a label or a path, unless it held a byte that is not UTF-8."""
    if "\ufffd" in text:
        raise HemoError(
            f'{location}: "{text}" is not UTF-8 text, and may be Windows-1252 or Latin-1; save the '
            "file with the encoding UTF-8."
        )
    return text


def _split_numeric_body(
    path: Path, lines: list[str], delimiter: str
) -> tuple[list[Row], Array] | None:
    with suppress(ValueError, HemoError):
        if len(plain := lines[_HEAD_LINES - 1 :]) > 1:
            gaps = None if delimiter == " " else delimiter
            numbers = np.loadtxt(plain, delimiter=gaps, comments=None, ndmin=2)
            rows = _split(path, lines[:_HEAD_LINES], delimiter)
            has_commas = any("," in cell and is_number(cell) for row in rows for cell in row.cells)
            if len(numbers) == len(plain) and numbers.shape[1] > 1 and not has_commas:
                return rows, numbers[1:]
    return None


def _read_lines(path: Path, max_rows: int) -> list[str]:
    with wrap_os_error(path):
        text = path.read_text(encoding="utf-8-sig", errors="replace").rstrip("\n")
    if text.count("\n") >= max_rows:
        raise HemoError(f"{path} has over {max_rows:,} rows, too many for this table.")
    # Some instruments pad a fixed-width field with NUL.
    if "\0" in text and "\0" in (text := re.sub(r"(?m)\0\0+ *$", "", text)):
        raise HemoError(f"{path} is not UTF-8 text, and may be UTF-16; save it as CSV (UTF-8).")
    return text.split("\n")


def _parse_workbook(
    path: Path, parse: Callable[[list[Row], Array], Parsed], max_bytes: int, max_rows: int
) -> Parsed:
    parsed, errors = {}, []
    for name, cells_by_line in read_sheets(path, max_bytes, max_rows).items():
        try:
            rows = [Row(line, cells) for line, cells in cells_by_line.items()]
            parsed[name] = parse(rows, np.empty((0, 0)))
        except HemoError as error:
            errors.append((len(cells_by_line), error))
    if len(parsed) > 1:
        raise HemoError(f"{path} has a table in each of the sheets {', '.join(parsed)}; keep one.")
    if not parsed:
        raise max(errors, key=lambda entry: entry[0])[1]
    return next(iter(parsed.values()))


def _split(path: Path, lines: list[str], delimiter: str) -> list[Row]:
    reader = csv.reader(
        (line.strip(" ") + "\n" for line in lines), delimiter=delimiter, skipinitialspace=True
    )
    try:
        rows = [Row(reader.line_num, list(map(str.strip, cells))) for cells in reader]
    except csv.Error as error:
        raise HemoError(f"{path}, line {reader.line_num}: {error}; save it as CSV.") from error
    return [row for row in rows if any(row.cells)]


def _detect_delimiter(lines: list[str]) -> str:
    lines = [line for line in lines if line and not line.isspace()]
    sample = lines[:: max(1, len(lines) // 200)]
    # A comma can be a decimal mark, so it is the delimiter only if none of these is present.
    for delimiter in "\t;|":
        if sum(delimiter in line for line in sample) > len(sample) / 2:
            return delimiter
    spaced = sum(
        bool(re.fullmatch(r"\s*(-?[\d.]+(,\d+)? +)+-?[\d.]+(,\d+)?\s*", line)) for line in sample
    )
    commas = sum("," in line for line in sample)
    return "," if commas and spaced <= len(sample) / 2 else " "


def is_number(cell: str) -> bool:
    return _NUMERIC.fullmatch(cell) is not None


def is_missing(cell: str) -> bool:
    return cell.lower() in _MISSING


def detect_decimal_mark(cells: Iterable[str]) -> str | None:
    """Return the decimal mark of `cells`, or None if every mark could be a thousands separator."""
    votes: Counter[str] = Counter()
    for cell in cells:
        last = max(cell.rfind("."), cell.rfind(","))
        if last >= 0 and not re.fullmatch(r"[-+]?[1-9]\d{0,2}(([.,])\d{3})(\2\d{3})*", cell):
            votes[cell[last]] += 1
            if votes.total() > 1000:
                break
    return votes.most_common(1)[0][0] if votes else None


def to_number(cell: str, decimal: str) -> float:
    """Parse `cell`, returning NaN for a missing value and raising ValueError for other text.

    >>> to_number("1.234,5", ","), to_number("50%", ".")
    (1234.5, 0.5)
    """
    if decimal == "." and "_" not in cell:
        try:
            return float(cell)
        except ValueError:
            pass
    if is_missing(cell):
        return float("nan")
    grouping = "," if decimal == "." else "."
    plain = re.sub(rf"(?<=\d)[{grouping}' \u00a0\u202f](?=\d{{3}}(?!\d))", "", cell)
    if not is_number(cell) or grouping in plain or re.match(rf"-?0[{grouping}]", cell):
        raise ValueError(cell)
    value = float(plain.replace(",", ".").replace("\u2212", "-").rstrip("% "))
    return value / 100 if cell.endswith("%") else value


def escape_formula(cell: Any) -> Any:
    """Prefix text with an apostrophe if a spreadsheet would evaluate it as a formula."""
    return f"'{cell}" if isinstance(cell, str) and _is_formula(cell) else cell


def unescape_formula(cell: str) -> str:
    """Undo `escape_formula`."""
    return cell[1:] if cell.startswith("'") and _is_formula(cell) else cell


def _is_formula(cell: str) -> bool:
    """Leading apostrophes are ignored, so that escaping can be undone for any text."""
    return cell.lstrip("'").startswith(_FORMULA_STARTS)


def write_columns(path: Path, columns: Iterable[tuple[str, Any]]) -> None:
    """Write (name, array) `columns` as CSV. A missing value becomes an empty cell."""
    names, arrays = zip(*columns, strict=True)
    with path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(map(escape_formula, names))
        writer.writerows(zip(*map(_format_cells, arrays), strict=True))


def _format_cells(values: Array) -> list[Any]:
    if values.dtype.kind in "biuf" and not np.isnan(values).any():
        return values.tolist()
    return ["" if cell != cell else escape_formula(cell) for cell in values.tolist()]


def as_frame(columns: Columns) -> "pd.DataFrame":
    import pandas as pd

    return pd.DataFrame(columns)
