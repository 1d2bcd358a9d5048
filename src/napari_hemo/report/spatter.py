"""Plots of a pattern."""

from typing import TYPE_CHECKING, Any

import numpy as np

from napari_hemo.report.spatter_reference import (
    LIMITS,
    get_method_text,
    mark_simulated,
)
from napari_hemo.report.spatter_scene import add_projection_legend, draw_projection
from napari_hemo.results.registry import ReportContent
from napari_hemo.spatter import Pattern

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Rounder stains have no axis worth plotting.
_ELONGATED_DEGREES = 70


def describe_pattern(pattern: Pattern) -> ReportContent:
    weight = pattern.saved_weight or {}
    findings = [weight["statement"]] if weight else []
    findings += [pattern.assumptions] if pattern.sources.origins else []
    digest = weight.get("reference_sha256")
    return ReportContent(
        get_method_text(pattern.options.preset),
        LIMITS,
        findings=findings,
        plots=get_pattern_plots(pattern),
        model_digests={"Reference": digest} if digest else {},
    )


def draw_distributions(figure: "Figure", pattern: Pattern) -> None:
    """Histograms of width and impact angle, and a rose of the elongated stains' axes."""
    panels = figure.subplot_mosaic(
        [["size", "rose"], ["angle", "rose"]], per_subplot_kw={"rose": {"projection": "polar"}}
    )
    stains = pattern.ellipses
    widths = 2 * stains["b"].to_numpy(float) * (pattern.mm_per_px or 1)
    panels["size"].hist(
        widths,
        30,
        range=(0, np.quantile(widths, 0.995) if widths.size else 1),
        histtype="stepfilled",
    )
    panels["size"].set(xlabel=f"Width ({'mm' if pattern.dpi else 'pixels'})", ylabel="Stains")
    shaped = stains[stains["kind"] != "speck"]
    panels["angle"].hist(
        shaped["impact_angle"].to_numpy(float), 18, range=(0, 90), histtype="stepfilled"
    )
    panels["angle"].set(xlabel="Impact angle (°)", ylabel="Stains", xticks=(0, 30, 60, 90))
    elongated = shaped[shaped["impact_angle"] < _ELONGATED_DEGREES]
    phi, direction = (elongated[name].to_numpy(float) for name in ("phi", "direction"))
    rose, step = panels["rose"], np.radians(10)
    for angles, label in (
        (np.append(phi, phi + 180), "axes"),
        (direction[np.isfinite(direction)], "tails"),
    ):
        # One polygon, since a patch for each bar would slow every edit.
        counts = np.histogram(angles, 36, (0, 360))[0]
        rose.fill(np.arange(37).repeat(2)[1:-1] * step, counts.repeat(2), label=label)
    rose.set(theta_direction=-1, xticklabels=[], yticks=[], ylim=(0, None))
    rose.grid(alpha=0.3)
    rose.legend(
        loc="upper center", bbox_to_anchor=(0.5, 0), ncols=2, frameon=False, handlelength=0.8
    )
    mark_simulated(figure, pattern.simulated)


def draw_origin(figure: "Figure", pattern: Pattern) -> None:
    """Draw the measured trajectories and the 95% regions, along each of the image's axes."""
    is_wall, origins = pattern.options.surface == "wall", pattern.sources.origins
    lines = np.vstack([origin.paths_cm for origin in origins])
    events = np.array([origin.event for origin in origins for _ in origin.paths_cm])
    names = ("Along", "Up" if is_wall else "Up the image")
    for along, (axes, name) in enumerate(zip(figure.subplots(1, 2), names, strict=True)):
        draw_projection(axes, (2, along) if is_wall else (along, 2), lines, events, origins)
        (axes.axvline if is_wall else axes.axhline)(0, color="grey")
        labels = [f"{name} (cm)", "From the surface (cm)"]
        axes.set(xlabel=labels[is_wall], ylabel=labels[not is_wall])
    add_projection_legend(figure)
    mark_simulated(figure, pattern.simulated)


def get_pattern_plots(pattern: Pattern) -> dict[str, Any]:
    """Each plot that a pattern has, by name, as a function of an empty figure."""
    plots = (
        {"origin": lambda figure: draw_origin(figure, pattern)} if pattern.sources.origins else {}
    )
    return plots | {"distributions": lambda figure: draw_distributions(figure, pattern)}
