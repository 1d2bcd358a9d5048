"""A model's bands, and their resampling from a cube with different bands."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from napari_hemo.core.bands import MAX_BANDS, BandChoice, select_bands, select_usable_bands
from napari_hemo.core.cube import Cube
from napari_hemo.core.errors import HemoError
from napari_hemo.core.spectrum import Array, format_range
from napari_hemo.core.stream import Points, read_pixels
from napari_hemo.results.schema import (
    saved_as,
)

_WAVELENGTH_TOLERANCE_NM = 0.05
# Skin spectra have no finer structure, so interpolation across a gap this wide is accurate.
_MAX_GAP_NM = 12


@dataclass(frozen=True, eq=False)
class SpectrumReader:
    """A reader of a model's spectra: the `bands` of `cube`, times `matrix` if it is not None."""

    cube: Cube
    bands: Array
    matrix: Array | None = None

    def read(self, block: slice | Points) -> Array:
        pixels = read_pixels(self.cube, block, self.bands)
        return pixels if self.matrix is None else pixels @ self.matrix

    def compose(self, matrix: Array) -> "SpectrumReader":
        product = matrix if self.matrix is None else self.matrix @ matrix
        return SpectrumReader(self.cube, self.bands, product.astype(np.float32))


@saved_as("vein_bands", count="count", numbers="numbers", wavelengths_nm="wavelengths_nm")
@dataclass(frozen=True, eq=False)
class Bands:
    """The band indices `numbers` of a camera with `count` bands, and their wavelengths if known."""

    count: int
    numbers: Array
    wavelengths_nm: Array | None

    @classmethod
    def from_cubes(cls, cubes: Sequence[Cube], choice: BandChoice) -> "Bands":
        """Select the first cube's bands, excluding those that are bad in a same-camera cube."""
        first = cubes[0]
        nm = first.wavelengths_nm
        if len(select_bands(first, choice)) > MAX_BANDS:
            raise HemoError(f"{first.label} has over {MAX_BANDS} bands in use; choose fewer.")
        usable = select_usable_bands(first, choice)
        same_camera_cubes = (
            cube for cube in cubes if cube.n_bands == first.n_bands and choice is None
        )
        numbers = reduce(np.intersect1d, map(select_bands, same_camera_cubes), usable)
        if not numbers.size:
            raise HemoError(f"No band of {first.label} is good in all the cubes; choose bands.")
        return cls(first.n_bands, numbers, None if nm is None else nm[numbers])

    def create_reading(self, cube: Cube) -> SpectrumReader:
        model_nm, cube_nm = self.wavelengths_nm, cube.wavelengths_nm
        if model_nm is None or cube_nm is None:
            if {cube.n_bands, self.count} == {1, 3}:
                kinds = ("grey", "colour") if self.count == 3 else ("colour", "grey")
                raise HemoError(
                    "{} is {}, and the model's images were {}; train on images like it.".format(
                        cube.label, *kinds
                    )
                )
            if cube.n_bands != self.count:
                raise HemoError(
                    f"{cube.label} has {cube.n_bands} bands "
                    f"({format_range(cube_nm)}) and the model "
                    f"{self.count} ({format_range(model_nm)}), so they cannot be matched; train on "
                    "images from this camera."
                )
            return SpectrumReader(cube, self.numbers)
        valid_bands = select_bands(cube)
        is_same = cube.n_bands == self.count and np.isin(self.numbers, valid_bands).all()
        if is_same and np.abs(cube_nm[self.numbers] - model_nm).max() <= _WAVELENGTH_TOLERANCE_NM:
            return SpectrumReader(cube, self.numbers)
        valid_bands = valid_bands[np.argsort(cube_nm[valid_bands])]
        self._check_resampling(cube, model_nm, cube_nm[valid_bands])
        matrix = np.array(
            [np.interp(model_nm, cube_nm[valid_bands], row) for row in np.eye(len(valid_bands))]
        )
        used = matrix.any(axis=1)
        order = np.argsort(valid_bands[used])
        return SpectrumReader(
            cube, valid_bands[used][order], matrix[used][order].astype(np.float32)
        )

    @staticmethod
    def _check_resampling(cube: Cube, model_nm: Array, cube_nm: Array) -> None:
        step = np.ptp(model_nm) / max(1, len(model_nm) - 1)
        max_gap_nm = max(_MAX_GAP_NM, 2.5 * step)
        if (
            len(cube_nm) < 2
            or max(cube_nm[0] - model_nm.min(), model_nm.max() - cube_nm[-1]) > max_gap_nm / 2
        ):
            raise HemoError(
                f"The model needs {format_range(model_nm)}, and {cube.label} has "
                f"{format_range(cube.wavelengths_nm)}; train again with only "
                f"the bands that both have."
            )
        gap = 2 * np.abs(model_nm[:, None] - cube_nm).min(axis=1).max()
        if gap > max_gap_nm:
            raise HemoError(
                f"{cube.label} has gaps of {gap:.0f} nm between good bands, too wide to "
                f"interpolate to the model's {step:.1f} nm; train on cubes from this camera."
            )
