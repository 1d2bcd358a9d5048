"""A band-first array view of a cube, for display with a band slider."""

import numpy as np

from napari_hemo.core.cube import Cube
from napari_hemo.core.lazy_array import LazyArray, convert_to_slice
from napari_hemo.core.spectrum import Array


def create_band_stack(cube: Cube) -> Array | LazyArray:
    """Return a view of the stored values or, for a calibrated cube, its lazy measurements."""
    if cube.correction is None and isinstance(cube.data, np.ndarray):
        return cube.data.transpose(2, 0, 1)

    def read_window(bands: range, lines: range, samples: range) -> Array:
        values = cube.read(convert_to_slice(lines), convert_to_slice(samples), np.array(bands))
        return values.transpose(2, 0, 1)

    return LazyArray((cube.n_bands, *cube.shape[:2]), np.dtype(np.float32), read_window, 3)
