"""Evaluation of a detector on labelled frames: frame and pixel metrics with intervals."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from napari_hemo.capsule.dataset import LabelledFrames
from napari_hemo.capsule.dataset_sources import as_labelled_frames
from napari_hemo.capsule.detectors import BLEEDING, Frame, Method
from napari_hemo.capsule.events import find_runs
from napari_hemo.capsule.model import Model
from napari_hemo.capsule.scanning import choose_method, describe_method
from napari_hemo.capsule.schemas import MethodOption, MethodOptions, ModelRecipe
from napari_hemo.core.errors import HemoError
from napari_hemo.core.paths import FilePath
from napari_hemo.core.progress import Progress, ignore_progress
from napari_hemo.core.spectrum import Array
from napari_hemo.core.stream import map_parallel
from napari_hemo.evaluation.curves import compute_curves
from napari_hemo.evaluation.overlap import compute_dice
from napari_hemo.results.base import Outputs, Result
from napari_hemo.results.files import read_tables
from napari_hemo.results.integrity import wrap_corrupt_result_error
from napari_hemo.results.jobs import job
from napari_hemo.results.record import Record, read_record
from napari_hemo.results.schema import Section

if TYPE_CHECKING:
    import pandas as pd

JOB = "capsule evaluate"
_RESAMPLE_COUNT = 300
_PIXEL_COLUMNS = ("overlap_px", "total_px", "bleeding_px", "true_negative_px", "non_bleeding_px")
UNGROUPED = "No groups are given, so the intervals treat near-duplicate frames as independent."


@dataclass(frozen=True, eq=False, repr=False)
class Assessment(Result):
    """`figures` has a value and a 95% interval for each; `frames` has each frame's outcome."""

    figures: "pd.DataFrame"
    frames: "pd.DataFrame"
    record: Record

    table_name = "figures"
    options = Section(MethodOptions)
    recipe = Section(ModelRecipe)

    @property
    def summary(self) -> str:
        return " ".join([format_summary(self.figures), *self.record.caveats])

    def get_outputs(self) -> Outputs:
        metrics = dict(zip(self.figures["figure"], self.figures["value"], strict=True))
        return Outputs(tables={"validation": self.figures, "frames": self.frames}, metrics=metrics)


@job
def evaluate(
    frames: Any,
    masks: Any = None,
    *,
    labels: Any = None,
    groups: Any = None,
    method: MethodOption = "default",
    model: Model | FilePath | None = None,
    progress: Progress = ignore_progress,
    **options: Any,
) -> Assessment:
    """Measure a detector on labelled frames, given as `train` takes them.

    Raises
    ------
    HemoError
        If the model was fitted to any of these frames, since that would be a training score.
    """
    dataset = as_labelled_frames(frames, masks, labels, groups)
    selected_method = choose_method(method, model, options)
    table = evaluate_frames(
        dataset, [selected_method] * len(dataset.frames), progress, refuse_training_frames=True
    )
    method_inputs, settings, recipe = describe_method(selected_method)
    caveats = [*[UNGROUPED] * (dataset.groups is None), *dataset.caveats]
    name = dataset.source.stem if dataset.source else "frames"
    record = Record(
        JOB, name, dataset.describe() | method_inputs, settings, {}, caveats, recipe=recipe
    )
    return Assessment(compute_metrics_table(table), table, record)


def load_assessment(folder: FilePath) -> Assessment:
    """Load a saved evaluation."""
    directory = Path(folder)
    record = read_record(directory, JOB)
    with wrap_corrupt_result_error(directory):
        tables = read_tables(directory, record)
        assessment = Assessment(tables["validation"], tables["frames"], record)
        _ = assessment.summary
    return assessment


def evaluate_frames(
    dataset: LabelledFrames,
    methods: Sequence[Method],
    progress: Progress,
    refuse_training_frames: bool = False,
) -> "pd.DataFrame":
    """Return each frame's score and mask overlap, using the corresponding entry of `methods`."""
    import pandas as pd

    def evaluate_frame(index: int) -> tuple[Any, ...]:
        (frame, truth), method = dataset.read_frame(index), methods[index]
        (score,) = method.score_frames([frame])
        pixel_counts = [np.nan] * len(_PIXEL_COLUMNS)
        if dataset.bleeding[index] and truth is not None and method.detector.mask_function:
            pixel_counts = _count_pixels(method.mask(frame) == BLEEDING, truth, frame)
        is_training_frame = "model" in method.options and method.options["model"].is_training_frame(
            frame
        )
        return score, score > method.detector.threshold, *pixel_counts, is_training_frame

    rows = map_parallel(
        evaluate_frame, range(len(methods)), step="Scoring frames", progress=progress
    )
    groups = np.arange(len(methods)) if dataset.groups is None else dataset.groups
    table = pd.DataFrame(rows, columns=["score", "flagged", *_PIXEL_COLUMNS, "is_training_frame"])
    if (training_frame_count := table.pop("is_training_frame").sum()) and refuse_training_frames:
        raise HemoError(
            f"The model was fitted to {training_frame_count:,} of these frames, so they cannot "
            "test it; use other frames, or hemo capsule train, which validates on held-out "
            "folds."
        )
    return pd.DataFrame(
        {"name": dataset.names, "group": groups, "bleeding": dataset.bleeding}
    ).join(table)


