"""The layer of a scan, as a pyramid that decodes only the window in view."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from napari_hemo.core.lazy_array import LazyArray
from napari_hemo.core.scan import Scan
from napari_hemo.core.spectrum import Array
from napari_hemo.plugin.layers import LayerData, create_tagged_layer

_COARSEST_PX = 1024
_DECODER = ThreadPoolExecutor(1)


def create_scan_layer(scan: Scan) -> LayerData:
    is_colour = scan.pixels.shape[2] == 3
    channels = np.s_[...] if is_colour else np.s_[..., 0]
    levels: list[Any] = []
    for factor in list_pyramid_factors(scan.shape):
        if factor < scan.preview_factor:

            def read(rows: slice, columns: slice, factor: int = factor) -> Array:
                return scan.pixels.read_window(factor, rows, columns)[channels]

            shape = (*get_level_shape(scan.shape, factor), *[3] * is_colour)
            levels.append(create_level(shape, np.dtype(np.uint8), read))
        else:
            levels.append(
                scan.preview[channels]
                if factor == scan.preview_factor
                else _downsample_by_two(levels[-1])
            )
    if scan.preview_factor > 1:
        # Zooming in requires the whole file to be decoded, so start that in the background.
        _DECODER.submit(scan.pixels.read_window, 1, slice(0, 1), slice(0, 1))
    layer_kwargs = {
        "rgb": is_colour,
        "contrast_limits": (0, 255),
        **get_scale_keywords(scan.mm_per_px),
    }
    return create_tagged_layer(
        "image", levels if levels[1:] else levels[0], scan.name, "scan", scan, **layer_kwargs
    )


def get_scale_keywords(mm_per_px: float | None) -> dict[str, Any]:
    return {"scale": (mm_per_px or 1.0,) * 2, "units": ("mm" if mm_per_px else "pixel",) * 2}


def create_level(
    shape: tuple[int, ...], dtype: np.dtype[Any], read_window: Callable[[slice, slice], Array]
) -> LazyArray:
    """Return a pyramid level whose contiguous windows come from `read_window(rows, columns)`."""

    def read(*ranges: range) -> Array:
        rows, columns = (slice(min(r[0], r[-1]), max(r[0], r[-1]) + 1) for r in ranges)
        return read_window(rows, columns)[:: ranges[0].step, :: ranges[1].step]

    return LazyArray(shape, dtype, read, lazy_ndim=2)


def list_pyramid_factors(shape: tuple[int, int]) -> list[int]:
    factors = [1]
    while max(shape) > _COARSEST_PX * factors[-1] * 2 and min(shape) >= 4 * factors[-1]:
        factors.append(2 * factors[-1])
    return factors


def get_level_shape(shape: tuple[int, int], factor: int) -> tuple[int, int]:
    return shape[0] // factor, shape[1] // factor


def _downsample_by_two(image: Array) -> Array:
    rows, columns = (2 * (length // 2) for length in image.shape[:2])
    pairs = image[:rows:2, :columns].astype(np.uint16) + image[1:rows:2, :columns]
    return ((pairs[:, ::2] + pairs[:, 1::2]) // 4).astype(np.uint8)
