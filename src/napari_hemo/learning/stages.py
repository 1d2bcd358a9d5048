"""Fitted pipeline stages that are saved without pickle, independently of scikit-learn's version."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from napari_hemo.core.errors import HemoError, wrap_plugin_error
from napari_hemo.core.spectrum import Array
from napari_hemo.core.stream import limit_blas_threads
from napari_hemo.learning.band_statistics import BandStatistics
from napari_hemo.learning.dense import DenseNetwork
from napari_hemo.learning.methods import CLASSIFIERS, REDUCERS, Choice
from napari_hemo.results.schema import (
    add_type_tag,
    saved_as,
)

_KERNEL_BLOCK_ROWS = 128
_STANDARDISE_BLOCK_ROWS = 4096


@saved_as(
    "rbf_svm",
    centres="centres",
    gamma="gamma",
    coefficients="coefficients",
    intercepts="intercepts",
)
@dataclass(frozen=True, eq=False)
class Kernel:
    """A Gaussian-kernel SVM: exp(-gamma |row - centre|²) for each centre, weighted and summed."""

    centres: Array
    gamma: float
    coefficients: Array
    intercepts: Array

    @classmethod
    def from_estimators(cls, rows: Array, estimators: list[Any]) -> "Kernel":
        """Combine one-vs-rest `SVC` estimators, storing each shared support vector once."""
        coefficients = np.zeros((len(rows), len(estimators)))
        for column, estimator in enumerate(estimators):
            coefficients[estimator.support_, column] = estimator.dual_coef_[0]
        used = coefficients.any(axis=1)
        gamma = 1 / (rows.shape[1] * rows.var(dtype=float) or 1)  # SVC's "scale".
        intercepts = np.concatenate([estimator.intercept_ for estimator in estimators])
        return cls(rows[used], float(gamma), coefficients[used], intercepts)

    def __call__(self, rows: Array) -> Array:
        centres = self.centres.astype(float)
        squared_norms = np.einsum("ij,ij->i", centres, centres)
        scores = np.empty((len(rows), len(self.intercepts)), np.float32)
        for start in range(0, len(rows), _KERNEL_BLOCK_ROWS):
            block = rows[start : start + _KERNEL_BLOCK_ROWS].astype(float)
            negative_squared_distances = (
                2 * block @ centres.T - squared_norms - np.einsum("ij,ij->i", block, block)[:, None]
            )
            scores[start : start + _KERNEL_BLOCK_ROWS] = (
                np.exp(self.gamma * negative_squared_distances) @ self.coefficients
                + self.intercepts
            )
        return scores


@saved_as("refitted_estimator", method="method", options="options", rows="rows", labels="labels")
@dataclass(frozen=True, eq=False)
class Refitted:
    """Any other estimator, saved as its training rows and refitted on first use.

    With `labels` it is a classifier, which returns one score per class, or one for two classes.
    """

    method: str
    options: dict[str, Any]
    rows: Array
    labels: Array | None = None

    @property
    def _description(self) -> str:
        return f'The {"reducer" if self.labels is None else "classifier"} "{self.method}"'

    @cached_property
    def estimator(self) -> Any:
        factory = (REDUCERS if self.labels is None else CLASSIFIERS).load(self.method)
        with wrap_plugin_error(self._description), limit_blas_threads():
            return factory(**self.options).fit(self.rows, self.labels)

    def __call__(self, rows: Array) -> Array:
        is_finite = np.isfinite(rows).all(axis=1, keepdims=True)
        rows = np.where(is_finite, rows, np.float32(0))
        with wrap_plugin_error(self._description):
            output = (
                self.estimator.transform(rows)
                if self.labels is None
                else self._compute_scores(rows)
            )
        if np.ndim(output) != 2 or len(output) != len(rows):
            raise HemoError(
                f"{self._description} gave values shaped {np.shape(output)} for {len(rows)} "
                "rows; report this to its author."
            )
        return np.where(is_finite, output, np.nan).astype(np.float32)

    def _compute_scores(self, rows: Array) -> Array:
        estimator = self.estimator
        if hasattr(estimator, "decision_function"):
            scores = np.asarray(estimator.decision_function(rows))
            return scores[:, None] if scores.ndim == 1 else scores
        # The offset keeps the logarithm finite where a class receives no votes.
        scores = np.log(estimator.predict_proba(rows) + 0.01)
        return scores[:, 1:] - scores[:, :1] if scores.shape[1] == 2 else scores


Stage = DenseNetwork | Kernel | Refitted


def run(stages: list[Stage], rows: Array) -> Array:
    for stage in stages:
        rows = stage(rows)
    return rows


def merge_affine_stages(stages: list[Stage]) -> list[Stage]:
    """Return equivalent stages, with each affine map merged into the following network."""
    folded: list[Stage] = []
    for stage in stages:
        previous = folded[-1] if folded else None
        if (
            isinstance(stage, DenseNetwork)
            and isinstance(previous, DenseNetwork)
            and len(previous.weights) == 1
        ):
            folded[-1] = stage.prepend(previous)
        else:
            folded.append(stage)
    return folded


def fit_classifier(choice: Choice, rows: Array, labels: Array) -> list[Stage]:
    """Standardise float32 `rows` in place, and fit to them."""
    from napari_hemo.learning.perceptron import Perceptron
    from napari_hemo.learning.svm import LinearSvm

    blocks = [
        rows[start : start + _STANDARDISE_BLOCK_ROWS]
        for start in range(0, len(rows), _STANDARDISE_BLOCK_ROWS)
    ]
    mean = sum(block.sum(axis=0).astype(float) for block in blocks) / np.float64(len(rows))
    squares = np.zeros(rows.shape[1])
    for block in blocks:
        block -= mean.astype(np.float32)
        squares += np.einsum("ij,ij->j", block, block)
    standard_deviation = np.sqrt(squares / len(rows))
    scale = 1 / np.where(standard_deviation > 1e-6 * np.abs(mean), standard_deviation, np.inf)
    rows *= scale.astype(np.float32)
    stage: Stage
    stage = fitted = Refitted(choice.name, choice.options, rows, labels)
    estimator = fitted.estimator
    if isinstance(estimator, LinearSvm):
        stage = DenseNetwork([estimator.coef_.T], [estimator.intercept_])
    elif isinstance(estimator, Perceptron):
        stage = DenseNetwork(estimator.coefs_, estimator.intercepts_)
    elif choice.name == "rbf-svm":
        stage = Kernel.from_estimators(rows, estimator.estimators_)
    return merge_affine_stages([DenseNetwork([np.diag(scale)], [-mean * scale]), stage])


def fit_reducer(choice: Choice, statistics: BandStatistics) -> Stage:
    """Fit a `LinearReducer` to `statistics`, or any other reducer to `statistics.sample`."""
    from napari_hemo.learning.reducers import LinearReducer

    with wrap_plugin_error(f'The reducer "{choice.name}"'):
        reducer = REDUCERS.load(choice.name)(**choice.options)
    if not isinstance(reducer, LinearReducer):
        return Refitted(choice.name, choice.options, statistics.sample)
    reducer.fit_statistics(statistics)
    return DenseNetwork([reducer.components_.T], [-reducer.components_ @ reducer.mean_])


def migrate_stage(state: dict[str, Any]) -> dict[str, Any]:
    """Tag a stage of model format 1 or 2, in which only its keys showed its type."""
    type_tag = (
        "dense_network"
        if "weights" in state
        else "rbf_svm"
        if "centres" in state
        else "refitted_estimator"
    )
    return add_type_tag(state, type_tag)