def _count_pixels(predicted: Array, truth: Array, frame: Frame) -> list[float]:
    """Return the values of `_PIXEL_COLUMNS`. The last 3 count only the field of view."""
    inside = frame.field.embed_in_frame(frame.inside) > 0
    masks = (predicted & truth, predicted, truth, inside & truth, inside & ~truth)
    overlap, predicted_count, true_count, bleeding, non_bleeding = map(np.count_nonzero, masks)
    true_negatives = non_bleeding - (predicted_count - overlap)
    counts = overlap, predicted_count + true_count, bleeding, true_negatives, non_bleeding
    return [float(count) for count in counts]


def compute_metrics_table(table: "pd.DataFrame") -> "pd.DataFrame":
    """Compute the metrics, with 95% intervals from a cluster bootstrap over groups."""
    import pandas as pd

    columns = {name: table[name].to_numpy() for name in table}
    normal = ~columns["bleeding"]
    # Each run of false flags counts once, as it would in a review.
    columns["starts_event"] = np.zeros(len(table), bool)
    members = list(table.groupby("group", sort=False).indices.values())
    for rows in members:
        rows = rows[normal[rows]]
        columns["starts_event"][rows[find_runs(columns["flagged"][rows])[:, 0]]] = True
    rng = np.random.default_rng(0)
    draws = (rng.integers(len(members), size=len(members)) for _ in range(_RESAMPLE_COUNT))
    samples = (
        np.concatenate([members[group_index] for group_index in group_indices])
        for group_indices in draws
    )
    resampled = pd.DataFrame(
        _compute_metrics({name: column[rows] for name, column in columns.items()})
        for rows in samples
        if 0 < normal[rows].sum() < len(rows)
    )
    estimates = _compute_metrics(columns)
    low, high = resampled.reindex(columns=list(estimates)).quantile([0.025, 0.975]).to_numpy()
    return pd.DataFrame(
        {"figure": list(estimates), "value": list(estimates.values()), "low": low, "high": high}
    )


def format_summary(metrics: "pd.DataFrame", prefix: str = "") -> str:
    """Return a sentence of the main metrics, from the columns whose names start with `prefix`."""
    rows = metrics.set_index("figure")[[prefix + name for name in ("value", "low", "high")]]
    names = {
        "auc": "AUC",
        "sensitivity": "sensitivity",
        "specificity": "specificity",
        "dice": "Dice",
        "pixel_sensitivity": "pixel sensitivity",
        "pixel_specificity": "pixel specificity",
    }
    parts = (
        "{} {:.2f} ({:.2f}-{:.2f})".format(title, *rows.loc[name])
        for name, title in names.items()
        if name in rows.index and np.isfinite(rows.loc[name, f"{prefix}value"])
    )
    false_events = rows.loc["false_events_per_1000", f"{prefix}value"]
    return f"{', '.join(parts)}; {false_events:.0f} false events in 1,000 normal frames."


def _compute_metrics(columns: dict[str, Array]) -> dict[str, float]:
    bleeding, flagged = columns["bleeding"], columns["flagged"]
    curve = compute_curves(columns["score"], bleeding)
    has_mask = columns["total_px"] > 0
    overlap, total = columns["overlap_px"][has_mask], columns["total_px"][has_mask]
    return {
        "auc": curve.auc_roc,
        "sensitivity_at_90_specificity": curve.recall[curve.false_positive_rate <= 0.1].max(),
        "sensitivity": flagged[bleeding].mean(),
        "specificity": 1 - flagged[~bleeding].mean(),
        "accuracy": np.mean(flagged == bleeding),
        "false_events_per_1000": 1000 * columns["starts_event"].sum() / (~bleeding).sum(),
        "dice": compute_dice(overlap.sum(), total.sum()),
        "mean_frame_dice": np.mean(compute_dice(overlap, total)) if has_mask.any() else np.nan,
        "pixel_sensitivity": _divide_sums(columns["overlap_px"], columns["bleeding_px"]),
        "pixel_specificity": _divide_sums(columns["true_negative_px"], columns["non_bleeding_px"]),
    }


def _divide_sums(numerators: Array, denominators: Array) -> float:
    total = np.nansum(denominators)
    return np.nansum(numerators) / total if total else np.nan
