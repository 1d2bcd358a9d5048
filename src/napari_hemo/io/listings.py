"""Tables that list files, with a label or a group for each."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from napari_hemo.core.errors import HemoError
from napari_hemo.io.tables import Row, check_decoded, is_missing, parse_table, unescape_formula

MAX_LISTING_BYTES, MAX_LISTING_ROWS = 50 * 2**20, 500_000
_FILE_COLUMNS = ("cube", "file", "mask")
_GROUP_NAMES = ("group", "subject", "patient", "person", "participant", "volunteer")
_ID_SUFFIXES = ("", "id", "no", "nr", "number", "name")


@dataclass(frozen=True)
class Entry:
    """One row of a listing, with its cells by column name."""

    table: Path
    line: int
    cells: dict[str, str]

    @property
    def location(self) -> str:
        return f"{self.table}, line {self.line}"

    def get_path(self, column: str) -> Path:
        """Return a cell as a path. It may be relative to the table, and may use backslashes."""
        return self.table.parent / self.cells[column].replace("\\", "/")

    def get_existing_file(self, column: str) -> Path:
        try:
            self.get_path(column).stat()
        except (OSError, ValueError) as error:
            raise HemoError(f"{self.location}: cannot find {self.get_path(column)}.") from error
        return self.get_path(column)


def read_listing(
    path: Path,
    columns: Mapping[str, Sequence[str]],
    required: Sequence[str],
    second_names: Mapping[str, str] | None = None,
) -> list[Entry]:
    """Return the rows under the first line that names the `required` columns.

    `columns` gives each column's synonyms. A column "group" or "subject" also has those of
    `_GROUP_NAMES`. Values that differ only in how they were typed get their first spelling,
    except in columns that hold files. A column in `second_names` may occur twice, and its second
    occurrence gets that name.
    """
    return parse_table(
        path,
        lambda rows, _: _parse_rows(path, rows, columns, required, second_names or {}),
        max_bytes=MAX_LISTING_BYTES,
        max_rows=MAX_LISTING_ROWS,
    )


def _parse_rows(
    path: Path,
    rows: list[Row],
    columns: Mapping[str, Sequence[str]],
    required: Sequence[str],
    second_names: Mapping[str, str],
) -> list[Entry]:
    names = _index_column_names(columns)
    for start, title_row in enumerate(rows):  # noqa: B007 (`start` is used after the loop)
        if set(required) <= {names.get(_normalise_name(cell)) for cell in title_row.cells}:
            break
    else:
        raise HemoError(f"{path} needs a row that names the columns {' and '.join(required)}.")
    indices = _locate_columns(path, title_row, names, second_names)
    body = [row for row in rows[start + 1 :] if _is_entry(row, title_row)]
    if not body:
        raise HemoError(f"{path} lists nothing under its header.")
    spellings: dict[tuple[str, str], str] = {}
    entries = []
    for row in body:
        location = f"{path}, line {row.line}"
        if any(row.cells[len(title_row.cells) :]):
            raise HemoError(f"{location}, has more cells than the header; quote them.")
        cells = {}
        for name, index in indices.items():
            cell = check_decoded(row.cells[index], location) if index < len(row.cells) else ""
            # "none" is a valid class, but a missing fold or group must not become one of its own.
            cell = "" if name not in required and is_missing(cell) else unescape_formula(cell)
            is_file = name in _FILE_COLUMNS
            cells[name] = (
                cell if is_file else spellings.setdefault((name, _normalise_identifier(cell)), cell)
            )
        if empty := [name for name in required if not cells[name]]:
            raise HemoError(f"{location}, has no {empty[0]}; fill it in.")
        entries.append(Entry(path, row.line, cells))
    return entries


def _index_column_names(columns: Mapping[str, Sequence[str]]) -> dict[str, str]:
    """Map each accepted spelling of a column's title to the column's name."""
    names: dict[str, str] = {}
    for name, synonyms in columns.items():
        is_group = name in _GROUP_NAMES
        for title in (name, *synonyms, *(_GROUP_NAMES if is_group else ())):
            suffixes = _ID_SUFFIXES if is_group or name == "fold" else ("",)
            names |= dict.fromkeys((_normalise_name(title) + suffix for suffix in suffixes), name)
    return names


def _locate_columns(
    path: Path, title_row: Row, names: Mapping[str, str], second_names: Mapping[str, str]
) -> dict[str, int]:
    candidates: dict[str, list[int]] = {}
    for index, title in enumerate(map(_normalise_name, title_row.cells)):
        if title in names:
            name = names[title]
            name = second_names.get(name, name) if name in candidates else name
            candidates.setdefault(name, []).append(index)
    for name, indices in candidates.items():
        # Beside a subject, "group" may be a treatment arm, so the documented title is preferred.
        exact = [
            index for index in indices if _normalise_name(title_row.cells[index]).startswith(name)
        ]
        if name in _GROUP_NAMES and exact:
            indices[:] = exact
        if len(indices) > 1:
            raise HemoError(f"{path} has two columns that could be the {name}; rename one.")
    return {name: indices[0] for name, indices in candidates.items()}


def get_column(entries: Sequence[Entry], name: str) -> list[str] | None:
    """Return the column `name`, or None if it is absent or empty. It must not be partly filled."""
    cells = [entry.cells.get(name, "") for entry in entries]
    if any(cells) and not all(cells):
        raise HemoError(f"{entries[cells.index('')].location}, has no {name}; fill it in.")
    return cells if any(cells) else None


def _is_entry(row: Row, header: Row) -> bool:
    return row.cells != header.cells and not (
        row.cells[0].startswith("#") and not any(row.cells[1:])
    )


def _normalise_name(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold()) or name


def _normalise_identifier(cell: str) -> str:
    """Normalise an identifier, so that one subject's spellings cannot fall in different folds.

    >>> _normalise_identifier("007") == _normalise_identifier("7.0")
    True
    >>> _normalise_identifier("Left  arm.") == _normalise_identifier("left arm")
    True
    """
    text = " ".join(unicodedata.normalize("NFKC", cell).casefold().split()).removesuffix(".")
    return re.sub(r"^0*(\d+)(?:[.,]00?)?$", r"\1", text)
