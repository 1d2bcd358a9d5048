"""Report content and plots of a spatter reference and of its likelihood ratios."""

from typing import TYPE_CHECKING, Any

import numpy as np

from napari_hemo.evaluation.ratios import calibrate_pav, compute_cross_entropy
from napari_hemo.results.registry import ReportContent
from napari_hemo.spatter import Reference, Weight
from napari_hemo.spatter.features import COLUMN_SEPARATOR, list_feature_columns
from napari_hemo.spatter.validation import INCONCLUSIVE_RATIO

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SERIES_COLOURS = ("#e8590c", "#339af0")
_PATTERN_COLOUR = "#00c853"
_OUTCOME_COLOURS = {"supporting": "#339af0", "inconclusive": "#adb5bd", "misleading": "#e03131"}
_CHI_SQUARED_95 = 5.991
_MAX_PLOTTED_LEVEL_COUNT = 24
_PAPER_METHOD = "Stains are found and fitted with ellipses by the pipeline of Zou and Stern."
_DEFAULT_METHOD = (
    "Stains are separated from their surface, clumps are split, and an ellipse is fitted "
    "to each body. Their paths give the area of origin. A likelihood ratio compares the "
    "pattern's features with those of two reference populations, and is checked for "
    "stability under cropping, brightening and JPEG compression."
)
LIMITS = (
    "The surface must be flat and fronto-parallel. A likelihood ratio holds only for the "
    "two hypotheses of its reference, and for patterns made and scanned as those were."
)


def describe_reference(reference: Reference) -> ReportContent:
    return ReportContent(
        get_method_text(reference.options.preset),
        LIMITS,
        findings=_format_condition_errors(reference),
        plots=get_reference_plots(reference),
    )


def _format_condition_errors(reference: Reference) -> list[str]:
    """Return a sentence for each condition and hypothesis, with the error count at each level."""
    sentences = []
    errors = reference.errors_by_condition
    for (condition, hypothesis), rows in errors.groupby(["condition", "hypothesis"], sort=False):
        counts = "; ".join(
            f"{row.level}: {row.misleading} misleading and {row.inconclusive} inconclusive of "
            f"{row.patterns}"
            for row in rows.itertuples()
        )
        sentences.append(f"Ratios of {hypothesis} patterns by {condition}. {counts}.")
    return sentences


def get_method_text(preset: str) -> str:
    return _PAPER_METHOD if preset == "paper" else _DEFAULT_METHOD


def draw_features(figure: "Figure", reference: Reference, weight: Weight | None = None) -> None:
    """Draw the leading set's two most discriminative features, with 95% ellipses."""
    is_first = reference.validation.is_first
    columns = list_feature_columns(reference.patterns)[reference.scorer.leading_set]
    values = reference.patterns[columns].to_numpy(float)
    mean_difference = np.nanmean(values[is_first], axis=0) - np.nanmean(values[~is_first], axis=0)
    effect_sizes = np.abs(mean_difference) / (np.nanstd(values, axis=0) + 1e-12)
    indices = np.resize(np.sort(np.argsort(-effect_sizes)[:2]), 2)
    axes, angles = figure.add_subplot(), np.linspace(0, 2 * np.pi, 73)
    for mask, hypothesis, colour in zip(
        (is_first, ~is_first), reference.hypotheses, SERIES_COLOURS, strict=True
    ):
        points = values[mask & np.isfinite(values[:, 0])][:, indices]
        root = np.linalg.cholesky(_CHI_SQUARED_95 * np.cov(points.T, bias=True) + 1e-9 * np.eye(2))
        axes.scatter(points[:, 0], points[:, 1], s=9, color=colour, label=hypothesis)
        outline = points.mean(axis=0)[:, None] + root @ [np.cos(angles), np.sin(angles)]
        axes.plot(*outline, color=colour, lw=1)
    if weight is not None and weight.features:
        x, y = (weight.features[columns[index]] for index in indices)
        axes.scatter(x, y, s=110, marker="*", color=_PATTERN_COLOUR, label="this pattern")
    x_label, y_label = (
        columns[index].partition(COLUMN_SEPARATOR)[2].replace("_", " ") for index in indices
    )
    axes.set(xlabel=x_label, ylabel=y_label)
    _add_legend(axes, ncols=3)
    mark_simulated(figure, reference.simulated)


