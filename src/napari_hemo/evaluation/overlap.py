"""The Dice coefficient."""

from typing import Any

import numpy as np

from napari_hemo.core.spectrum import Array


def compute_dice(overlap: Any, total: Any) -> Any:
    """Return 2 * `overlap` / `total`, where `total` is the sum of the sizes of two masks.

    It is NaN where both masks are empty, since there is nothing to agree on.

    >>> compute_dice(np.array([3, 0]), np.array([8, 0])).tolist()
    [0.75, nan]
    """
    with np.errstate(invalid="ignore"):
        return np.divide(2 * overlap, total)


def compute_mask_dice(first: Array, second: Array) -> float:
    """Return the Dice coefficient of two boolean masks."""
    total = np.count_nonzero(first) + np.count_nonzero(second)
    return float(compute_dice(np.count_nonzero(first & second), total))
