"""Fine-tuning of a network on labelled frames, and selection of its frame threshold."""

import numpy as np

from napari_hemo.capsule.dataset import SmallFrames
from napari_hemo.capsule.features import average_cells, compute_cell_features
from napari_hemo.capsule.field import SIDE
from napari_hemo.capsule.fitting import BATCH_SIZE, Batch, FitOptions, fit_network
from napari_hemo.capsule.network import CellNetwork, compute_logits
from napari_hemo.core.progress import Progress
from napari_hemo.core.spectrum import Array
from napari_hemo.core.statistics import compute_logistic
from napari_hemo.imaging.filters import smooth_noise

_LEARNING_RATE = 0.005
# The L2 penalty on the change of the weights is this, divided by the number of frames.
_PRIOR_PRECISION = 10.0
# A quarter of a batch is bleeding, and another quarter is normal frames with synthetic blood.
_BLEEDING_COUNT = _SYNTHETIC_COUNT = BATCH_SIZE // 4
# A change of 1 in the threshold must reduce the sum of the two error rates by this much.
_THRESHOLD_PENALTY = 0.03
_CANDIDATE_THRESHOLDS = np.arange(-240, 241) / 20


def adapt_network(
    network: CellNetwork, frames: SmallFrames, step_count: int, progress: Progress
) -> CellNetwork:
    """Return `network` fine-tuned on `frames`, with a penalty on the change of its weights.

    The target for synthetic blood, and for a bleeding frame's cells if it has no mask, is the
    output of `network` itself. The result therefore retains its response to blood that `frames`
    lack.
    """
    bleeding_indices, normal_indices = map(np.flatnonzero, (frames.bleeding, ~frames.bleeding))
    is_synthetic = np.arange(BATCH_SIZE) < _SYNTHETIC_COUNT

    def draw_batch(rng: np.random.Generator) -> Batch:
        normal = rng.choice(normal_indices, BATCH_SIZE - _BLEEDING_COUNT)
        batch = frames[np.r_[normal, rng.choice(bleeding_indices, _BLEEDING_COUNT)]]
        batch.pixels[is_synthetic] = [
            _add_synthetic_blood(pixels, rng) for pixels in batch.pixels[is_synthetic]
        ]
        features = compute_cell_features(batch.pixels, batch.inside)
        frame_probabilities = compute_logistic(network.score_features(features))
        cell_probabilities = compute_logistic(compute_logits(network.segmentation, features))
        masks = average_cells(batch.masks * np.uint8(255)).reshape(BATCH_SIZE, -1) / np.float32(255)
        return Batch(
            features,
            np.where(is_synthetic, frame_probabilities, batch.bleeding),
            np.where((batch.has_mask & ~is_synthetic)[:, None], masks, cell_probabilities),
        )

    penalty = _PRIOR_PRECISION / len(frames.pixels)
    options = FitOptions(step_count, _LEARNING_RATE, penalty, is_fine_tuning=True)
    return fit_network(network, draw_batch, options, progress)


def select_threshold(scores: Array, bundled_scores: Array, bleeding: Array) -> float:
    """Return the threshold on `scores` with the lowest sum of error rates, regularised towards 0.

    It flags no more normal frames than `bundled_scores` do at their threshold of 0.

    >>> scores = np.array([-3, 1, 1.5, 5])
    >>> select_threshold(scores, scores - 2, np.array([False, False, False, True]))
    1.5
    """
    normal_scores, bleeding_scores = np.sort(scores[~bleeding]), np.sort(scores[bleeding])
    thresholds = np.append(_CANDIDATE_THRESHOLDS, normal_scores[-1])
    false_positives = len(normal_scores) - np.searchsorted(normal_scores, thresholds, "right")
    false_negatives = np.searchsorted(bleeding_scores, thresholds, "right")
    costs = false_positives / len(normal_scores) + false_negatives / len(bleeding_scores)
    costs += _THRESHOLD_PENALTY * np.abs(thresholds)
    costs[false_positives > np.count_nonzero(bundled_scores[~bleeding] > 0)] = np.inf
    return float(thresholds[costs.argmin()])


def _add_synthetic_blood(pixels: Array, rng: np.random.Generator) -> Array:
    """Return `pixels` behind an irregular pool of blood, by the Beer-Lambert law."""
    radius = np.exp(rng.uniform(np.log(2), np.log(SIDE)))
    distances = np.hypot(*(np.indices((SIDE, SIDE)) - rng.uniform(12, SIDE - 12, (2, 1, 1))))
    depth = 1.3 + 0.3 * smooth_noise(rng, (SIDE, SIDE), 3) - distances / radius
    absorbance = rng.uniform(0.5, 1.5) * rng.uniform((0.05, 1, 0.6), (0.5, 1, 1.1))
    transmittance = np.exp(-np.clip(2 * depth, 0, 1)[..., None] * absorbance)
    return (pixels * transmittance).round().astype(np.uint8)
