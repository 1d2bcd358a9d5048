"""Masks and label images. A file marks the same pixels in every job."""

from dataclasses import replace
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from napari_hemo.core.errors import HemoError
from napari_hemo.core.paths import FilePath
from napari_hemo.core.spectrum import Array
from napari_hemo.io import formats
from napari_hemo.io.envi.reader import open_raster
from napari_hemo.io.images.decoder import (
    MAX_IN_MEMORY_PIXELS,
    ImageFile,
    check_pixel_count,
    open_image,
    wrap_decoding_error,
)
from napari_hemo.io.images.normalisation import orient_samples

MAX_MASK_BYTES = 8 * MAX_IN_MEMORY_PIXELS
# Class numbers are few or small. Shading has many levels, several of them bright.
_MAX_CLASS_LEVELS, _MIN_BRIGHT_LEVEL, _MIN_BRIGHT_LEVEL_COUNT = 8, 60, 3
# Lossy compression raises black to about this level.
_LOSSY_BLACK_LEVEL = 30
# Strokes of several colours that cover more of an image than this may include its background.
_MAX_STROKE_FRACTION = 0.95


def read_labels(path: FilePath) -> Array:
    """Read a 2-D integer image. A two-tone, shaded or lossy image gives the labels 0 and 1."""
    path = Path(path)
    image, is_lossy = _read_image(path)
    if image.ndim == 3 and not is_lossy:
        colour, alpha = _split_alpha(image)
        is_grey = (colour == colour[..., :1]).all()
        if alpha is not None:
            _check_transparent_background(colour, alpha, str(path))
        if is_grey and (alpha is None or _has_grey_labels(colour[..., 0], alpha)):
            image = colour[..., 0]
        elif _has_class_colours(colour, alpha):
            raise HemoError(
                f"{path} is not a label image; save one integer for each pixel, not colours."
            )
    if image.ndim == 3 or is_lossy or _is_shaded(image):
        return as_mask(image, str(path), is_lossy=is_lossy).view(np.uint8)
    if image.dtype.kind == "f" and (image != image // 1).any():
        raise HemoError(f"{path} is not a label image; save one integer for each pixel.")
    return (
        image
        if image.dtype.kind in "ui"
        else image.astype(np.uint8 if image.dtype == bool else np.int32)
    )


def read_mask(path: FilePath) -> Array:
    """Read a boolean image: 0/1, 0/255, or any colour on black or on transparency."""
    image, is_lossy = _read_image(Path(path))
    return as_mask(image, str(path), is_lossy=is_lossy)


def as_mask(image: Any, name: str, *, is_lossy: bool = False) -> Array:
    """Return where `image` is marked. A shaded or lossy image is thresholded at half its peak."""
    image = np.asarray(image)
    if image.ndim == 3 and image.shape[2] <= 4:
        colour, alpha = _split_alpha(image, is_lossy=is_lossy)
        if alpha is not None:
            _check_transparent_background(colour, alpha, name)
        # Strokes on a transparent background may have any colour, including black.
        image = colour.max(axis=2) if alpha is None else alpha
    if image.ndim != 2 or not image.size or image.dtype.kind not in "buif":
        raise HemoError(f"{name} is {image.dtype} shaped {image.shape}, and not a 2-D mask.")
    if image.dtype == bool:
        return image
    lowest, peak = image.min(), image.max()
    if not 0 <= lowest <= peak < np.inf:
        raise HemoError(f"{name} holds negative or missing values; a mask is 0 or more throughout.")
    mask = image > (peak / 2 if is_lossy or _is_shaded(image) else 0)
    if lowest != peak and mask.all():
        raise HemoError(f"{name} has no black background; draw the mask on black or transparency.")
    return mask


def _split_alpha(image: Array, *, is_lossy: bool = False) -> tuple[Array, Array | None]:
    """Return the colours, with transparent pixels black, and alpha if alpha defines the mask.

    Alpha defines it unless the opaque pixels are themselves marks on a black background.
    """
    if image.shape[2] not in (2, 4):
        return image, None
    colour, alpha = image[..., :-1], image[..., -1]
    if alpha.min() != 0:
        return colour, None
    if not alpha.any():
        # Either the layer is empty, or its writer left the alpha channel unset.
        return np.zeros_like(colour) if (colour == colour[:1, :1]).all() else colour, None
    colour = colour * (alpha > 0)[..., None]
    intensities = colour[alpha > alpha.max() / 2].max(axis=1)
    black_level = _LOSSY_BLACK_LEVEL if is_lossy else 0
    has_black_background = intensities.min() <= black_level and intensities.max() > 2 * black_level
    return colour, None if has_black_background else alpha


def _check_transparent_background(colour: Array, alpha: Array, name: str) -> None:
    """Refuse an image whose opaque pixels may be a background instead of strokes."""
    is_opaque = alpha > alpha.max() / 2
    opaque_colours = colour[is_opaque]
    is_uniform = (opaque_colours == opaque_colours[:1]).all()
    is_black = not opaque_colours.any()
    if is_opaque.mean() > (0.5 if is_black else 1 if is_uniform else _MAX_STROKE_FRACTION):
        raise HemoError(
            f"{name} is mostly opaque and partly transparent, so its background is ambiguous; "
            "save it as white on black, without transparency."
        )


def _has_grey_labels(grey: Array, alpha: Array) -> bool:
    """Return whether the grey levels of the pixels that `alpha` marks are class numbers."""
    return np.array_equal(grey > 0, alpha > 0) and not (_is_shaded(alpha) or _is_shaded(grey))


def _has_class_colours(colour: Array, alpha: Array | None) -> bool:
    """Return whether an image is marked in several solid colours, which have no label numbers."""
    intensity = colour.max(axis=2) if alpha is None else alpha
    marked = colour[intensity > 0]
    return bool((marked != marked[:1]).any()) and not _is_shaded(intensity)


def _is_shaded(image: Array) -> bool:
    """Return whether the values are intensities, as from a soft brush, and not class numbers."""
    peak = image.max()
    is_two_tone = np.count_nonzero(image == peak) == np.count_nonzero(image)
    if is_two_tone or (image.dtype.kind != "f" and peak <= _MIN_BRIGHT_LEVEL):
        return False
    marked = image[:-1, :-1] > 0
    values = image[:-1, :-1][marked]
    levels, counts = np.unique_counts(values)
    if len(levels) < _MAX_CLASS_LEVELS:
        return False
    if (levels != levels // 1).any():
        return True
    if np.count_nonzero(levels > _MIN_BRIGHT_LEVEL) < _MIN_BRIGHT_LEVEL_COUNT:
        return False
    # Most pixels of a class equal their neighbours, and most pixels of a shading level do not.
    is_flat = (values == image[1:, :-1][marked]) & (values == image[:-1, 1:][marked])
    flat_levels, flat_counts = np.unique_counts(values[is_flat])
    flat_fractions = flat_counts / counts[np.searchsorted(levels, flat_levels)]
    return bool(np.count_nonzero(flat_fractions > 0.25) < len(levels) / 2)


def _read_image(path: Path) -> tuple[Array, bool]:
    """Return (rows, columns) or (rows, columns, channels) values, and whether they are lossy."""
    file_format = formats.get_format_by_suffix(path)
    if file_format is None or not file_format.can_read("image"):
        file_format = formats.require_format(path, "mask", default=formats.ENVI_DATA)
    if file_format in (formats.ENVI_HEADER, formats.ENVI_DATA):
        data = open_raster(path).cube.data
        if data.shape[2] != 1:
            raise HemoError(f"{path} has {data.shape[2]} bands, and a mask has one.")
        _check_size(path, data.shape, data.dtype.itemsize)
        return np.array(data[..., 0], data.dtype.newbyteorder("=")), False
    if "image" not in file_format.contents:
        return _read_array(path), False
    file = open_image(path, "mask", preload=True)
    # Unequal physical resolutions never resample a scan or a cube, and so not their masks.
    header = file.header if file.header.dpi is None else replace(file.header, pixel_aspect=1.0)
    check_pixel_count(path, header, MAX_IN_MEMORY_PIXELS)
    _check_size(path, (*header.shape, header.channel_count), -(-header.bit_depth // 8))
    if file.page_count > 1:
        raise HemoError(f"{path} has {file.page_count:,} pages, and a mask has one.")
    with wrap_decoding_error(path):
        image = orient_samples(_decode_mask(file), header)
    return image[..., 0] if image.shape[2] == 1 else image, header.is_lossy


def _decode_mask(file: ImageFile) -> Array:
    """Return the values as they are displayed, unless the stored ones are the labels."""
    header, samples = file.header, file.read_samples()
    if header.channel_count > header.colour_count:
        alpha_channels = [] if header.alpha_channel is None else [header.alpha_channel]
        samples = samples[..., [*range(header.colour_count), *alpha_channels]]
    if header.is_palette:
        indices = file.read_palette_indices()
        is_imagej = header.imagej_unit is not None
        return indices if is_imagej or _are_class_numbers(indices[..., 0], samples) else samples
    if header.is_white_zero and header.bit_depth >= 8 and samples.dtype.kind == "u":
        # ImageJ's inverting lookup table changes only the display. So does WhiteIsZero on class
        # numbers, which are all displayed as nearly white.
        stored = ~samples
        if header.imagej_unit is not None or stored.max() <= np.iinfo(stored.dtype).max // 2:
            return stored
    return samples > 0 if header.bit_depth == 1 and samples.shape[2] == 1 else samples


def _are_class_numbers(indices: Array, samples: Array) -> bool:
    """Return whether palette indices are labels, with index 0 as the background."""
    colour, alpha = _split_alpha(samples)
    intensity = colour.max(axis=2) if alpha is None else alpha
    if _is_shaded(intensity):
        return False
    is_transparent = samples[..., -1] == 0
    if samples.shape[2] in (2, 4) and is_transparent.any() and indices[is_transparent].all():
        return False
    # A grey or black-backed palette shows its background as the darkest colour.
    has_dark_background = intensity.min() == 0 or (colour == colour[..., :1]).all()
    return not has_dark_background or bool((intensity[indices == 0] == intensity.min()).any())


def _read_array(path: Path) -> Array:
    from napari_hemo.io.arrays import open_arrays

    with open_arrays(path) as arrays:
        images = {name: array for name, array in arrays.items() if array.is_mask_shaped}
        if "gt" not in images and len(images) != 1:
            raise HemoError(
                f'{path} holds {len(images)} 2-D arrays; a mask file holds one, or one called "gt".'
            )
        array = images.get("gt") or next(iter(images.values()))
        _check_size(path, array.shape, array.dtype.itemsize)
        return np.array(array.load())


def _check_size(path: Path, shape: tuple[int, ...], sample_bytes: int) -> None:
    if prod(shape[:2]) > MAX_IN_MEMORY_PIXELS or prod(shape) * sample_bytes > MAX_MASK_BYTES:
        raise HemoError(
            f"{path} is shaped {shape}, over a mask's limit of {MAX_IN_MEMORY_PIXELS // 10**6} "
            f"megapixels and {MAX_MASK_BYTES / 1e9:g} GB; crop it."
        )
