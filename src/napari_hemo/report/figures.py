"""Plots. Each draws on an empty figure, with the colours of the current style."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from napari_hemo.core.spectrum import Spectrum
from napari_hemo.evaluation.curves import Curves
from napari_hemo.results.store import Drawings

if TYPE_CHECKING:
    from matplotlib.figure import Figure

GREY = "#8a8a8a"
_MAX_LEGEND_ENTRIES = 8


def escape_mathtext(text: object) -> str:
    """Escape dollar signs, so that matplotlib does not parse `text` as mathtext."""
    return str(text).replace("$", r"\$")


def draw_spectra(
    figure: "Figure",
    spectra: Mapping[str, Spectrum],
    colours: Mapping[str, Any] | None = None,
    quantity: str = "Value",
) -> None:
    """Draw `spectra` as lines, each with a band of one standard deviation if it has a `spread`."""
    axes = figure.add_subplot()
    lines = []
    in_nm = all(spectrum.wavelengths_nm is not None for spectrum in spectra.values())
    for name, spectrum in spectra.items():
        nm = spectrum.wavelengths_nm
        x = nm if in_nm and nm is not None else np.arange(len(spectrum.values))
        order = np.argsort(x)
        values = spectrum.values[order]
        lines += axes.plot(x[order], values, lw=1.2, color=(colours or {}).get(name))
        if spectrum.spread is not None:
            low, high = values - spectrum.spread[order], values + spectrum.spread[order]
            axes.fill_between(x[order], low, high, color=lines[-1].get_color(), alpha=0.2, lw=0)
    axes.set(xlabel="Wavelength (nm)" if in_nm else "Band", ylabel=quantity)
    if 0 < len(lines) <= _MAX_LEGEND_ENTRIES:
        axes.legend(lines, list(map(escape_mathtext, spectra)), frameon=False, handlelength=1.2)


def draw_curves(figure: "Figure", curves: Mapping[str, Curves]) -> None:
    """Draw precision-recall and ROC curves side by side, labelled with their areas."""
    left, right = figure.subplots(1, 2)
    for name, curve in curves.items():
        left.plot(curve.recall, curve.precision, label=f"{name} {curve.auc_pr:.2f}")
        right.plot(curve.false_positive_rate, curve.recall, label=f"{name} {curve.auc_roc:.3f}")
    left.set(xlabel="Recall", ylabel="Precision")
    right.set(xlabel="False positive rate", ylabel="True positive rate")
    for axes, corner in ((left, "lower left"), (right, "lower right")):
        axes.set(xlim=(-0.03, 1.03), ylim=(-0.03, 1.03), xticks=(0, 0.5, 1), yticks=(0, 0.5, 1))
        axes.legend(loc=corner, frameon=False, handlelength=0.8, borderpad=0.1)


def as_drawings(plots: Mapping[str, Callable[["Figure"], None]]) -> Drawings:
    """Convert `plots` to functions that each save a PNG file to a path."""

    def save(plot: Callable[["Figure"], None], path: Path) -> None:
        from matplotlib.figure import Figure

        figure = Figure(figsize=(8, 4.5), layout="constrained")
        plot(figure)
        figure.savefig(path, dpi=120, format="png")

    return {name: partial(save, plot) for name, plot in plots.items()}
