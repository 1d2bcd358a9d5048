"""Leave-one-group-out validation of a reference's likelihood ratios."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from napari_hemo.core.progress import Progress
from napari_hemo.core.spectrum import Array
from napari_hemo.evaluation.ratios import (
    calibrate_pav,
    compute_cross_entropy,
    select_conservative_ratio,
)
from napari_hemo.spatter.densities import Density, Scorer
from napari_hemo.spatter.features import FeatureArrays, has_features, select_patterns

if TYPE_CHECKING:
    import pandas as pd

TOO_FEW_STAINS = "too few stains"
OUTSIDE_POPULATIONS = "outside both populations"
# Ratios between the reciprocal of this and this are inconclusive.
INCONCLUSIVE_RATIO = 2
_MIN_TRAINING_PATTERN_COUNT = 4
_AS_MEASURED_COLUMN = "as_measured_log10_lr"


@dataclass(frozen=True, eq=False)
class Validation:
    """`table` has a row for each pattern: is_first, log10_lr, raw_log10_lr, features, refused.

    With a stability check, `log10_lr` is the conservative ratio and `as_measured_log10_lr` is that
    of the unperturbed pattern. A refused pattern counts as a ratio of 1, which is half an error.
    """

    table: "pd.DataFrame"

    @property
    def log10_lrs(self) -> Array:
        return self.table["log10_lr"].to_numpy(float)

    @property
    def is_first(self) -> Array:
        return self.table["is_first"].to_numpy(bool)

    @property
    def is_inconclusive(self) -> Array:
        return np.abs(self.log10_lrs) < np.log10(INCONCLUSIVE_RATIO)

    @property
    def is_misleading(self) -> Array:
        """A mask of the conclusive ratios that support the wrong hypothesis."""
        return ~self.is_inconclusive & (self._compute_errors("log10_lr") == 1)

    @property
    def has_stability_check(self) -> bool:
        return _AS_MEASURED_COLUMN in self.table

    @property
    def cllr(self) -> float:
        return self._compute_cllr("log10_lr")

    @property
    def cllr_as_measured(self) -> float:
        """The Cllr of the ratios before the stability check."""
        return self._compute_cllr(_AS_MEASURED_COLUMN) if self.has_stability_check else self.cllr

    @property
    def cllr_min(self) -> float:
        return compute_cross_entropy(calibrate_pav(self.log10_lrs, self.is_first), self.is_first)

    @property
    def error_rate(self) -> float:
        return float(self._compute_errors("log10_lr").mean())

    @property
    def figures(self) -> dict[str, float]:
        errors = self._compute_errors("log10_lr")
        return {
            "cllr": self.cllr,
            "cllr_min": self.cllr_min,
            "cllr_as_measured": self.cllr_as_measured,
            "error_rate": self.error_rate,
            "error_rate_first": float(errors[self.is_first].mean()),
            "error_rate_second": float(errors[~self.is_first].mean()),
            "between_half_and_two": int(self.is_inconclusive.sum()),
            "misleading_beyond_them": int(self.is_misleading.sum()),
            "refused": int(self.table["refused"].isin([TOO_FEW_STAINS, OUTSIDE_POPULATIONS]).sum()),
            "uncalibrated_error_rate": float(self._compute_errors("raw_log10_lr").mean()),
            "uncalibrated_cllr": self._compute_cllr("raw_log10_lr"),
        }

    def __str__(self) -> str:
        as_measured = "{cllr_as_measured:.2f} before the stability check; "
        return (
            "Cllr {cllr:.2f} ("
            + as_measured * self.has_stability_check
            + "minimum {cllr_min:.2f}; 1 is uninformative). Error rate {error_rate:.0%} "
            "({error_rate_first:.0%} and {error_rate_second:.0%}). Of {count} likelihood ratios, "
            "{between_half_and_two} are inconclusive (0.5 to 2, including {refused} refused) and "
            "{misleading_beyond_them} support the wrong hypothesis."
        ).format(count=len(self.table), **self.figures)

    def _compute_cllr(self, column: str) -> float:
        return compute_cross_entropy(self.table[column].to_numpy(float), self.is_first)

    def _compute_errors(self, column: str) -> Array:
        """Return 1 where the ratio in `column` has the wrong sign, and 0.5 where it is neutral."""
        expected_signs = np.where(self.is_first, 1, -1)
        return (1 - np.sign(self.table[column].to_numpy(float)) * expected_signs) / 2


def validate_held_out_groups(
    features: FeatureArrays,
    is_first: Array,
    group_ids: Array,
    density: Density,
    step: str,
    progress: Progress,
) -> Validation:
    """Score each group with weights, densities, calibration and bounds fitted without it."""
    import pandas as pd

    is_usable = has_features(features)
    rows = [(0.0, 0.0, "", TOO_FEW_STAINS, 0.0)] * len(is_first)
    unique_ids = np.unique(group_ids[is_usable])
    for group_index, group_id in enumerate(unique_ids):
        progress(step, group_index / len(unique_ids))
        is_training = is_usable & (group_ids != group_id)
        if np.bincount(is_first[is_training], minlength=2).min() < _MIN_TRAINING_PATTERN_COUNT:
            continue
        scorer = Scorer.fit(
            select_patterns(features, is_training),
            is_first[is_training],
            group_ids[is_training],
            density,
        )
        for index in np.flatnonzero(is_usable & (group_ids == group_id)):
            variants = select_patterns(features, index)
            is_outlier = scorer.is_outside_both(variants)
            log10_lrs = np.zeros(1) if is_outlier else scorer.compute_log10_lrs(variants)
            rows[index] = (
                float(select_conservative_ratio(log10_lrs)),
                scorer.compute_raw_log_ratios(scorer.leading_set, variants)[0] / np.log(10),
                scorer.leading_set,
                OUTSIDE_POPULATIONS if is_outlier else "",
                log10_lrs[0],
            )
    columns = ["log10_lr", "raw_log10_lr", "features", "refused", _AS_MEASURED_COLUMN]
    table = pd.DataFrame(rows, columns=columns).assign(is_first=is_first)
    has_variants = next(iter(features.values())).shape[1] > 1
    return Validation(table if has_variants else table.drop(columns=_AS_MEASURED_COLUMN))
