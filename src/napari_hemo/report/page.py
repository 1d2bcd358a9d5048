"""The report of a result, as one self-contained, printable HTML file."""

import base64
from datetime import UTC, datetime
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np

from napari_hemo.core.errors import wrap_plugin_error
from napari_hemo.core.options import check_flag
from napari_hemo.core.paths import FilePath, escape_undecodable
from napari_hemo.io.atomic import write_atomically
from napari_hemo.report.figures import as_drawings
from napari_hemo.report.plots import get_report_content, list_overlay
from napari_hemo.results.integrity import wrap_corrupt_result_error
from napari_hemo.results.locking import UPDATE_TIMEOUT_S
from napari_hemo.results.notebook import encode_data_uri
from napari_hemo.results.provenance import (
    add_digests,
    get_library_versions,
    is_directory_description,
    list_described_files,
)
from napari_hemo.results.record import REPORT_NAME, Record, read_record
from napari_hemo.results.registry import Plots, get_result_directory, get_result_type, load
from napari_hemo.results.store import lock_result, update_result

_MAX_ROWS, _MAX_COLUMNS, _MAX_FILES = 40, 11, 30
# The longest side of a single image, and of one in a grid.
_IMAGE_SIDE_PX, _GRID_IMAGE_SIDE_PX = 1100, 400


def write_report(
    result: Any, path: FilePath, *, overwrite: bool = False, include_names: bool = False
) -> Path:
    """Write the report of a result, or of its saved directory.

    Files are named without their directories, and nothing is copied from their headers. A
    directory of frames may be named after its patient, and is named only with `include_names`.
    """
    check_flag("include_names", include_names)
    if hasattr(result, "record"):
        # A loaded result may be corrupt in a part that only the report reads.
        with wrap_plugin_error(f"Drawing the report of {result.record.name}"):
            page = _render_page(result, include_names)
    else:
        with wrap_corrupt_result_error(get_result_directory(result)):
            page = _render_page(load(result), include_names)
    with write_atomically(Path(path), overwrite=overwrite) as partial:
        partial.write_text(page, encoding="utf-8", errors="replace")
    return Path(path)


def add_report(directory: Path, *, include_names: bool = False) -> None:
    """Write a saved result's report into its directory, replacing any existing report."""
    with lock_result(directory, UPDATE_TIMEOUT_S):
        record = read_record(directory, with_recipe=False)
        overwrite = REPORT_NAME in record.files
        write_report(
            directory, directory / REPORT_NAME, overwrite=overwrite, include_names=include_names
        )
        update_result(directory, record, {}, [REPORT_NAME])


def _list_named_inputs(record: Record, hides_directories: bool) -> tuple[str, list[dict[str, Any]]]:
    """Return the report's subject and its input files, each with the name that may be shown."""
    files = list(
        {file["path"]: file for file in list_described_files(add_digests(record.inputs))}.values()
    )
    subject, named_files = record.name, []
    for file in files:
        name = escape_undecodable(Path(file["path"]).name)
        if hides_directories and is_directory_description(file):
            subject, name = f"frames {(file['sha256'] or '')[:8]}".strip(), "a folder of frames"
        named_files.append(file | {"name": name})
    inputs = record.shared_inputs
    if hides_directories and inputs.source and not inputs.table:
        subject = "labelled frames"
    return subject, named_files


def _render_page(result: Any, include_names: bool) -> str:
    from jinja2 import Environment, PackageLoader, StrictUndefined

    record, content = result.record, get_report_content(result)
    subject, files = _list_named_inputs(record, content.hides_directory_names and not include_names)
    model = record.shared_inputs.model
    digests = ({"Model": model["sha256"]} if model else {}) | dict(content.model_digests)
    images = content.list_images() if content.list_images else list_overlay(result)
    side_px = _GRID_IMAGE_SIDE_PX if len(images) > 1 else _IMAGE_SIDE_PX
    options = {name: value for name, value in record.options.items() if not isinstance(value, dict)}
    environment = Environment(
        loader=PackageLoader(__package__, ""), autoescape=True, undefined=StrictUndefined
    )
    return environment.get_template("page.html").render(
        title=get_result_type(result).title,
        subject=subject,
        record=record,
        summary=result.summary,
        findings=[*content.findings, *result.notes],
        pictures=[(encode_data_uri(image, side_px), caption) for image, caption in images],
        plots=_render_plots(content.plots),
        table=_format_table(result.main_table, result.key_rows),
        method=content.method,
        limits=content.limits,
        options={name: _format_cell(value) or "none" for name, value in options.items()},
        files=files[:_MAX_FILES],
        n_files=len(files),
        models=digests,
        libraries=record.libraries or get_library_versions(),
        written=datetime.now(UTC).strftime("%Y-%m-%d %H:%M UTC"),
    )


def _render_plots(plots: Plots) -> dict[str, str]:
    drawn = {}
    for name, draw in as_drawings(plots).items():
        content: Any = BytesIO()
        draw(content)
        drawn[name.replace("_", " ").capitalize()] = base64.b64encode(content.getvalue()).decode()
    return drawn


def _format_table(table: Any, key_rows: int) -> dict[str, Any] | None:
    if table is None or not len(table):
        return None
    shown = table.dropna(axis=1, how="all").iloc[: max(_MAX_ROWS, key_rows), :_MAX_COLUMNS]
    return {
        "columns": [str(name).replace("_", " ") for name in shown],
        "rows": [list(map(_format_cell, row)) for row in shown.itertuples(index=False)],
        "n_rows": len(table),
        "is_cut": shown.shape != table.dropna(axis=1, how="all").shape,
    }


def _format_cell(value: Any) -> str:
    if isinstance(value, float | np.floating):
        value = float(value)
        return "" if np.isnan(value) else f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"
    return "" if value is None else str(value)