def draw_stability(figure: "Figure", weight: Weight) -> None:
    """Draw the ratio of each stability check, and the reported ratio."""
    axes = figure.add_subplot()
    ratios = 10 ** np.array(list(weight.checks.values()))
    axes.axvspan(
        1 / INCONCLUSIVE_RATIO, INCONCLUSIVE_RATIO, color="grey", alpha=0.25, label="inconclusive"
    )
    axes.axvline(weight.lr or 1, color=_PATTERN_COLOUR, label="reported")
    axes.scatter(ratios, list(weight.checks), color=SERIES_COLOURS[1], zorder=3)
    limit = 1.5 * max(10, ratios.max(), 1 / ratios.min())
    axes.set(xscale="log", xlim=(1 / limit, limit), xlabel="Likelihood ratio")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.invert_yaxis()
    _add_legend(axes, ncols=2)
    mark_simulated(figure, weight.simulated)


def draw_condition_errors(figure: "Figure", reference: Reference) -> None:
    """Draw the outcomes of the held-out ratios at each level of each experimental condition."""
    errors = reference.errors_by_condition
    axes, positions = figure.add_subplot(), np.arange(len(errors))
    offsets = np.zeros(len(errors))
    for outcome, colour in _OUTCOME_COLOURS.items():
        axes.barh(positions, errors[outcome], left=offsets, color=colour, label=outcome)
        offsets = offsets + errors[outcome].to_numpy()
    labels = [f"{row.hypothesis}, {row.condition} {row.level}" for row in errors.itertuples()]
    axes.set_yticks(positions, labels, parse_math=False, fontsize="small")
    axes.set_xlabel("Patterns")
    axes.locator_params("x", integer=True)
    axes.invert_yaxis()
    figure.legend(
        loc="outside lower center",
        ncols=3,
        frameon=False,
        handlelength=0.8,
        columnspacing=0.6,
        handletextpad=0.3,
    )
    mark_simulated(figure, reference.simulated)


def draw_validation(figure: "Figure", reference: Reference) -> None:
    """Draw a Tippett plot and the empirical cross-entropy of the held-out ratios."""
    ratios, is_first = reference.validation.log10_lrs, reference.validation.is_first
    tippett, entropy = figure.subplots(1, 2)
    for is_first_hypothesis, hypothesis, colour in zip(
        (True, False), reference.hypotheses, SERIES_COLOURS, strict=True
    ):
        tippett.ecdf(
            ratios[is_first == is_first_hypothesis],
            complementary=not is_first_hypothesis,
            color=colour,
            label=hypothesis,
        )
    tippett.axvline(0, color="grey", lw=0.5)
    tippett.set(xlabel="log10 ratio", ylabel="Fraction of patterns")
    priors = np.linspace(-2.5, 2.5, 51)
    systems = {
        "ratios": (ratios, "-"),
        "PAV": (calibrate_pav(ratios, is_first), "--"),
        "ratio 1": (0 * ratios, ":"),
    }
    for label, (system, style) in systems.items():
        entropy.plot(
            priors,
            [compute_cross_entropy(system, is_first, prior) for prior in priors],
            style,
            label=label,
        )
    entropy.set(xlabel="log10 prior odds", ylabel="Cross-entropy (bits)")
    for axes in (tippett, entropy):
        _add_legend(axes, ncols=2)
    mark_simulated(figure, reference.simulated)


def _add_legend(axes: Any, ncols: int) -> None:
    legend = axes.legend(
        loc="lower center",
        bbox_to_anchor=(0.5, 1),
        ncols=ncols,
        columnspacing=0.8,
        frameon=False,
        handlelength=1.2,
    )
    for text in legend.get_texts():
        text.set_parse_math(False)


def mark_simulated(figure: "Figure", simulated: bool) -> None:
    if simulated:
        figure.suptitle("Simulated", color="#e03131", fontweight="bold")


def get_reference_plots(reference: Reference, weight: Weight | None = None) -> dict[str, Any]:
    plots = {
        "features": lambda figure: draw_features(figure, reference, weight),
        "validation": lambda figure: draw_validation(figure, reference),
    }
    if weight is not None and weight.checks:
        plots["stability"] = lambda figure: draw_stability(figure, weight)
    if 0 < len(reference.errors_by_condition) <= _MAX_PLOTTED_LEVEL_COUNT:
        plots["conditions"] = lambda figure: draw_condition_errors(figure, reference)
    return plots
