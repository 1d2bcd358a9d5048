"""Adaptation of the bundled model to a laboratory's own frames, with cross-validation."""

from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np

from napari_hemo.capsule.adaptation import adapt_network, select_threshold
from napari_hemo.capsule.assessment import compute_metrics_table, evaluate_frames, format_summary
from napari_hemo.capsule.dataset import LabelledFrames, SmallFrames
from napari_hemo.capsule.dataset_sources import as_labelled_frames
from napari_hemo.capsule.detectors import Method
from napari_hemo.capsule.fitting import BATCH_SIZE
from napari_hemo.capsule.model import JOB, Model, hash_frame, load_default_model
from napari_hemo.capsule.network import CellNetwork
from napari_hemo.core.options import Option
from napari_hemo.core.progress import Progress, ignore_progress
from napari_hemo.core.spectrum import Array
from napari_hemo.evaluation.splits import assign_grouped_folds
from napari_hemo.results.jobs import job
from napari_hemo.results.record import Record

if TYPE_CHECKING:
    import pandas as pd

_FOLD_COUNT = 5
_NO_FOLDS = "Not validated: that requires groups or folds, with each class in two or more."
_NO_IMPROVEMENT = "Adaptation did not reduce the error on these folds; prefer the bundled model."


@job
def train(
    frames: Any,
    masks: Any = None,
    *,
    labels: Any = None,
    groups: Any = None,
    steps: Annotated[int, Option("Number of training batches of 24.", "", 10, 100_000)] = 1000,
    validate: Annotated[
        bool, Option("Cross-validate by fold, and select the threshold on the held-out folds.")
    ] = True,
    progress: Progress = ignore_progress,
) -> Model:
    """Adapt the bundled model to labelled frames, and compare the two on held-out folds.

    Parameters
    ----------
    frames
        A CSV of file and label, and optionally mask, group and fold; a directory with such a
        `frames.csv`, or with subdirectories `bleeding`, `normal` and `masks`; a reviewed result,
        or a directory of them; or a list of frames.
    masks, labels, groups
        With a list: each frame's mask (or None), whether it bleeds, and its patient. Without
        labels, a frame bleeds if its mask marks anything.

    Validation requires folds or groups, since near-duplicate frames would bias it. Without it, the
    threshold is selected on the training frames and is never lowered.
    """
    dataset = as_labelled_frames(frames, masks, labels, groups)
    small_frames, bundled = dataset.downsample_frames(progress), load_default_model()
    assert isinstance(bundled.network, CellNetwork)
    network = adapt_network(bundled.network, small_frames, steps, progress)
    hashes = np.array([hash_frame(pixels) for pixels in small_frames.pixels])
    sentences, tables = [f"Adapted the bundled model to {len(hashes):,} frames."], {}
    if (folds := _assign_folds(dataset) if validate else None) is None:
        scores = _score_frames(network, small_frames)
        bundled_scores = _score_frames(bundled.network, small_frames)
        threshold = max(0.0, select_threshold(scores, bundled_scores, dataset.bleeding))
        sentences.append(_NO_FOLDS if validate else "Not validated.")
    else:
        threshold, models = _cross_validate(bundled.network, small_frames, folds, steps, progress)
        methods = [Method("default", {"model": models[fold]}) for fold in folds]
        tables = _compare_with_bundled_model(dataset, methods, folds, progress)
        sentences += _describe_comparison(tables["validation"])
        if shared_count := np.isin(hashes, bundled.training_hashes).sum():
            sentences.append(
                f"The bundled model was fitted to {shared_count:,} of these frames, so the metrics "
                "of both models are optimistically biased."
            )
    summary = " ".join([*sentences, *dataset.caveats])
    return replace(
        _create_model(network, threshold),
        record=Record(JOB, "capsule model", dataset.describe(), {}, {"summary": summary}),
        tables=tables,
        training_hashes=np.union1d(hashes, bundled.training_hashes),
    )


def _assign_folds(dataset: LabelledFrames) -> Array | None:
    folds = dataset.folds
    if folds is None and dataset.groups is not None:
        folds = assign_grouped_folds(dataset.groups, _FOLD_COUNT, dataset.bleeding)
    return folds if folds is not None and dataset.can_split_by(folds) else None


def _cross_validate(
    bundled: CellNetwork,
    frames: SmallFrames,
    folds: Array,
    step_count: int,
    progress: Progress,
) -> tuple[float, dict[Any, Model]]:
    """Return the threshold selected on all held-out scores, and the model without each fold.

    The threshold of a fold's model is selected on the held-out scores of the other folds.
    """
    names, networks, scores = np.unique(folds), {}, np.empty(len(folds), np.float32)
    for number, name in enumerate(names, start=1):

        def report_progress(_: str, fraction: float, number: int = number) -> None:
            progress(f"Fitting without fold {number} of {len(names)}", fraction)

        networks[name] = adapt_network(bundled, frames[folds != name], step_count, report_progress)
        scores[folds == name] = _score_frames(networks[name], frames[folds == name])
    columns = scores, _score_frames(bundled, frames), frames.bleeding
    models = {
        name: _create_model(network, select_threshold(*(row[folds != name] for row in columns)))
        for name, network in networks.items()
    }
    return select_threshold(*columns), models


def _score_frames(network: CellNetwork, frames: SmallFrames) -> Array:
    chunks = (
        slice(start, start + BATCH_SIZE) for start in range(0, len(frames.pixels), BATCH_SIZE)
    )
    return np.concatenate(
        [network.score_frames(frames.pixels[rows], frames.inside[rows]) for rows in chunks]
    )


def _create_model(network: CellNetwork, threshold: float) -> Model:
    """Return a model whose scores are those of `network` minus `threshold`."""
    shifted_network = replace(network, frame_bias=network.frame_bias - threshold)
    return Model(shifted_network, load_default_model().pixel_threshold)


def _compare_with_bundled_model(
    dataset: LabelledFrames, methods: list[Method], folds: Array, progress: Progress
) -> dict[str, "pd.DataFrame"]:
    """Return the metrics and frame tables, with the bundled model's columns beside `methods`'."""
    bundled_methods = [Method("default", {"model": load_default_model()})] * len(methods)
    frames, bundled_frames = (
        evaluate_frames(dataset, candidates, progress) for candidates in (methods, bundled_methods)
    )
    bundled_metrics = compute_metrics_table(bundled_frames).drop(columns="figure")
    bundled_outcomes = bundled_frames[["score", "flagged"]]
    return {
        "validation": compute_metrics_table(frames).join(bundled_metrics.add_prefix("bundled_")),
        "frames": frames.assign(fold=folds).join(bundled_outcomes.add_prefix("bundled_")),
    }


def _describe_comparison(metrics: "pd.DataFrame") -> list[str]:
    totals = metrics.set_index("figure").loc[["sensitivity", "specificity"]].sum()
    return [
        f"On held-out folds: {format_summary(metrics)}",
        f"The bundled model on the same frames: {format_summary(metrics, 'bundled_')}",
        *[_NO_IMPROVEMENT] * bool(totals["value"] <= totals["bundled_value"]),
    ]
