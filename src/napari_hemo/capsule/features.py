"""Colour features of each cell of 2 x 2 pixels in a downsampled frame."""

from dataclasses import dataclass

import cv2
import numpy as np

from napari_hemo.capsule.field import SIDE
from napari_hemo.core.spectrum import Array

GRID_SIDE, FEATURE_COUNT = SIDE // 2, 8
# In 8-bit levels. The offset is added before the logarithm, to limit the noise of dark channels.
_MIN_RED, _MAX_BLUE, _LOG_OFFSET = 20, 215, 6
# A cell's weight as mucosa rises from `_BILE_WEIGHT` to 1 along this ramp of log(R/G).
_BILE_REDNESS, _REDNESS_RAMP, _BILE_WEIGHT = 0.15, 0.25, 0.03


def create_gaussian_matrix(sigma: float, side: int = GRID_SIDE) -> Array:
    """Return the matrix K for which K @ image @ K is an unnormalised Gaussian blur."""
    axis = np.arange(side)
    kernel = np.exp(-0.5 * ((axis[:, None] - axis) / sigma) ** 2)
    # Denormal numbers would slow every product.
    return np.where(kernel > 1e-6, kernel, 0).astype(np.float32)


_SMOOTHING_KERNEL, TEXTURE_KERNEL, _NEIGHBOURHOOD_KERNEL = map(
    create_gaussian_matrix, (0.45, 1.5, 2.5)
)


@dataclass(frozen=True, eq=False)
class CellFeatures:
    """`values` is (frame, cell, feature), and its first feature is the absolute redness.

    A cell that `is_inside` the field of view `is_usable` unless it is dark lumen or a highlight.
    """

    values: Array
    is_inside: Array
    is_usable: Array


def compute_cell_features(pixels: Array, inside: Array) -> CellFeatures:
    """Compute the features of 8-bit (frame, row, column, 3) `pixels` within the masks `inside`."""
    is_inside = average_cells(inside * np.uint8(255)) == 255
    colours = np.moveaxis(average_cells(pixels), 3, 0).astype(np.float32, order="C")
    is_usable = is_inside & (colours[0] > _MIN_RED) & (colours[2] < _MAX_BLUE)
    usable = is_usable.astype(np.float32)
    smoothed = blur_within_mask(colours, is_inside.astype(np.float32), _SMOOTHING_KERNEL)
    brightness, log_green, log_blue = np.log(smoothed + _LOG_OFFSET)
    redness, yellowness = brightness - log_green, log_green - log_blue
    # Bile and foam hardly count as surroundings, or the mucosa next to them would seem red.
    mucosa = usable * np.clip((redness - _BILE_REDNESS) / _REDNESS_RAMP, _BILE_WEIGHT, 1)
    # Brighter cells are better evidence of the colour of the mucosa.
    weights = smoothed[0] * mucosa
    weights /= weights.sum(axis=(1, 2), keepdims=True) + 1e-3

    def compute_frame_mean(values: Array) -> Array:
        return (values * weights).sum(axis=(1, 2), keepdims=True)

    centred_brightness, centred_redness, centred_yellowness = (
        values - compute_frame_mean(values) for values in (brightness, redness, yellowness)
    )
    # Interreflection makes shadows redder than lit mucosa. This regression removes that trend.
    slope = compute_frame_mean(centred_brightness * centred_redness) / (
        compute_frame_mean(centred_brightness**2) + 0.01
    )
    local_brightness, local_redness = blur_within_mask(
        np.array([brightness, redness]), mucosa, _NEIGHBOURHOOD_KERNEL
    )
    # Bubbles and debris have a fine texture, which a film of blood lacks.
    detail = np.abs(np.log(colours[1] + _LOG_OFFSET) - log_green)
    texture = np.log(blur_within_mask(detail, usable, TEXTURE_KERNEL) + 0.004)
    # The constants scale each feature to a range of about -1 to 1.
    features = (
        3 * (redness - 0.6),
        3 * (brightness - local_brightness),
        8 * (redness - local_redness),
        4 * centred_redness,
        2 * centred_yellowness,
        5 * (centred_redness - slope * centred_brightness),
        1.5 * (brightness - 4.7),
        texture + 4.2,
    )
    shape = len(pixels), GRID_SIDE**2
    values = np.stack(features, axis=1).reshape(len(pixels), FEATURE_COUNT, -1).swapaxes(1, 2)
    return CellFeatures(values, is_inside.reshape(shape), is_usable.reshape(shape))


def average_cells(images: Array) -> Array:
    """Return the mean of each cell of 8-bit `images`, which may have a channel axis."""
    rows = np.ascontiguousarray(images).reshape(-1, *images.shape[2:])
    cells = cv2.resize(rows, (GRID_SIDE, len(rows) // 2), interpolation=cv2.INTER_AREA)
    return cells.reshape(len(images), GRID_SIDE, GRID_SIDE, *images.shape[3:])


def blur_within_mask(images: Array, mask: Array, kernel: Array) -> Array:
    """Return the normalised convolution of `images`, in which each cell has the weight `mask`."""
    return kernel @ (images * mask) @ kernel / (kernel @ mask @ kernel + 1e-3)
