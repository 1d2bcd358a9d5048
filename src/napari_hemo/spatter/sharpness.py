"""Blur measurement on the smallest stains, to detect resampled images."""

from typing import TYPE_CHECKING

import numpy as np

from napari_hemo.core.scan import Scan

if TYPE_CHECKING:
    import pandas as pd

_MIN_SPECK_COUNT, _MAX_SPECK_COUNT = 20, 2000


def measure_speck_blur(scan: Scan, stains: "pd.DataFrame") -> float | None:
    """Return the median 4-neighbour to centre contrast ratio of specks; None if too few."""
    positions = stains.loc[stains["b"] < 1.5, ["y", "x"]].to_numpy(float).round().astype(int)
    positions = positions[((positions >= 2) & (positions < np.subtract(scan.shape, 2))).all(axis=1)]
    if len(positions) < _MIN_SPECK_COUNT or scan.preview_factor > 1:
        return None
    y, x = positions[:: 1 + len(positions) // _MAX_SPECK_COUNT].T[..., None]
    row_offsets, column_offsets = np.indices((5, 5)).reshape(2, -1) - 2
    patches = scan.preview[y + row_offsets, x + column_offsets, scan.preview.shape[2] // 2].astype(
        float
    )
    contrasts = np.abs(patches - np.median(patches, axis=1, keepdims=True))
    neighbour_contrasts = contrasts[:, np.abs(row_offsets) + np.abs(column_offsets) == 1].mean(
        axis=1
    )
    return float(np.median(neighbour_contrasts / np.maximum(contrasts[:, 12], 1)))
