"""Smoothing and inpainting of images with missing pixels."""

import cv2
import numpy as np

from napari_hemo.core.spectrum import Array

_BINOMIAL = np.array([1, 2, 1], np.float32)


def blur(values: Array) -> Array:
    """Return the 3 x 3 binomial sum (16 times the mean) over two axes, with edge padding."""
    summed = cv2.sepFilter2D(values, -1, _BINOMIAL, _BINOMIAL, borderType=cv2.BORDER_REPLICATE)
    return summed.reshape(values.shape)


def smooth(image: Array) -> Array:
    """Return the 3 x 3 binomial mean of `image`. NaN pixels stay NaN and do not spread."""
    missing = np.isnan(image)
    if not missing.any():
        return blur(image) / np.float32(16)
    weights = blur((~missing).astype(image.dtype))
    weights[missing] = np.nan
    return blur(np.where(missing, 0, image)) / weights


def inpaint_image(image: Array, valid_mask: Array) -> Array:
    """Estimate each pixel from the nearest pixels in `valid_mask` by push-pull interpolation.

    Valid pixels are averaged into ever coarser grids, and gaps take the finest that reaches them.
    The image may have channels on a third axis.

    >>> is_valid = np.array([[True, False, True]])
    >>> inpaint_image(np.array([[2.0, 9.0, 2.0]]), is_valid).round(3).tolist()
    [[2.0, 2.0, 2.0]]
    """
    valid_mask = valid_mask.reshape(valid_mask.shape + (1,) * (image.ndim - 2))
    return _interpolate_pyramid(
        np.where(valid_mask, image, np.float32(0)), valid_mask.astype(np.float32)
    )


def _interpolate_pyramid(sums: Array, weights: Array) -> Array:
    if weights.size == 1:
        return sums / weights if weights.item() > 0 else np.full_like(sums, np.nan)
    lines, samples = sums.shape[:2]
    coarse = _interpolate_pyramid(_sum_2x2_blocks(sums), _sum_2x2_blocks(weights))
    estimate = blur(coarse.repeat(2, axis=0).repeat(2, axis=1))[:lines, :samples] / np.float32(16)
    # The coarser estimate has the weight of two valid pixels.
    return (sums + 2 * estimate) / (weights + 2)


def _sum_2x2_blocks(image: Array) -> Array:
    padded = np.pad(
        image, [(0, length % 2 * (axis < 2)) for axis, length in enumerate(image.shape)]
    )
    rows = padded[::2] + padded[1::2]
    return rows[:, ::2] + rows[:, 1::2]
