"""The experimental conditions of a reference's patterns: groups of repeats, and errors by level."""

import re
from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Any

import numpy as np

from napari_hemo.core.errors import HemoError, wrap_os_error
from napari_hemo.core.paths import FilePath
from napari_hemo.core.spectrum import Array
from napari_hemo.io.images.scale import find_sidecar
from napari_hemo.io.tables import (
    Row,
    check_decoded,
    detect_decimal_mark,
    is_missing,
    parse_table,
    to_number,
    unescape_formula,
)
from napari_hemo.spatter.pattern import Pattern
from napari_hemo.spatter.validation import Validation

if TYPE_CHECKING:
    import pandas as pd

GROUP_COLUMN = "group"
# The cells of each row by column name, keyed by the pattern's name or file.
ConditionRows = dict[str, dict[str, str]]
Groups = FilePath | Mapping[str, Any] | None

_NAME_COLUMNS = ("name", "file")
# A numeric condition with more distinct values than this is binned into terciles.
_MAX_LEVEL_COUNT = 6
_SIDECAR_X_CM = re.compile(r"^\s*x_([ot])\s*=\s*(-?\d+(?:\.\d+)?)\s*cm", re.MULTILINE)
_MAX_SIDECAR_CHARACTERS = 2**16


def read_conditions(groups: Groups) -> ConditionRows | None:
    """Return the rows of a table file, or of a mapping from names to groups or to rows."""
    if groups is None:
        return None
    if isinstance(groups, Mapping):
        return {
            _normalise_key(str(name)): {
                str(column): "" if cell is None or cell != cell else str(cell)
                for column, cell in (
                    row if isinstance(row, Mapping) else {GROUP_COLUMN: row}
                ).items()
            }
            for name, row in groups.items()
        }
    if not isinstance(groups, str | Path):
        raise HemoError(
            f"`groups` must be a table's path or a mapping, got {type(groups).__name__}."
        )
    path = Path(groups)
    return parse_table(path, lambda rows, _: _parse_rows(path, rows))


def match_conditions(pattern: Pattern, rows: ConditionRows | None) -> dict[str, str]:
    """Return the non-empty cells of the row of `pattern`, and any distance in its sidecar."""
    paths = [Path(file["path"]) for file in pattern.inputs.files[:1]]
    cells = _read_sidecar_distance(paths[0]) if paths else {}
    if rows is None:
        return cells
    key = next((key for key in _list_keys(pattern, paths) if key in rows), None)
    if key is None:
        raise HemoError(
            f'`groups` does not list "{pattern.record.name}"; list every pattern, with an empty '
            "group if it has no repeats."
        )
    return cells | {column: cell for column, cell in rows[key].items() if cell and column != "name"}


def get_group_ids(conditions: "pd.DataFrame") -> Array:
    """Return an integer for each row's group. A row without a group is a group of its own."""
    if GROUP_COLUMN not in conditions:
        return np.arange(len(conditions))
    group_ids = conditions[GROUP_COLUMN].astype("string").str.casefold().factorize()[0]
    return np.where(group_ids < 0, len(conditions) + np.arange(len(conditions)), group_ids)


def compute_errors_by_condition(
    conditions: "pd.DataFrame", validation: Validation
) -> "pd.DataFrame":
    """Count the held-out ratios of each outcome, by condition, hypothesis and level."""
    import pandas as pd

    outcomes = pd.DataFrame(
        {
            "patterns": 1,
            "supporting": ~validation.is_inconclusive & ~validation.is_misleading,
            "inconclusive": validation.is_inconclusive,
            "misleading": validation.is_misleading,
        }
    )
    rows = []
    for column in conditions.columns.drop(GROUP_COLUMN, errors="ignore"):
        for hypothesis, cells in conditions[column].groupby(
            validation.table["hypothesis"], sort=False
        ):
            counts = outcomes.loc[cells.index].groupby(_assign_levels(cells), observed=True).sum()
            rows += [(column, hypothesis, level, *row) for level, *row in counts.itertuples()]
    return pd.DataFrame(rows, columns=["condition", "hypothesis", "level", *outcomes.columns])


def _assign_levels(cells: "pd.Series") -> "pd.Series":
    """Return each cell's level as an ordered category. Missing cells have no level."""
    import pandas as pd

    cells = cells.dropna().astype(str)
    cells = cells[[not is_missing(cell) for cell in cells]]
    decimal_mark = detect_decimal_mark(cells) or "."
    try:
        values = cells.map(lambda cell: to_number(cell, decimal_mark)).astype(float)
    except ValueError:
        return cells
    bins = values
    if values.nunique() > _MAX_LEVEL_COUNT:
        bins = pd.qcut(values, 3, labels=False, duplicates="drop")
    ranges = values.groupby(bins).agg(["min", "max"])
    labels = {
        key: f"{low:.12g}" if low == high else f"{low:.12g} to {high:.12g}"
        for key, low, high in ranges.itertuples()
    }
    return bins.map(labels).astype(pd.CategoricalDtype(list(dict.fromkeys(labels.values()))))


def _parse_rows(path: Path, rows: list[Row]) -> ConditionRows:
    # Rows above the header, such as a title, are skipped.
    for header_index, row in enumerate(rows):
        header = [cell.lower() for cell in row.cells]
        name_column = next((column for column in _NAME_COLUMNS if column in header), None)
        if name_column is not None and GROUP_COLUMN in header:
            rows = rows[header_index + 1 :]
            break
    else:
        raise HemoError(f'{path} must have the columns "name" (or "file") and "group".')
    if len(set(filter(None, header))) < len(list(filter(None, header))):
        raise HemoError(f"{path} has duplicate column names; make them unique.")
    parsed: ConditionRows = {}
    for row in rows:
        location = f"{path}, line {row.line}"
        if any(row.cells[len(header) :]):
            raise HemoError(f"{location} has more cells than the header's {len(header)}.")
        cells = {
            column: unescape_formula(check_decoded(cell, location))
            for column, cell in zip(header, row.cells, strict=False)
            if column
        }
        name = cells.get(name_column, "")
        cells = {column: cell for column, cell in cells.items() if column not in _NAME_COLUMNS}
        if parsed.setdefault(_normalise_key(name), cells) != cells:
            raise HemoError(
                f'{location} lists "{name}" again with other values; to distinguish two files of '
                'one name, include the directory, as in "impact/1.jpg".'
            )
    return parsed


def _normalise_key(name: str) -> str:
    return PurePosixPath(name.replace("\\", "/")).as_posix()


def _list_keys(pattern: Pattern, paths: list[Path]) -> list[str]:
    """Return the keys that may identify `pattern`, from the most specific to the least."""
    keys = [
        _normalise_key(str(Path(*variant.parts[start:])))
        for path in paths
        for start in range(len(path.parts))
        for variant in (path, path.with_suffix(""))
    ]
    return [*keys, _normalise_key(pattern.record.name)]


def _read_sidecar_distance(path: Path) -> dict[str, str]:
    """Return the source-to-target distance that a sidecar in Attinger's format states."""
    if (sidecar := find_sidecar(path)) is None:
        return {}
    with wrap_os_error(sidecar), sidecar.open(encoding="utf-8", errors="replace") as file:
        matches = _SIDECAR_X_CM.findall(file.read(_MAX_SIDECAR_CHARACTERS))
    if sorted(point for point, _ in matches) != ["o", "t"]:
        return {}
    return {"distance_cm": f"{abs(float(matches[0][1]) - float(matches[1][1])):g}"}
