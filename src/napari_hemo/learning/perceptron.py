"""A multi-layer perceptron with a fixed learning-rate schedule, for any training set size."""

import warnings
from typing import Any, Self

from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier

from napari_hemo.core.spectrum import Array

_BATCH_ROWS = 512
_MIN_STEPS, _EPOCHS = 150, 12


class Perceptron(ClassifierMixin, BaseEstimator):
    """scikit-learn's MLP, trained at a high learning rate and then fine-tuned at a low one."""

    def __init__(self, *, penalty: float = 0.5) -> None:
        self.penalty = penalty

    def fit(self, X: Any, y: Any) -> Self:
        batch_size = min(_BATCH_ROWS, len(X))
        epochs = max(_EPOCHS, _MIN_STEPS * batch_size // len(X))
        network = MLPClassifier(
            (48, 16), alpha=self.penalty, batch_size=batch_size, random_state=0, warm_start=True
        )
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            for learning_rate, epoch_count in ((4e-3, epochs), (4e-4, max(2, epochs // 4))):
                network.set_params(
                    learning_rate_init=learning_rate,
                    max_iter=epoch_count,
                    n_iter_no_change=epoch_count,
                )
                network.fit(X, y)
        self.network_, self.classes_ = network, network.classes_
        self.coefs_, self.intercepts_ = network.coefs_, network.intercepts_
        return self

    def predict_proba(self, X: Any) -> Array:
        return self.network_.predict_proba(X)

    def predict(self, X: Any) -> Array:
        return self.network_.predict(X)
