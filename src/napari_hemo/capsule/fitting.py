"""Gradient descent on a `CellNetwork`, with frame labels and masks."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from napari_hemo.capsule.features import CellFeatures
from napari_hemo.capsule.network import POOLING_WEIGHTS, CellNetwork, compute_logits
from napari_hemo.core.progress import Progress
from napari_hemo.core.spectrum import Array
from napari_hemo.core.statistics import compute_logistic
from napari_hemo.core.stream import limit_blas_threads
from napari_hemo.learning.dense import DenseNetwork

BATCH_SIZE = 24
_SAMPLED_CELL_COUNT = 64


@dataclass(frozen=True, eq=False)
class Batch:
    """The features of some frames, and the target probability of each frame and of each cell."""

    features: CellFeatures
    frame_targets: Array
    cell_targets: Array


@dataclass(frozen=True)
class FitOptions:
    """`penalty` is the L2 coefficient of the weights, or of their change if `is_fine_tuning`.

    `evidence_cell_weight` weights the cell loss of the evidence network against its frame loss.
    """

    step_count: int
    learning_rate: float
    penalty: float
    evidence_cell_weight: float = 0.0
    is_fine_tuning: bool = False


def fit_network(
    initial: CellNetwork,
    draw_batch: Callable[[np.random.Generator], Batch],
    options: FitOptions,
    progress: Progress,
) -> CellNetwork:
    """Return the network that Adam, with a cosine schedule, reaches from `initial`."""
    rng, initial_values = np.random.default_rng(0), list_parameters(initial)
    values = [value.copy() for value in initial_values]
    network = replace(
        initial,
        evidence=DenseNetwork(values[0:2], values[2:4]),
        segmentation=DenseNetwork(values[4:6], values[6:8]),
    )
    moments = [np.zeros((2, *value.shape), np.float32) for value in values]
    with limit_blas_threads():
        for step in range(1, options.step_count + 1):
            progress("Fitting", fraction := step / options.step_count)
            learning_rate = options.learning_rate * (1 + np.cos(np.pi * fraction)) / 2
            batch = draw_batch(rng)
            cells = rng.choice(batch.cell_targets.shape[1], _SAMPLED_CELL_COUNT)
            gradients = compute_gradients(network, batch, cells, options.evidence_cell_weight)
            for value, initial_value, gradient, (first_moment, second_moment) in zip(
                values, initial_values, gradients, moments, strict=True
            ):
                if options.is_fine_tuning:
                    gradient += options.penalty * (value - initial_value)
                elif value.ndim == 2:
                    gradient += options.penalty * value
                first_moment += 0.1 * (gradient - first_moment)
                second_moment += 0.001 * (gradient**2 - second_moment)
                denominator = np.sqrt(second_moment / (1 - 0.999**step)) + 1e-8
                value -= learning_rate * first_moment / (1 - 0.9**step) / denominator
    return network


def list_parameters(network: CellNetwork) -> list[Array]:
    """Return the weights and then the biases, of the evidence and then the segmentation network."""
    parts = network.evidence, network.segmentation
    return [value for part in parts for value in (*part.weights, *part.biases)]


def compute_gradients(
    network: CellNetwork, batch: Batch, cells: Array, evidence_cell_weight: float
) -> list[Array]:
    """Return the gradient of the log loss of the frames and of their sampled `cells`.

    It is in the order of `list_parameters`.
    """
    features, frame_count = batch.features, len(batch.frame_targets)
    logits = compute_logits(network.evidence, features)
    frame_errors = compute_logistic(network.pool_logits(logits, features)) - batch.frame_targets
    top_cells = np.argsort(logits)[:, -len(POOLING_WEIGHTS) :]
    sampled_cells = np.tile(cells, (frame_count, 1))

    def compute_cell_errors(part: DenseNetwork) -> Array:
        cell_logits = part(features.values[:, cells, : len(part.weights[0])])[..., 0]
        return (compute_logistic(cell_logits) - batch.cell_targets[:, cells]) / len(cells)

    def backpropagate(part: DenseNetwork, cell_indices: Array, errors: Array) -> list[Array]:
        indices = np.arange(frame_count)[:, None], cell_indices
        errors = (errors * features.is_usable[indices] / frame_count).reshape(-1, 1)
        inputs = features.values[indices].reshape(len(errors), -1)[:, : len(part.weights[0])]
        hidden = np.maximum(DenseNetwork(part.weights[:1], part.biases[:1])(inputs), 0)
        hidden_errors = errors * part.weights[1].T * (hidden > 0)
        return [inputs.T @ hidden_errors, hidden.T @ errors, hidden_errors.sum(0), errors.sum(0)]

    evidence_errors = [
        frame_errors[:, None] * POOLING_WEIGHTS,
        evidence_cell_weight * compute_cell_errors(network.evidence),
    ]
    return [
        *backpropagate(
            network.evidence, np.hstack([top_cells, sampled_cells]), np.hstack(evidence_errors)
        ),
        *backpropagate(
            network.segmentation, sampled_cells, compute_cell_errors(network.segmentation)
        ),
    ]
