"""The plots and images of a result, for its widget, its directory and its report."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from napari_hemo.core.spectrum import Array
from napari_hemo.report.figures import as_drawings
from napari_hemo.results.base import Result
from napari_hemo.results.registry import Plots, ReportContent, call_hook, get_result_type


def get_report_content(result: Result) -> ReportContent:
    hook = get_result_type(result).report
    return ReportContent() if hook is None else call_hook(hook, result)


def get_plots(result: Result) -> Plots:
    return get_report_content(result).plots


def bind_plots(subject: Any, **draw_functions: Callable[[Any, Any], None]) -> Plots:
    """Return each function of a figure and `subject` as a function of the figure alone."""
    return {name: partial(_draw_subject, draw, subject) for name, draw in draw_functions.items()}


def list_overlay(
    result: Result, caption: str = "Blue outlines what was found."
) -> list[tuple[Array, str]]:
    return [] if (overlay := result.overlay) is None else [(overlay, caption)]


def save_with_plots(result: Result, directory: Path, overwrite: bool = False) -> Path:
    """Save a model or a validation together with its plots."""
    return result.save(directory, overwrite=overwrite, drawings=as_drawings(get_plots(result)))


def _draw_subject(draw: Callable[[Any, Any], None], subject: Any, figure: Any) -> None:
    draw(figure, subject)
