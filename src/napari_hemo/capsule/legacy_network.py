"""The per-pixel network of the models that versions up to 0.4 trained, for inference only."""

from dataclasses import dataclass

import numpy as np

from napari_hemo.capsule.features import create_gaussian_matrix
from napari_hemo.capsule.field import SIDE
from napari_hemo.core.spectrum import Array
from napari_hemo.learning.dense import DenseNetwork
from napari_hemo.results.schema import saved_as

_FEATURE_COUNT = 6
# Lumen and specular highlights are excluded. These are 8-bit levels.
_MIN_RED, _MAX_BLUE, _LOG_OFFSET = 24, 215, 6
_EXCLUDED_LOGIT = -6.0
# A frame's score averages the means of its 16 and its 64 highest pixels, here in ascending order.
_POOLING_WEIGHTS = np.repeat(np.array([1 / 128, 1 / 128 + 1 / 32], np.float32), [48, 16])
# The score also has a term for the redness of the pixel at this rank, near the 99th percentile.
_REDNESS_WEIGHT, _REDNESS_RANK = 1.2, 25


@saved_as(
    "capsule_network", weights="weights", biases="biases", outputs="outputs", offsets="offsets"
)
@dataclass(frozen=True, eq=False)
class LegacyNetwork:
    """One hidden layer. `offsets` holds the output's bias and the bias of a frame's score."""

    weights: Array
    biases: Array
    outputs: Array
    offsets: Array

    def score_frames(self, pixels: Array, inside: Array) -> Array:
        return self._predict(pixels, inside)[0]

    def compute_mask_logits(self, pixels: Array, inside: Array) -> Array:
        return self._predict(pixels, inside)[1]

    def _predict(self, pixels: Array, inside: Array) -> tuple[Array, Array]:
        """Return a score for each downsampled frame, and its map of pixel logits."""
        features, is_usable = _compute_features(pixels, inside)
        network = DenseNetwork(
            [self.weights.T, self.outputs[:, None]], [self.biases, self.offsets[:1]]
        )
        logits = np.array([network(rows)[:, 0] for rows in features.transpose(1, 2, 0)])
        logits[~is_usable] = _EXCLUDED_LOGIT
        top_logits = np.sort(logits)[:, -len(_POOLING_WEIGHTS) :]
        redness = np.sort(np.where(is_usable, features[0], np.float32(-1)))[:, -_REDNESS_RANK]
        scores = (top_logits * _POOLING_WEIGHTS).sum(axis=1) + self.offsets[1]
        return scores + _REDNESS_WEIGHT * redness, logits.reshape(inside.shape)


_NEIGHBOURHOOD_KERNEL, _SMOOTHING_KERNEL = (create_gaussian_matrix(sigma, SIDE) for sigma in (5, 1))


def _compute_features(pixels: Array, inside: Array) -> tuple[Array, Array]:
    """Return (feature, frame, pixel) colour features, and whether each pixel is usable."""
    count = len(pixels)
    planes: Array = np.empty((4, count, SIDE, SIDE), np.float32)
    planes[:3] = np.moveaxis(pixels, 3, 0)
    is_usable = inside & (planes[0] > _MIN_RED) & (planes[2] < _MAX_BLUE)
    planes[3] = is_usable
    planes[:3] *= planes[3]
    planes = (_SMOOTHING_KERNEL @ planes @ _SMOOTHING_KERNEL).reshape(4, count, -1)
    logs, is_usable = planes[:3] / (planes[3] + 1e-3), is_usable.reshape(count, -1)
    # Brighter pixels are better evidence of the colour of the mucosa.
    weights = logs[0] * is_usable
    weights /= weights.sum(axis=1, keepdims=True) + 1e-3
    logs += _LOG_OFFSET
    red, green, blue = np.log(logs, out=logs)
    redness, yellowness = red - green, green - blue

    def compute_weighted_mean(values: Array) -> Array:
        return np.einsum("fp,fp->f", values, weights)[:, None]

    neighbourhood_sums = np.stack([is_usable, red * is_usable, redness * is_usable]).reshape(
        -1, SIDE, SIDE
    )
    neighbourhood_sums = (
        _NEIGHBOURHOOD_KERNEL @ neighbourhood_sums @ _NEIGHBOURHOOD_KERNEL
    ).reshape(3, count, -1)
    local_means = neighbourhood_sums[1:] / (neighbourhood_sums[0] + 1e-3)
    centred_red, centred_redness = (
        red - compute_weighted_mean(red),
        redness - compute_weighted_mean(redness),
    )
    # Shadows are redder than lit mucosa, because of interreflection.
    slope = compute_weighted_mean(centred_red * centred_redness) / (
        compute_weighted_mean(centred_red * centred_red) + 0.01
    )
    scaled_features = (
        (redness - 0.6, 3),
        (red - local_means[0], 3),
        (redness - local_means[1], 8),
        (centred_redness, 4),
        (yellowness - compute_weighted_mean(yellowness), 2),
        (centred_redness - slope * centred_red, 5),
    )
    features = np.empty((_FEATURE_COUNT, *is_usable.shape), np.float32)
    for feature, (values, gain) in zip(features, scaled_features, strict=True):
        np.multiply(values, np.float32(gain), out=feature)
    return features, is_usable
