"""The reports and plots of stain outlines and classifiers."""

from typing import TYPE_CHECKING, Any

import numpy as np

from napari_hemo.report.figures import GREY, escape_mathtext
from napari_hemo.report.plots import bind_plots
from napari_hemo.results.registry import ReportContent
from napari_hemo.stains.labelling import Labelling
from napari_hemo.stains.model import Model
from napari_hemo.stains.outline import Outline
from napari_hemo.stains.series import Series

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

_OUTLINE_PAPER_METHOD = "The fuzzy active contour of Krinidis and Chatzis, on the raw colours."
_OUTLINE_DEFAULT_METHOD = (
    "The fuzzy active contour of Krinidis and Chatzis, on each pixel's departure from the"
    " surface's colour towards that of blood."
)
_OUTLINE_LIMITS = (
    "It outlines what is red or dark against one plain surface, and is not a test for blood. "
    "Sizes assume a flat, fronto-parallel surface."
)
_CLASSIFIER_METHOD = (
    "Stains are measured against their own background and classified. Every metric comes "
    "from held-out groups."
)
_CLASSIFIER_LIMITS = (
    "Probabilities hold only among the trained classes, at the class proportions of the "
    "training data. If the control scores well, the classes differ in more than their "
    "stains."
)


def describe_outline(outline: Outline) -> ReportContent:
    return ReportContent(_get_outline_method(outline.options.preset), _OUTLINE_LIMITS)


def describe_series(series: Series) -> ReportContent:
    plots = bind_plots(series.frames, areas=draw_areas)
    return ReportContent(_get_outline_method(series.options.preset), _OUTLINE_LIMITS, plots=plots)


def describe_model(model: Model) -> ReportContent:
    plots = bind_plots(
        model,
        comparison=draw_comparison,
        confusion=draw_confusion,
        learning_curves=draw_learning_curves,
    )
    return ReportContent(_CLASSIFIER_METHOD, _CLASSIFIER_LIMITS, plots=plots)


def describe_labelling(labelling: Labelling) -> ReportContent:
    plots = bind_plots(labelling, probabilities=draw_probabilities)
    return ReportContent(_CLASSIFIER_METHOD, _CLASSIFIER_LIMITS, plots=plots)


def _get_outline_method(preset: str) -> str:
    return _OUTLINE_PAPER_METHOD if preset == "paper" else _OUTLINE_DEFAULT_METHOD


def draw_areas(figure: "Figure", frames: "pd.DataFrame") -> None:
    column, unit = ("area_mm2", "mm²") if "area_mm2" in frames else ("area_px", "pixels")
    axes = figure.add_subplot()
    axes.plot(frames["frame"], frames[column], ".-" if len(frames) < 60 else "-")
    axes.set(xlabel="Frame", ylabel=f"Area ({unit})", ylim=(0, None))


def draw_probabilities(figure: "Figure", labelling: Any) -> None:
    axes, probabilities = figure.add_subplot(), labelling.probabilities
    if len(labelling.frames) == 1:
        axes.barh(np.arange(len(probabilities)), np.nan_to_num(list(probabilities.values())))
        axes.set_yticks(np.arange(len(probabilities)), map(escape_mathtext, probabilities))
        axes.set(xlim=(0, 1), xlabel="Probability")
        return
    lines = [
        axes.plot(labelling.frames["frame"], labelling.frames[f"p({name})"])[0]
        for name in probabilities
    ]
    axes.set(xlabel="Frame", ylabel="Probability", ylim=(0, 1.02))
    figure.legend(
        lines,
        list(map(escape_mathtext, probabilities)),
        loc="outside right center",
        frameon=False,
        handlelength=1,
    )


def draw_comparison(figure: "Figure", model: Any) -> None:
    rows, axes = model.validation.drop_duplicates("model"), figure.add_subplot()
    colours = np.where(rows["model"] == "control", GREY, "C0")
    axes.bar_label(
        axes.barh(rows["model"], rows["balanced_accuracy"], color=colours), fmt="%.2f", padding=3
    )
    axes.axvline(1 / len(model.classes), color=GREY, ls=":")
    axes.set(
        xlim=(0, 1.1), xlabel=f"Balanced accuracy, {rows['validation'].iloc[0]} (dotted: chance)"
    )
    axes.invert_yaxis()


def draw_confusion(figure: "Figure", model: Any, name: str | None = None) -> None:
    table, classes = model.tables["confusion"], model.classes
    rows = table[
        (table["model"] == (name or model.fitted.name)) & (table["validation"] != "hold-out")
    ]
    counts, axes = rows["count"].to_numpy().reshape(len(classes), -1), figure.add_subplot()
    fractions = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    axes.imshow(fractions, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    for (row, column), count in np.ndenumerate(counts):
        colour = "white" if fractions[row, column] > 0.5 else "black"
        axes.text(column, row, str(count), ha="center", va="center", color=colour)
    names = [escape_mathtext(class_name) for class_name in (*classes, "unknown")]
    axes.set_xticks(range(len(names)), names, rotation=35, ha="right")
    axes.set_yticks(range(len(classes)), names[:-1])
    axes.set(xlabel=f"Prediction of {rows['model'].iloc[0]}", ylabel="Truth")


def draw_learning_curves(figure: "Figure", model: Any) -> None:
    kinds = model.tables["learning_curves"].groupby("axis", sort=False)
    titles = {"groups": "Training groups", "epochs": "Epochs"}
    colours = {name: f"C{index}" for index, name in enumerate(model.validation["model"].unique())}
    for axes, (kind, table) in zip(
        np.ravel(figure.subplots(1, len(kinds), sharey=True)), kinds, strict=True
    ):
        for name, rows in table.groupby("model", sort=False):
            colour = GREY if name == "control" else colours[name]
            axes.plot(rows["amount"], rows["balanced_accuracy"], ".-", label=name, color=colour)
        axes.set(xlabel=titles[kind], ylim=(0, 1.03))
    figure.axes[0].set_ylabel("Balanced accuracy, hold-out")
    figure.legend(loc="outside right center", frameon=False, handlelength=1)
