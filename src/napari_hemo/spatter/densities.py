"""Calibrated likelihood ratios from the features of two populations."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from napari_hemo.core.spectrum import Array
from napari_hemo.evaluation.ratios import (
    Calibrator,
    compute_cross_entropy,
    compute_elub_bounds,
    select_conservative_ratio,
)
from napari_hemo.spatter.features import FeatureArrays

Density = Literal["gaussian", "kde", "mixture"]
_FOLD_COUNT = 10
# About the sampling error of Cllr on a hundred patterns.
_CLLR_STANDARD_ERROR = 0.05
# A pattern is outside a population if its Hotelling p-value is below this.
_OUTLIER_P_VALUE = 1e-4


@dataclass(frozen=True, eq=False)
class Scorer:
    """A weighted, calibrated and bounded ensemble of feature sets, fitted to training patterns."""

    features: FeatureArrays
    is_first: Array
    density: Density
    weights: dict[str, float]
    calibrators: dict[str, Calibrator]
    bounds: tuple[float, float]

    @classmethod
    def fit(
        cls, features: FeatureArrays, is_first: Array, group_ids: Array, density: Density
    ) -> "Scorer":
        """Weight each feature set by the cross-validated Cllr of its conservative ratios.

        Selecting only the best set would be unstable when several sets perform about equally.
        Densities are fitted to all variants, as augmentation, and calibration to unperturbed ones.
        """
        folds = _assign_folds(is_first, group_ids)
        calibrators, held_out_ratios = {}, []
        for name, values in features.items():
            scores = np.zeros(values.shape[:2])
            for fold in np.unique(folds):
                is_training = folds != fold
                if len(np.unique(is_first[is_training])) == 2:
                    scores[~is_training] = compute_log_ratios(
                        values[is_training], is_first[is_training], values[~is_training], density
                    )
            calibrators[name] = Calibrator.fit(scores[:, 0], is_first)
            held_out_ratios.append(np.nan_to_num(calibrators[name](scores)))
        cllrs = [
            compute_cross_entropy(select_conservative_ratio(log10_lrs), is_first)
            for log10_lrs in held_out_ratios
        ]
        weights = np.exp(-np.array(cllrs) / _CLLR_STANDARD_ERROR)
        weights /= weights.sum()
        ensemble_ratios = select_conservative_ratio(np.tensordot(weights, held_out_ratios, 1))
        return cls(
            features,
            is_first,
            density,
            dict(zip(features, weights.tolist(), strict=True)),
            calibrators,
            compute_elub_bounds(ensemble_ratios, is_first),
        )

    @property
    def leading_set(self) -> str:
        """The name of the feature set with the largest weight."""
        return max(self.weights, key=self.weights.__getitem__)

    def compute_raw_log_ratios(self, name: str, variants: FeatureArrays) -> Array:
        """Return each variant's uncalibrated natural log density ratio for the set `name`."""
        return compute_log_ratios(self.features[name], self.is_first, variants[name], self.density)

    def compute_log10_lrs(self, variants: FeatureArrays) -> Array:
        """Return the log10 ratio of each variant of one pattern; 0 where it has no features."""
        weighted_ratios = (
            weight
            * np.nan_to_num(self.calibrators[name](self.compute_raw_log_ratios(name, variants)))
            for name, weight in self.weights.items()
        )
        return np.clip(sum(weighted_ratios), *self.bounds)

    def is_outside_both(self, variants: FeatureArrays) -> bool:
        """Return whether the unperturbed variant is an outlier of both populations in any set."""
        return any(
            all(
                _compute_hotelling_p_value(values[mask, 0], variants[name][0]) < _OUTLIER_P_VALUE
                for mask in (self.is_first, ~self.is_first)
            )
            for name, values in self.features.items()
        )


def compute_log_ratios(training: Array, is_first: Array, queries: Array, density: Density) -> Array:
    """Return the log density ratio of each feature vector in `queries`; NaN if it is not finite.

    `training` is shaped (patterns, variants, features). Variants that are not finite are ignored.
    """
    is_finite = np.isfinite(training).all(axis=-1)
    populations = [training[is_finite & mask[:, None]] for mask in (is_first, ~is_first)]
    covariances = [_compute_covariance(members) for members in populations]
    # The paper's two features have class-specific covariances. More are shrunk to the pooled one.
    pooling_weight = 0.5 * (training.shape[-1] > 2)
    covariances = [
        (1 - pooling_weight) * covariance + pooling_weight * np.mean(covariances, axis=0)
        for covariance in covariances
    ]
    vectors = np.where(np.isfinite(queries), queries, 0).reshape(-1, training.shape[-1])
    first, second = (
        _compute_log_density(members, covariance, vectors, density)
        for members, covariance in zip(populations, covariances, strict=True)
    )
    log_ratios = (first - second).reshape(queries.shape[:-1])
    return np.where(np.isfinite(queries).all(axis=-1), log_ratios, np.nan)


def _assign_folds(is_first: Array, group_ids: Array) -> Array:
    """Assign whole groups to folds in round-robin order within each hypothesis."""
    _, first_indices, inverse = np.unique(group_ids, return_index=True, return_inverse=True)
    is_group_start = np.isin(np.arange(len(group_ids)), first_indices)
    ranks = np.where(
        is_first, np.cumsum(is_group_start & is_first), np.cumsum(is_group_start & ~is_first)
    )
    return ranks[first_indices][inverse] % _FOLD_COUNT


def _compute_covariance(values: Array) -> Array:
    offsets = values - values.mean(axis=0)
    return offsets.T @ offsets / len(values) + 1e-6 * np.eye(values.shape[1])


def _compute_normal_log_density(offsets: Array, covariance: Array) -> Array:
    squares = np.einsum("...i,ij,...j", offsets, np.linalg.inv(covariance), offsets)
    return -(squares + np.linalg.slogdet(2 * np.pi * covariance)[1]) / 2


def _compute_log_density(
    members: Array, covariance: Array, queries: Array, density: Density
) -> Array:
    count, dimensions = members.shape
    if density == "gaussian":
        return _compute_normal_log_density(queries - members.mean(axis=0), covariance)
    if density == "kde":
        kernel = covariance * count ** (-2 / (dimensions + 4))  # Scott's rule
        return np.logaddexp.reduce(
            _compute_normal_log_density(queries[:, None] - members, kernel), axis=1
        ) - np.log(count)
    from sklearn.mixture import GaussianMixture

    scale = np.sqrt(np.diag(covariance))
    mixture = GaussianMixture(2, reg_covar=0.1, init_params="k-means++", tol=0.01, random_state=0)
    return mixture.fit(members / scale).score_samples(queries / scale) - np.log(scale).sum()


def _compute_hotelling_p_value(members: Array, pattern: Array) -> float:
    """Return the p-value of `pattern` under Hotelling's T-squared prediction region."""
    from scipy.special import fdtrc

    count, dimensions = members.shape
    if count <= dimensions:
        return 1.0
    offset = pattern - members.mean(axis=0)
    distance = offset @ np.linalg.solve(_compute_covariance(members), offset)
    degrees_of_freedom = count - dimensions
    return float(
        fdtrc(
            dimensions,
            degrees_of_freedom,
            distance * degrees_of_freedom / (dimensions * (count + 1)),
        )
    )
