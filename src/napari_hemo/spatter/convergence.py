"""A pattern's area of convergence, which needs no scale."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from napari_hemo.imaging.ellipses import read_table_ellipses
from napari_hemo.results.schema import saved_as
from napari_hemo.spatter.stain_table import is_clean

if TYPE_CHECKING:
    import pandas as pd

_MIN_ASPECT_RATIO, _MIN_STAIN_COUNT, _ITERATION_COUNT = 1.15, 5, 20
# Beyond these the axes are nearly parallel, or scatter too widely for their distance.
_MAX_CONDITION_NUMBER, _MAX_RELATIVE_RADIUS = 100, 0.35


@saved_as("convergence", x="x", y="y", radius="radius")
@dataclass(frozen=True)
class Convergence:
    """Where the stains' long axes meet, in pixels. Half of them pass within `radius` of it."""

    x: float
    y: float
    radius: float


def find_convergence(stains: "pd.DataFrame") -> Convergence | None:
    """Intersect the major axes by reweighted least squares; None if too few or too parallel."""
    ellipses = read_table_ellipses(stains[is_clean(stains)])
    ellipses = ellipses[ellipses.a > _MIN_ASPECT_RATIO * ellipses.b]
    if len(ellipses) < _MIN_STAIN_COUNT:
        return None
    normals = np.column_stack([-ellipses.axes.imag, ellipses.axes.real])
    offsets = (ellipses.centres * ellipses.axes.conj()).imag
    weights = base_weights = np.log(ellipses.a / ellipses.b) ** 2
    for _ in range(_ITERATION_COUNT):
        normal_matrix = (normals.T * weights) @ normals
        if np.linalg.cond(normal_matrix) > _MAX_CONDITION_NUMBER:
            return None
        point = np.linalg.solve(normal_matrix, normals.T @ (weights * offsets))
        residuals = np.abs(normals @ point - offsets)
        weights = base_weights / (1 + (residuals / (2 * np.median(residuals) + 1e-9)) ** 2)
    radius = float(np.median(residuals))
    is_tight = radius < _MAX_RELATIVE_RADIUS * np.median(np.abs(ellipses.centres - complex(*point)))
    return Convergence(float(point[0]), float(point[1]), radius) if is_tight else None
