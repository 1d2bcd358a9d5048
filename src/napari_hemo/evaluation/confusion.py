"""The binary confusion matrix and the metrics derived from it."""

from dataclasses import asdict, dataclass
from math import nan, sqrt

import numpy as np

from napari_hemo.core.spectrum import Array
from napari_hemo.evaluation.overlap import compute_dice

_COUNT_KEYS = ("true_positives", "false_positives", "false_negatives", "true_negatives")


@dataclass(frozen=True)
class Confusion:
    """The four counts of a binary classification.

    >>> Confusion.from_masks(np.array([1, 1, 0, 0]), np.array([1, 0, 0, 0])).metrics["precision"]
    0.5
    """

    true_positives: int = 0
    false_positives: int = 0
    false_negatives: int = 0
    true_negatives: int = 0

    @classmethod
    def from_masks(cls, predicted: Array, truth: Array) -> "Confusion":
        true_positive_count, predicted_count, positive_count = (
            int(np.count_nonzero(mask))
            for mask in (np.logical_and(predicted, truth), predicted, truth)
        )
        return cls(
            true_positive_count,
            predicted_count - true_positive_count,
            positive_count - true_positive_count,
            truth.size - predicted_count - positive_count + true_positive_count,
        )

    def __add__(self, other: "Confusion") -> "Confusion":
        pairs = zip(asdict(self).values(), asdict(other).values(), strict=True)
        return Confusion(*map(sum, pairs))

    @property
    def metrics(self) -> dict[str, float]:
        """Rates (NaN if the denominator is 0), followed by the counts. Dice equals F1."""
        tp, fp, fn, tn = asdict(self).values()
        mcc_denominator = sqrt((tp + fp) * (tp + fn) * (tn + fp) * (tn + fn))
        ratios = {
            "accuracy": (tp + tn, tp + fp + fn + tn),
            "precision": (tp, tp + fp),
            "recall": (tp, tp + fn),
            "false_positive_rate": (fp, fp + tn),
            "false_negative_rate": (fn, tp + fn),
        }
        rates = {
            name: numerator / denominator if denominator else nan
            for name, (numerator, denominator) in ratios.items()
        }
        rates["dice"] = float(compute_dice(tp, 2 * tp + fp + fn))
        rates["mcc"] = (tp * tn - fp * fn) / mcc_denominator if mcc_denominator else nan
        return rates | dict(zip(_COUNT_KEYS, (tp, fp, fn, tn), strict=True))
