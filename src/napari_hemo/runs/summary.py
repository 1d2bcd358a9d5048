"""`summary.csv`, which accounts for every input of a batch."""

import csv
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from napari_hemo.core.errors import HemoError, wrap_os_error
from napari_hemo.core.paths import escape_undecodable
from napari_hemo.io.atomic import write_atomically
from napari_hemo.io.tables import unescape_formula, write_columns
from napari_hemo.results.locking import UPDATE_TIMEOUT_S, lock_path
from napari_hemo.results.record import is_result

SUMMARY_NAME = "summary.csv"
DONE, ALREADY_DONE, FAILED, SKIPPED = "done", "already done", "failed", "skipped"
_FIRST_COLUMNS = ["input", "folder", "status", "summary"]


@dataclass(frozen=True)
class Outcome:
    """The outcome of one input. `message` is the job's summary, or the reason for no result."""

    source: Path
    directory: Path | None
    status: str
    message: str
    metrics: dict[str, Any] = field(default_factory=dict)


def read_summary(output_directory: Path) -> list[dict[str, str]]:
    """Return the rows of an existing summary. Raise `HemoError` for an unrelated file."""
    path = output_directory / SUMMARY_NAME
    if not path.exists():
        return []
    with wrap_os_error(path), path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
        reader = csv.DictReader(file, restval="")
        if list(reader.fieldnames or ())[: len(_FIRST_COLUMNS)] != _FIRST_COLUMNS:
            raise HemoError(f"{path} is not a batch summary; move it, or choose another --out.")
        return [{key: cell for key, cell in row.items() if key} for row in reader]


def _resolve_parent(path: str) -> Path:
    """Resolve links in the directory only, since linked headers may be separate inputs."""
    return Path(path).parent.resolve() / Path(path).name


def write_summary(output_directory: Path, outcomes: Sequence[Outcome]) -> Path:
    """Write a row for each outcome, after the existing rows that are still valid."""
    path = output_directory / SUMMARY_NAME
    new_rows = [_create_row(outcome) for outcome in outcomes]
    sources = {_resolve_parent(row["input"]) for row in new_rows}
    names = {row["folder"] for row in new_rows} - {""}
    with lock_path(path.resolve(), UPDATE_TIMEOUT_S):
        rows = [
            row
            for row in map(_restore_row, read_summary(output_directory))
            if row["folder"] not in names
            and _resolve_parent(row["input"]) not in sources
            and _is_current(output_directory, row)
        ] + new_rows
        column_names = dict.fromkeys(key for row in rows for key in row)
        with write_atomically(path, overwrite=True) as staging:
            columns = (
                (name, np.array([row.get(name, "") for row in rows], object))
                for name in column_names
            )
            write_columns(staging, columns)
    return path


def _create_row(outcome: Outcome) -> dict[str, Any]:
    name = outcome.directory.name if outcome.directory else ""
    cells = map(escape_undecodable, (str(outcome.source), name, outcome.status, outcome.message))
    metrics = outcome.metrics.items()
    return dict(zip(_FIRST_COLUMNS, cells, strict=True)) | {
        key: value for key, value in metrics if isinstance(value, str | int | float)
    }


def _is_current(output_directory: Path, row: dict[str, Any]) -> bool:
    if row["status"] in (FAILED, SKIPPED):
        return os.path.lexists(row["input"])
    return is_result(output_directory / row["folder"])


def _restore_row(row: dict[str, str]) -> dict[str, Any]:
    return {
        key: unescape_formula(cell) if key in _FIRST_COLUMNS else _restore_metric(cell)
        for key, cell in row.items()
    }


def _restore_metric(cell: str) -> Any:
    """Parse a negative number, which `escape_formula` would otherwise prefix as text."""
    try:
        return float(cell) if cell.startswith("-") else unescape_formula(cell)
    except ValueError:
        return cell
