"""A linear SVM for millions of rows and few columns."""

from functools import partial
from typing import Annotated, Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from napari_hemo.core.options import Option
from napari_hemo.core.spectrum import Array
from napari_hemo.core.stream import map_parallel

_BLOCK_ROWS = 8192
_MAX_ITERATIONS = 200
# The Hessian only sets the search direction, so it is estimated from a subsample of the rows.
_HESSIAN_ROWS_PER_COLUMN = 400
_RELATIVE_TOLERANCE = 1e-6
# The backtracking line search accepts this fraction of the predicted decrease.
_ARMIJO_FRACTION = 0.01


class LinearSvm(ClassifierMixin, BaseEstimator):
    """A linear support vector machine.

    It minimises the objective of scikit-learn's `LinearSVC` by Newton's method, without copying the
    data.
    """

    def __init__(
        self,
        *,
        cost: Annotated[float, Option("Inverse regularisation strength, C.", minimum=1e-9)] = 1.0,
    ) -> None:
        self.cost = cost

    def fit(self, X: Any, y: Any) -> Self:
        X, y = validate_data(self, X, y, dtype=[np.float64, np.float32])
        check_classification_targets(y)
        self.classes_ = np.unique(y)
        if len(self.classes_) < 2:
            raise ValueError("The labels hold one class, and an SVM needs two.")
        positives = self.classes_[1:] if len(self.classes_) == 2 else self.classes_
        solutions = np.array(
            [
                _solve_newton(X, np.where(y == positive_class, 1, -1).astype(X.dtype), self.cost)
                for positive_class in positives
            ]
        )
        self.coef_, self.intercept_ = solutions[:, :-1], solutions[:, -1]
        return self

    def decision_function(self, X: Any) -> Array:
        check_is_fitted(self)
        scores = validate_data(self, X, reset=False) @ self.coef_.T + self.intercept_
        return scores[:, 0] if len(self.classes_) == 2 else scores

    def predict(self, X: Any) -> Array:
        scores = self.decision_function(X)
        return self.classes_[
            (scores > 0).astype(int) if scores.ndim == 1 else scores.argmax(axis=1)
        ]


def _solve_newton(rows: Array, signs: Array, cost: float) -> Array:
    """Minimise |w|² / 2 + cost * sum(max(0, 1 - margin)²). Return the weights, then the bias."""
    count, columns = rows.shape
    blocks = [slice(start, start + _BLOCK_ROWS) for start in range(0, count, _BLOCK_ROWS)]
    stride = max(1, count // (_HESSIAN_ROWS_PER_COLUMN * (columns + 1)))
    weights, slack = np.zeros(columns + 1), np.ones(count)

    def compute_derivatives(block: slice) -> tuple[Array, Array]:
        signed_violation = np.maximum(slack[block], 0) * signs[block]
        active = rows[block][::stride][slack[block][::stride] > 0]
        active = np.column_stack([active, np.ones(len(active))])
        return np.append(
            signed_violation.astype(rows.dtype) @ rows[block], signed_violation.sum()
        ), active.T @ active

    def compute_margins(step: Array, block: slice) -> Array:
        return (rows[block] @ step[:-1].astype(rows.dtype) + step[-1]) * signs[block]

    for _ in range(_MAX_ITERATIONS):
        gradient, hessian = weights.copy(), np.eye(columns + 1)
        for signed_violation, products in map_parallel(compute_derivatives, blocks, step="Fitting"):
            gradient -= 2 * cost * signed_violation
            hessian += 2 * cost * stride * products
        step = -np.linalg.solve(hessian, gradient)
        loss = _compute_loss(weights, slack, cost)
        if -gradient @ step < _RELATIVE_TOLERANCE * loss:
            break
        margin_change = np.concatenate(
            list(map_parallel(partial(compute_margins, step), blocks, step="Fitting"))
        )
        step_length = 1.0
        while step_length > 1e-6 and (
            _compute_loss(weights + step_length * step, slack - step_length * margin_change, cost)
            > loss + _ARMIJO_FRACTION * step_length * gradient @ step
        ):
            step_length /= 2
        weights += step_length * step
        slack -= step_length * margin_change
    return weights


def _compute_loss(weights: Array, slack: Array, cost: float) -> float:
    violation = np.maximum(slack, 0)
    return float(weights @ weights / 2 + cost * violation @ violation)
