"""The plots and report text of a reconstructed scene."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from napari_hemo.core.spectrum import Array
from napari_hemo.report.figures import GREY
from napari_hemo.report.spatter_reference import mark_simulated
from napari_hemo.results.registry import ReportContent
from napari_hemo.spatter.regions import SceneOrigin
from napari_hemo.spatter.scene import Scene
from napari_hemo.spatter.scene_geometry import EVENT_COLOURS, ORIGIN_COLOUR

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_METHOD = (
    "Each stain's width and length give its impact angle, and its major axis gives its direction. "
    "The origins are fitted to the stains of all surfaces jointly, by a robust maximum-likelihood "
    "mixture of up to four sources. Each 95% region includes the statistical error, a jackknife "
    "over parts of the pattern, the uncertainty of the sine law, and a placement error of 0.65 cm."
)
_LIMITS = (
    "The surfaces must be planar, correctly placed, and imaged fronto-parallel. The regions are "
    "calibrated on simulations and on one real pattern on smooth card. Events under 10 cm apart, "
    "or one above another, may be reported as one. The drawn trajectories are straight lines at "
    "the measured angles, so gravity makes them pass above the origin."
)
_MAX_LINE_COUNT = 150
_VIEWS = {"Plan": (0, 1), "Elevation from the south": (0, 2), "Elevation from the east": (1, 2)}


def describe_scene(scene: Scene) -> ReportContent:
    placements = [
        f"{surface.name}: lower-left corner {_format_vector(surface.corner_cm, '.1f')} cm, right "
        f"{_format_vector(surface.right, '.3g')}, up {_format_vector(surface.up, '.3g')}."
        for surface in scene.surfaces
    ]
    decisions = scene.decisions
    counts = map(
        len, (decisions.selected, decisions.excluded, decisions.directions, decisions.events)
    )
    verbs = ("selected", "excluded", "reversed", "assigned to an event")
    listed = [f"{count:,} {verb}" for count, verb in zip(counts, verbs, strict=True) if count]
    examiner = f"The examiner's decisions on stains in this scene: {', '.join(listed) or 'none'}."
    return ReportContent(
        _METHOD,
        _LIMITS,
        findings=[scene.assumptions, examiner, *placements],
        plots=get_scene_plots(scene),
        list_images=lambda: [
            (surface.texture, surface.name)
            for surface in scene.surfaces
            if surface.texture is not None
        ],
    )


def get_scene_plots(scene: Scene) -> dict[str, Any]:
    """Return each plot of a scene by name, as a function of an empty figure."""
    plots = {
        "plan": partial(draw_views, scene=scene, views=list(_VIEWS)[:1]),
        "elevations": partial(draw_views, scene=scene, views=list(_VIEWS)[1:]),
    }
    return plots | ({"residuals": partial(draw_residuals, scene=scene)} if scene.origins else {})


def draw_views(figure: "Figure", scene: Scene, views: Sequence[str]) -> None:
    result = scene.reconstruction
    indices = result.list_drawn_stains(_MAX_LINE_COUNT)
    for axes, title in zip(figure.subplots(1, len(views), squeeze=False)[0], views, strict=True):
        view = _VIEWS[title]
        for surface in scene.surfaces:
            axes.fill(*surface.corners_cm[:, view].T, fill=False, edgecolor=GREY)
        draw_projection(
            axes, view, result.get_lines_cm(indices), result.events[indices], scene.origins
        )
        if (known_origin := scene.options.known_origin_cm) is not None:
            axes.plot(
                *np.take(known_origin, view), "x", color="#e03131", label="known origin", zorder=4
            )
        axes.set(xlabel=f"{'xyz'[view[0]]} (cm)", ylabel=f"{'xyz'[view[1]]} (cm)", title=title)
    add_projection_legend(figure)
    mark_simulated(figure, scene.inputs.simulated)


def draw_projection(
    axes: Any, view: tuple[int, int], lines_cm: Array, events: Array, origins: Sequence[SceneOrigin]
) -> None:
    """Draw measured trajectories and fitted regions, projected onto the two axes of `view`."""
    for event in np.unique(events):
        # One line with gaps draws much faster than a line for each stain.
        points = np.pad(lines_cm[events == event], ((0, 0), (0, 1), (0, 0)), constant_values=np.nan)
        label = "measured trajectories" + f" of event {event}" * bool(event and len(origins) > 1)
        axes.plot(
            *points.reshape(-1, 3)[:, view].T,
            color=EVENT_COLOURS[event],
            lw=0.4,
            alpha=0.6,
            label=label,
        )
    for origin in origins:
        outline = origin.outline_cm(view).T
        axes.fill(*outline, color=ORIGIN_COLOUR, alpha=0.7, zorder=3, label="fitted 95% region")
    axes.set_aspect("equal", "datalim")


def add_projection_legend(figure: "Figure") -> None:
    handles, labels = figure.axes[0].get_legend_handles_labels()
    if unique := dict(zip(labels, handles, strict=True)):
        style: dict[str, Any] = {"ncols": 2, "frameon": False, "handlelength": 1}
        legend = figure.legend(unique.values(), unique, loc="outside lower center", **style)
        for line in legend.get_lines():
            line.set(linewidth=2, alpha=1)


def draw_residuals(figure: "Figure", scene: Scene) -> None:
    axes, used = figure.add_subplot(), scene.stains[scene.stains["used"]]
    limits = (0, used["residual_cm"].quantile(0.98))
    for event, stains in used.groupby("event"):
        colour, label = EVENT_COLOURS[event], f"event {event}"
        axes.hist(
            stains["residual_cm"], 30, range=limits, histtype="step", color=colour, label=label
        )
    axes.set(xlabel="Distance from the origin to the measured line (cm)", ylabel="Stains")
    axes.legend(frameon=False)
    mark_simulated(figure, scene.inputs.simulated)


def _format_vector(vector: Array, number_format: str) -> str:
    return f"({', '.join(format(value, number_format) for value in vector.round(9) + 0)})"
