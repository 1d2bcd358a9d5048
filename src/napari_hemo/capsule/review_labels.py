"""Labelled frames from the verdicts in saved screenings."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from napari_hemo.capsule.dataset import LabelledFrames, StudyView
from napari_hemo.capsule.screening import Screening, load_result
from napari_hemo.core.errors import HemoError
from napari_hemo.core.spectrum import Array

# Within one study, reviewed frames that are at most this far apart are in the same group.
_MAX_GROUP_GAP = 25
_SELECTION_CAVEAT = (
    "The labels are verdicts, mostly on flagged frames, so specificity is lower here than over a "
    "whole study."
)
_GROUPING_CAVEAT = "The groups are parts of the same studies, so other patients may score worse."


def read_reviewed_results(directories: Sequence[Path], source: Path | None) -> LabelledFrames:
    """Return the frames that have a verdict in the results at `directories`.

    Each study is a group. If that leaves a class in only one group, its parts are the groups.
    """
    rows = [row for directory in directories for row in _read_verdicts(directory)]
    if not rows:
        raise HemoError(
            f"{source or directories[0]} has no accepted or rejected frames; review it first."
        )
    views, masks, labels = map(list, zip(*rows, strict=True))
    # Two results of one study must not fall in different folds.
    study_ids = np.unique([str(view.study.path) for view in views], return_inverse=True)[1]
    tables = tuple(directory / "frames.csv" for directory in directories)
    dataset = LabelledFrames(
        views, masks, np.array(labels), study_ids, None, source, (_SELECTION_CAVEAT,), tables
    )
    if dataset.can_split_by(study_ids):
        return dataset
    groups = _group_nearby_frames(study_ids, np.array([view.frame_index for view in views]))
    return replace(dataset, groups=groups, caveats=(_SELECTION_CAVEAT, _GROUPING_CAVEAT))


def _read_verdicts(directory: Path) -> Iterator[tuple[StudyView, Any, bool]]:
    screening = load_result(directory)
    if screening.study is None:
        raise HemoError(
            f"The frames of {directory} have moved or changed since the scan; restore them."
        )
    # The verdicts are those of the saved review, which results of every version have.
    table = screening.frames.query("verdict != '' and status == 'examined'")
    for index, label in zip(table["frame"], table["label"], strict=True):
        is_bleeding = label == "bleeding"
        mask = screening.mask(index) if is_bleeding and index in screening.review.masks else None
        for view_index in _select_views(screening, index, is_bleeding):
            yield StudyView(screening.study, index, view_index), mask, is_bleeding


def _select_views(screening: Screening, frame_index: int, is_bleeding: bool) -> list[int]:
    """Return the indices of the camera views to which a frame's label is known to apply."""
    if screening.views is None:
        return [0]
    scores = screening.views.scores[frame_index]
    if not is_bleeding:
        return np.flatnonzero(np.isfinite(scores)).tolist()
    return [int(np.nanargmax(scores))] if np.nanmax(scores) > screening.threshold else []


def _group_nearby_frames(study_ids: Array, frame_indices: Array) -> Array:
    order = np.lexsort((frame_indices, study_ids))
    is_break = (np.diff(study_ids[order]) != 0) | (np.diff(frame_indices[order]) > _MAX_GROUP_GAP)
    return np.r_[0, is_break.cumsum()][np.argsort(order)]
