"""Vectorised fitting and rasterisation of ellipses."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from napari_hemo.core.spectrum import Array
from napari_hemo.imaging.run_length import (
    MARGIN,
    Runs,
    concatenate_ranges,
    encode_pixel_keys,
    find_group_starts,
)


@dataclass(frozen=True, eq=False)
class Ellipses:
    """Centres as x + iy, semi-axes with a >= b, and major axes as unit complex numbers."""

    centres: Array
    a: Array
    b: Array
    axes: Array

    @classmethod
    def from_moments(cls, centres: Array, xx: Array, yy: Array, xy: Array) -> "Ellipses":
        """Return the filled ellipses with central second moments `xx`, `yy` and `xy`."""
        anisotropy = (xx - yy) / 2 + 1j * xy
        a, b = (2 * np.sqrt((xx + yy) / 2 + sign * np.abs(anisotropy)) for sign in (1, -1))
        return cls(centres, a, b, np.exp(0.5j * np.angle(anisotropy)))

    @classmethod
    def concatenate(cls, *parts: "Ellipses") -> "Ellipses":
        fields = zip(*(vars(part).values() for part in parts), strict=True)
        return cls(*(np.concatenate(arrays) for arrays in fields))

    def __len__(self) -> int:
        return len(self.a)

    def __getitem__(self, index: Array) -> "Ellipses":
        return Ellipses(self.centres[index], self.a[index], self.b[index], self.axes[index])

    def where(self, keep: Array, other: "Ellipses") -> "Ellipses":
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return Ellipses(*(np.where(keep, if_true, if_false) for if_true, if_false in pairs))

    def transform(self, origins: Array | complex, scales: Array | float) -> "Ellipses":
        return Ellipses(
            origins + scales * self.centres, scales * self.a, scales * self.b, self.axes
        )

    def transform_to_local(self, points: Array) -> Array:
        """Transform one point per ellipse to its frame, with the major axis as the real axis."""
        return (points - self.centres) * self.axes.conj()

    def compute_distances(self, points: Array) -> Array:
        """Return the signed Sampson distance of one point per ellipse, positive outside."""
        local = self.transform_to_local(points)
        along, across = local.real / self.a, local.imag / self.b
        radius = np.sqrt(along**2 + across**2) + 1e-9
        gradient_norm = np.sqrt((along / self.a) ** 2 + (across / self.b) ** 2) + 1e-12
        return (radius - 1) * radius / gradient_norm

    def sample_boundaries(self, count: int, inset: Array | float = 0) -> Array:
        """Return (ellipses, count) boundary points, moved inwards by `inset` pixels."""
        angles = np.linspace(0, 2 * np.pi, count, endpoint=False)
        a, b = (np.maximum(semi_axis - inset, 0)[:, None] for semi_axis in (self.a, self.b))
        return self.centres[:, None] + self.axes[:, None] * (
            a * np.cos(angles) + 1j * b * np.sin(angles)
        )

    def rasterise(self) -> tuple[Runs, Array]:
        """Rasterise the ellipses, and return the runs and each run's ellipse index.

        The runs ascend within an ellipse, and those of different ellipses may overlap.
        """
        cos, sin = self.axes.real, self.axes.imag
        half_height = np.hypot(self.a * sin, self.b * cos)
        first = np.ceil(self.centres.imag - half_height).astype(int).clip(1 - MARGIN)
        counts = (np.floor(self.centres.imag + half_height).astype(int) - first + 1).clip(0)
        ellipse_ids, rows = (
            np.repeat(np.arange(len(self)), counts),
            concatenate_ranges(first, counts),
        )
        relative_y = (rows - self.centres.imag[ellipse_ids]) / half_height[ellipse_ids]
        middle = (
            self.centres.real[ellipse_ids]
            + relative_y * ((self.a**2 - self.b**2) * sin * cos / half_height)[ellipse_ids]
        )
        half_width = (self.a * self.b / half_height)[ellipse_ids] * np.sqrt(
            np.maximum(1 - relative_y**2, 0)
        )
        left = np.ceil(middle - half_width).astype(int).clip(1 - MARGIN)
        right = np.floor(middle + half_width).astype(int) + 1
        return Runs(encode_pixel_keys(rows, left), encode_pixel_keys(rows, right))[
            right > left
        ], ellipse_ids[right > left]


def compute_scatter_matrices(
    points: Array, groups: Array, count: int, weights: Array | None = None
) -> Array:
    """Return each group's 6 x 6 scatter matrix of (xx - yy, 2xy, x, y, 1, xx + yy).

    The matrices are sufficient statistics for a fit, and are additive. `groups` must be sorted.
    """
    x, y = points.real, points.imag
    terms = [x * x - y * y, 2 * x * y, x, y, np.ones_like(x), x * x + y * y]
    weighted = terms if weights is None else [weights * term for term in terms]
    starts = find_group_starts(groups)
    sums = np.zeros((count, 6, 6))
    for row in range(6 if len(starts) else 0):
        for column in range(row + 1):
            total = np.add.reduceat(weighted[row] * terms[column], starts)
            sums[groups[starts], row, column] = sums[groups[starts], column, row] = total
    return sums


def fit_ellipses(sums: Array, roundness: Array | float = 0) -> tuple[Ellipses, Array]:
    """Fit least-squares conics to scatter matrices, and return them with their RMS residuals.

    The conic xx + yy + p . (xx - yy, 2xy, x, y, 1) = 0 is rotation invariant. `roundness` is a
    ridge penalty towards a circle. A conic that is not an ellipse gives NaN.
    """
    ridge = 1e-10 * np.eye(5) + np.multiply.outer(roundness, np.diag([1.0, 1, 0, 0, 0]))
    coefficients = np.linalg.solve(sums[:, :5, :5] + ridge, -sums[:, :5, 5:])[..., 0]
    p, q, d, e, f = coefficients.T
    with np.errstate(all="ignore"):
        determinant = 1 - p**2 - q**2
        x, y = (q * e - (1 - p) * d) / (2 * determinant), (q * d - (1 + p) * e) / (2 * determinant)
        size = np.where(determinant > 0, -(f + (d * x + e * y) / 2) / (4 * determinant), np.nan)
        ellipses = Ellipses.from_moments(x + 1j * y, size * (1 - p), size * (1 + p), -size * q)
        conic = np.column_stack([coefficients, np.ones(len(coefficients))])
        gradients = np.array([(2 + 2 * p, 2 * q, d), (2 * q, 2 - 2 * p, e)])
        squared_gradient = np.einsum("kin,nij,kjn->n", gradients, sums[:, 2:5, 2:5], gradients)
        rms_residual = np.sqrt(
            np.abs(np.einsum("ni,nij,nj->n", conic, sums, conic)) / squared_gradient
        )
    return ellipses, np.where(np.isfinite(ellipses.a), rms_residual, np.inf)


def read_table_ellipses(table: Any) -> Ellipses:
    """Create ellipses from the columns x, y, a, b and phi (in degrees) of `table`."""
    x, y, a, b, phi = (table[name].to_numpy(float) for name in ("x", "y", "a", "b", "phi"))
    return Ellipses(x + 1j * y, a, b, np.exp(1j * np.radians(phi)))
