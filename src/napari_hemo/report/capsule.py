"""The reports and plots of capsule studies, models and evaluations."""

from functools import partial
from typing import TYPE_CHECKING, Any

from napari_hemo.capsule.assessment import Assessment
from napari_hemo.capsule.model import Model
from napari_hemo.capsule.screening import Screening
from napari_hemo.evaluation.curves import compute_curves
from napari_hemo.report.capsule_review import draw_timeline, list_event_images, list_findings
from napari_hemo.report.figures import draw_curves
from napari_hemo.report.plots import bind_plots
from napari_hemo.results.registry import Plots, ReportContent

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

_DEFAULT_METHOD = (
    "A small neural network scores each part of the field of view by its colour and its "
    "surroundings. Runs of flagged frames are ranked as events."
)
_PAPER_METHOD = "The colour-similarity rule of Pan et al., which flags most normal frames."
_PLUGIN_METHOD = "A detector from another package, named under Options; see its own documentation."
_LIMITS = (
    "This is a research tool, not a medical device. Small, pale or black bleeding can be "
    "missed, and many flagged frames are normal. Unexamined frames may hold anything."
)


def describe_screening(screening: Screening) -> ReportContent:
    plots = bind_plots(screening, timeline=draw_timeline) if len(screening.scores) > 1 else {}
    return _create_content(
        screening.options.method,
        plots,
        findings=list_findings(screening),
        list_images=partial(list_event_images, screening),
    )


def describe_model(model: Model) -> ReportContent:
    plots = bind_plots(model.tables["frames"], curves=draw_frame_curves) if model.tables else {}
    return _create_content("default", plots)


def describe_assessment(assessment: Assessment) -> ReportContent:
    return _create_content(
        assessment.options.method, bind_plots(assessment.frames, curves=draw_frame_curves)
    )


def _create_content(method: str, plots: Plots, **fields: Any) -> ReportContent:
    description = {"default": _DEFAULT_METHOD, "paper": _PAPER_METHOD}.get(method, _PLUGIN_METHOD)
    return ReportContent(description, _LIMITS, plots=plots, hides_directory_names=True, **fields)


def draw_frame_curves(figure: "Figure", frames: "pd.DataFrame") -> None:
    """Draw the curves of `frames`, beside those of the bundled model if it has their scores."""
    has_both = "bundled_score" in frames
    columns = {"adapted": "score", "bundled": "bundled_score"} if has_both else {"area": "score"}
    bleeding = frames["bleeding"].to_numpy()
    draw_curves(
        figure,
        {
            name: compute_curves(frames[column].to_numpy(), bleeding)
            for name, column in columns.items()
        },
    )
