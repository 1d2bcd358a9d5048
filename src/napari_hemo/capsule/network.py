"""The default detector's networks, which score a frame and segment it from its cell features."""

from dataclasses import dataclass

import numpy as np

from napari_hemo.capsule.features import (
    GRID_SIDE,
    TEXTURE_KERNEL,
    CellFeatures,
    blur_within_mask,
    compute_cell_features,
)
from napari_hemo.core.spectrum import Array
from napari_hemo.learning.dense import DenseNetwork
from napari_hemo.results.schema import saved_as

# The logit of a cell that is not usable.
EXCLUDED_LOGIT = -6.0
# Frame evidence is 0.7 of the mean of its 3 highest cells, plus 0.3 of that of its 16 highest.
POOLING_WEIGHTS = np.repeat(np.array([0.3 / 16, 0.3 / 16 + 0.7 / 3], np.float32), [13, 3])
# Absolute brightness and texture depend on the camera too much to delineate blood.
SEGMENTATION_FEATURE_COUNT = 6
# The redness term is that of the cell at this rank, near the 99th percentile.
_REDNESS_RANK = 7
# The mask of a flagged frame is partly relative to the mean logit of its highest cells.
_PEAK_CELL_COUNT, _PEAK_WEIGHT = 40, 0.5


@saved_as(
    "capsule_cell_network",
    evidence="evidence",
    segmentation="segmentation",
    redness_weight="redness_weight",
    frame_bias="frame_bias",
)
@dataclass(frozen=True, eq=False)
class CellNetwork:
    """Two perceptrons with one hidden layer, which each give a logit for every cell.

    A frame's score is its pooled `evidence`, plus `frame_bias`, plus `redness_weight` times its
    peak redness. That term is not fitted, so it cannot overfit to the training capsules.
    """

    evidence: DenseNetwork
    segmentation: DenseNetwork
    redness_weight: float = 0.0
    frame_bias: float = 0.0

    def score_frames(self, pixels: Array, inside: Array) -> Array:
        """Return the score of each downsampled frame in `pixels`."""
        return self.score_features(compute_cell_features(pixels, inside))

    def score_features(self, features: CellFeatures) -> Array:
        return self.pool_logits(compute_logits(self.evidence, features), features)

    def pool_logits(self, logits: Array, features: CellFeatures) -> Array:
        """Return each frame's score from the (frame, cell) `logits` of `evidence`."""
        top_logits = np.sort(logits)[:, -len(POOLING_WEIGHTS) :]
        redness = np.where(features.is_usable, features.values[..., 0], np.float32(-1))
        offsets = self.redness_weight * np.sort(redness)[:, -_REDNESS_RANK] + self.frame_bias
        return (top_logits * POOLING_WEIGHTS).sum(axis=1) + offsets

    def compute_mask_logits(self, pixels: Array, inside: Array) -> Array:
        """Return a (frame, row, column) grid of logits, extrapolated to the rim of the field."""
        features = compute_cell_features(pixels, inside)
        logits = compute_logits(self.segmentation, features)
        peaks = np.sort(logits)[:, -_PEAK_CELL_COUNT:].mean(axis=1)
        logits += self.redness_weight * features.values[..., 0] * features.is_usable
        shifts = _PEAK_WEIGHT * np.where(self.score_features(features) > 0, peaks, peaks.clip(0))
        logits, is_inside = (
            cells.reshape(-1, GRID_SIDE, GRID_SIDE)
            for cells in (logits - shifts[:, None], features.is_inside)
        )
        # Far from the field, the blur tends to 0, so the result tends to `EXCLUDED_LOGIT`.
        rim = blur_within_mask(
            logits - EXCLUDED_LOGIT, is_inside.astype(np.float32), TEXTURE_KERNEL
        )
        return np.where(is_inside, logits, rim + EXCLUDED_LOGIT)


def compute_logits(network: DenseNetwork, features: CellFeatures) -> Array:
    """Return the (frame, cell) output of `network`, which takes the first of the features."""
    input_count = len(network.weights[0])
    # One frame at a time stays in the processor's cache.
    logits = np.array([network(rows[:, :input_count])[:, 0] for rows in features.values])
    return np.where(features.is_usable, logits, np.float32(EXCLUDED_LOGIT))
