"""The forward pass of a fully connected network."""

from dataclasses import dataclass

import numpy as np

from napari_hemo.core.spectrum import Array
from napari_hemo.results.schema import saved_as


@saved_as("dense_network", weights="weights", biases="biases")
@dataclass(frozen=True, eq=False)
class DenseNetwork:
    """Affine layers with a ReLU between each two. Each weight matrix is (inputs, outputs)."""

    weights: list[Array]
    biases: list[Array]

    def __call__(self, rows: Array) -> Array:
        for depth, (weights, biases) in enumerate(zip(self.weights, self.biases, strict=True)):
            if depth:
                np.maximum(rows, 0, out=rows)
            rows = rows @ weights.astype(np.float32, copy=False)
            rows += biases.astype(np.float32, copy=False)
        return rows

    def prepend(self, first: "DenseNetwork") -> "DenseNetwork":
        """Return the composition of a single affine layer and this network, at the same depth."""
        (weights,), (biases,) = first.weights, first.biases
        return DenseNetwork(
            [weights @ self.weights[0], *self.weights[1:]],
            [biases @ self.weights[0] + self.biases[0], *self.biases[1:]],
        )
