"""Validation and calibration of log10 likelihood ratios. `is_first` is true where H1 holds."""

from dataclasses import dataclass

import numpy as np

from napari_hemo.core.spectrum import Array

_LN_10 = np.log(10)
_NEWTON_ITERATIONS = 25


def compute_cross_entropy(
    log10_lrs: Array, is_first: Array, log10_prior_odds: float = 0.0
) -> float:
    """Compute the empirical cross-entropy in bits, which is Cllr at prior odds of 1.

    >>> compute_cross_entropy(np.zeros(2), np.array([True, False]))
    1.0
    """
    prior = 1 / (1 + 10.0**-log10_prior_odds)
    posterior = (log10_lrs + log10_prior_odds) * _LN_10
    h1_losses, h2_losses = (
        np.logaddexp(0, -posterior[is_first]),
        np.logaddexp(0, posterior[~is_first]),
    )
    return float((prior * h1_losses.mean() + (1 - prior) * h2_losses.mean()) / np.log(2))


def select_conservative_ratio(log10_lrs: Array) -> Array:
    """Return the value nearest 0 along the last axis of `log10_lrs`, or 0 if their signs differ.

    >>> select_conservative_ratio(np.array([[1.0, 0.5], [-0.2, -1.0], [0.7, -0.4]])).tolist()
    [0.5, -0.2, 0.0]
    """
    return np.maximum(log10_lrs.min(axis=-1), 0) + np.minimum(log10_lrs.max(axis=-1), 0)


def calibrate_pav(log10_lrs: Array, is_first: Array) -> Array:
    """Calibrate `log10_lrs` with the pool-adjacent-violators (PAV) algorithm."""
    from scipy.optimize import isotonic_regression

    _, ranks, counts = np.unique(log10_lrs, return_inverse=True, return_counts=True)
    posteriors = isotonic_regression(np.bincount(ranks, is_first) / counts, weights=counts).x[ranks]
    with np.errstate(divide="ignore"):
        return np.log10(posteriors / (1 - posteriors)) - np.log10(
            is_first.sum() / (~is_first).sum()
        )


def compute_elub_bounds(log10_lrs: Array, is_first: Array) -> tuple[float, float]:
    """Compute the empirical lower and upper bounds (ELUB; Vergeer et al. 2016) as log10 ratios.

    They enclose the thresholds at which acting on the ratios, with one more misleading case
    added to each side, is no worse than ignoring them.
    """
    h1_lrs, h2_lrs = np.sort(log10_lrs[is_first]), np.sort(log10_lrs[~is_first])
    bounds = []
    for sign in (-1, 1):
        thresholds = sign * np.arange(0, 8, 0.01)
        miss_rates = (np.searchsorted(h1_lrs, thresholds, side="right") + 1) / (len(h1_lrs) + 1)
        false_alarm_rates = (
            len(h2_lrs) - np.searchsorted(h2_lrs, thresholds, side="right") + 1
        ) / (len(h2_lrs) + 1)
        is_worse = miss_rates + 10**thresholds * false_alarm_rates > np.minimum(1, 10**thresholds)
        bounds.append(float(thresholds[max(int(np.argmax(is_worse)) - 1, 0)]))
    # The bounds are also limited to the range of the observed ratios.
    return max(bounds[0], min(log10_lrs.min(), 0.0)), min(bounds[1], max(log10_lrs.max(), 0.0))


@dataclass(frozen=True)
class Calibrator:
    """A logistic map from scores to log10 ratios."""

    slope: float
    intercept: float

    @classmethod
    def fit(cls, scores: Array, is_first: Array) -> "Calibrator":
        """Fit by Platt scaling to `scores`, the uncalibrated log ratios of held-out cases."""
        # Density estimates are unreliable in the tails, so arcsinh compresses extreme scores.
        design = np.column_stack([np.arcsinh(scores), np.ones(len(scores))])
        class_sizes = np.where(is_first, is_first.sum(), (~is_first).sum())
        # Platt's softened targets keep the slope finite when the two classes are separable.
        targets = np.where(is_first, class_sizes + 1, 1) / (class_sizes + 2)
        coefficients = np.zeros(2)
        for _ in range(_NEWTON_ITERATIONS):
            probabilities = 0.5 + 0.5 * np.tanh(design @ coefficients / 2)
            hessian = (
                design.T * probabilities * (1 - probabilities) / class_sizes
            ) @ design + 1e-6 * np.eye(2)
            coefficients += np.linalg.solve(
                hessian, design.T @ ((targets - probabilities) / class_sizes)
            )
        # A negative slope is treated as noise: the map becomes constant instead of inverted.
        coefficients = coefficients / _LN_10 * (coefficients[0] > 0)
        return cls(float(coefficients[0]), float(coefficients[1]))

    def __call__(self, scores: Array | float) -> Array:
        return self.slope * np.arcsinh(scores) + self.intercept
