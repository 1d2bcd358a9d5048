"""Precision-recall and ROC curves."""

from dataclasses import dataclass

import numpy as np

from napari_hemo.core.errors import HemoError
from napari_hemo.core.spectrum import Array


@dataclass(frozen=True, eq=False)
class Curves:
    """One point per threshold at which a curve changes direction, in descending order."""

    recall: Array
    precision: Array
    false_positive_rate: Array

    @property
    def auc_pr(self) -> float:
        """The trapezoid area under the precision-recall curve."""
        return float(np.trapezoid(self.precision, self.recall))

    @property
    def auc_roc(self) -> float:
        return float(np.trapezoid(self.recall, self.false_positive_rate))


def compute_curves(scores: Array, positive: Array) -> Curves:
    """Compute the precision-recall and ROC curves. A NaN score ranks last.

    >>> compute_curves(np.array([0.9, 0.8, 0.1]), np.array([True, True, False])).auc_pr
    1.0
    """
    if positive.all() or not positive.any():
        raise HemoError("The truth needs both positive and negative pixels to draw a curve.")
    scores = np.where(np.isnan(scores), -np.inf, scores)
    positive_scores, negative_scores = np.sort(scores[positive]), np.sort(scores[~positive])
    thresholds = np.unique(positive_scores)[::-1]

    def count_above_thresholds(sorted_scores: Array) -> Array:
        """Count the scores above, then at or above, each threshold, and append the total."""
        above, at_or_above = (
            np.searchsorted(sorted_scores, thresholds, side) for side in ("right", "left")
        )
        return np.append(
            len(sorted_scores) - np.column_stack([above, at_or_above]), len(sorted_scores)
        )

    true_positives, false_positives = (
        np.append(0, count_above_thresholds(positive_scores)),
        np.append(0, count_above_thresholds(negative_scores)),
    )
    precision = np.divide(
        true_positives,
        true_positives + false_positives,
        out=np.ones(len(true_positives)),
        where=true_positives + false_positives > 0,
    )
    return Curves(
        true_positives / len(positive_scores), precision, false_positives / len(negative_scores)
    )
