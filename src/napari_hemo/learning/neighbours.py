"""Nearest-neighbour distances between feature rows."""

import numpy as np

from napari_hemo.core.spectrum import Array

_BLOCK_ROWS = 512


def compute_nearest_distances(
    rows: Array,
    reference_rows: Array,
    groups: Array | None = None,
    reference_groups: Array | None = None,
) -> Array:
    """Return the Euclidean distance from each of `rows` to the nearest of `reference_rows`.

    If `groups` and `reference_groups` are given, references in a row's own group are excluded.
    """
    reference_rows, distances = reference_rows.astype(float), np.empty(len(rows))
    for start in range(0, len(rows), _BLOCK_ROWS):
        block = rows[start : start + _BLOCK_ROWS].astype(float)
        squared_distances = (
            (block**2).sum(axis=1)[:, None]
            - 2 * block @ reference_rows.T
            + (reference_rows**2).sum(axis=1)
        )
        if groups is not None:
            squared_distances[groups[start : start + _BLOCK_ROWS, None] == reference_groups] = (
                np.inf
            )
        distances[start : start + _BLOCK_ROWS] = np.sqrt(
            np.maximum(squared_distances.min(axis=1), 0)
        )
    return distances
