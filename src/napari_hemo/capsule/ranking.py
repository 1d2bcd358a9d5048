"""Re-ranking of unreviewed events by their similarity to accepted and rejected events."""

import cv2
import numpy as np

from napari_hemo.capsule.review import ACCEPTED, REJECTED
from napari_hemo.core.spectrum import Array

_SIMILARITY_WEIGHTS = {ACCEPTED: 1.0, REJECTED: -2.0}
# In the units of a descriptor. It keeps quantisation noise from separating identical events.
_MIN_FEATURE_SCALE = 2.0


def compute_priorities(excess_scores: Array, features: Array, verdict_codes: Array) -> Array:
    """Return a priority for each event, which without verdicts increases with `excess_scores`.

    `excess_scores` are the events' scores minus the threshold, and `features` has a row for each
    event. The priority is the logarithm of the relative score, plus a weighted similarity to the
    nearest accepted and the nearest rejected event.
    """
    excess_scores = np.fmax(excess_scores.astype(float), 0)
    if not (is_flagged := excess_scores > 0).any():
        return excess_scores
    priorities = np.log1p(excess_scores / np.median(excess_scores[is_flagged]))
    scales = np.maximum(features.std(axis=0), _MIN_FEATURE_SCALE) * np.sqrt(features.shape[1])
    points = (features / scales).astype(np.float32)
    for code, weight in _SIMILARITY_WEIGHTS.items():
        if len(references := points[verdict_codes == code]):
            distances, _ = cv2.batchDistance(points, references, cv2.CV_32F, K=1)
            priorities += weight * np.exp(-distances[:, 0])
    return priorities
