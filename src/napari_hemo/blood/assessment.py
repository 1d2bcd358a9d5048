"""Evaluation of a detection against ground truth and the paper's ideal matched filter."""

from os import PathLike
from pathlib import Path
from typing import Annotated, Any

import numpy as np

from napari_hemo.blood.detection import detect
from napari_hemo.blood.filters import select_top_scores
from napari_hemo.blood.outcomes import Assessment
from napari_hemo.blood.result import Detection
from napari_hemo.core.errors import HemoError
from napari_hemo.core.options import Option
from napari_hemo.core.paths import FilePath
from napari_hemo.core.progress import Progress, ignore_progress
from napari_hemo.core.spectrum import Array
from napari_hemo.evaluation.curves import compute_curves
from napari_hemo.evaluation.overlap import compute_mask_dice
from napari_hemo.io.masks import read_labels
from napari_hemo.results.jobs import job
from napari_hemo.results.provenance import describe_file

UNLABELLED = 255


@job
def assess(
    result: Detection,
    truth: Array | FilePath,
    *,
    blood_label: Annotated[int, Option("The label of blood in the ground truth.", minimum=1)] = 1,
    progress: Progress = ignore_progress,
) -> Assessment:
    """Compare a detection with a ground-truth label image, or the path of one.

    Label 255 marks pixels to ignore, unless it is the only label, as in a 0/255 mask. Blood that
    could not be examined counts as a false negative, unless it is outside the searched region.
    """
    blood, labelled_mask = read_truth(truth, result.score.shape, blood_label)
    arguments = {"truth": np.select([blood, labelled_mask], [1, 0], UNLABELLED).astype(np.uint8)}
    truth_file = describe_file(Path(truth)) if isinstance(truth, str | PathLike) else None
    if (within := result.recipe.within) is not None:
        blood, labelled_mask = blood & within, labelled_mask & within
        if not blood.any():
            raise HemoError("The truth marks no blood in the region that was searched.")
    count = int(np.count_nonzero(blood))
    top_mask = select_top_scores(np.where(labelled_mask, result.score, np.nan), count)
    ideal_curves, ideal_top_mask = None, np.zeros_like(top_mask)
    if result.cube is not None:
        common_options: dict[str, Any] = {
            "bands": result.options.bands,
            "normalise": result.options.normalise,
        }
        ideal = detect(
            result.cube,
            blood,
            method="matched-filter",
            within=labelled_mask,
            progress=progress,
            **common_options,
        )
        ideal_curves, ideal_top_mask = (
            compute_curves(ideal.score[labelled_mask], blood[labelled_mask]),
            select_top_scores(ideal.score, count),
        )
    cases = [blood & top_mask, blood & ideal_top_mask, blood, top_mask, ideal_top_mask]
    outcomes = np.select(cases, list(np.arange(1, len(cases) + 1, dtype=np.uint8)), np.uint8(0))
    dice = compute_mask_dice(result.mask & labelled_mask, blood)
    result_curves = compute_curves(result.score[labelled_mask], blood[labelled_mask])
    return Assessment(result_curves, ideal_curves, dice, outcomes, arguments, truth_file)


def read_truth(
    truth: Array | FilePath, shape: tuple[int, ...], blood_label: int = 1
) -> tuple[Array, Array]:
    """Return the blood mask and the mask of labelled pixels from the ground truth."""
    name = str(truth) if isinstance(truth, str | PathLike) else "The truth"
    labels = read_labels(truth) if isinstance(truth, str | PathLike) else np.asarray(truth)
    if labels.shape != shape:
        raise HemoError(
            f"{name} is shaped {labels.shape}, not {shape}; use this scene's own truth."
        )
    if blood_label == 1 and np.isin(labels, (0, UNLABELLED)).all():
        blood_label = UNLABELLED
    blood = labels == blood_label
    if not blood.any():
        label_list = ", ".join(map(str, np.unique(labels)[:12]))
        raise HemoError(
            f"{name} marks no blood; its labels are {label_list}, so set blood_label to one "
            "of them."
        )
    return blood, blood | (labels != UNLABELLED)
