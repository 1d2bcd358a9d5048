"""Detection of frames that decode without error but hold transmission noise or corrupt blocks."""

from collections.abc import Sequence

import cv2
import numpy as np

from napari_hemo.capsule.detectors import Frame
from napari_hemo.capsule.field import SIDE
from napari_hemo.core.spectrum import Array

# Neighbouring samples lie one pixel apart for each this many pixels of the field's height.
_PIXELS_PER_OFFSET = 224
# In 8-bit levels.
_MIN_STEP, _MIN_GAMUT_EXCESS, _FILL_LEVEL, _FILL_TOLERANCE = 30, 60, 128, 2
_CLIP_MARGIN = 15
# The largest fractions of a readable field of view with streaks, colour noise and corrupt blocks.
_MAX_FRACTIONS = np.array([0.07, 0.1, 0.04])


def find_corrupt_frames(frames: Sequence[Frame]) -> Array:
    """Return whether each frame has too much noise or too many corrupt blocks to be scored."""
    return np.any(measure_corruption(frames) > _MAX_FRACTIONS, axis=1)


def measure_corruption(frames: Sequence[Frame]) -> Array:
    """Return the fractions of each field of view with streaks, colour noise and corrupt blocks.

    Frames are transmitted row by row, so errors give more steps between rows than between columns,
    whereas bubbles give as many of each. A corrupt block is a vivid green, blue or magenta that
    is clipped or broken into patches, or the grey with which a decoder fills in missing data.
    """
    samples = np.array([_sample_neighbours(frame.pixels) for frame in frames])
    inside = np.array([frame.field.small_mask[:, ::2] for frame in frames])
    red, green, blue = np.moveaxis(samples, (4, 1), (0, 1)).astype(np.int16, order="C")
    row_step, column_step = np.abs(green[1:] - green[0])
    streaks = ((row_step > _MIN_STEP) & (row_step > 3 * column_step)).view(np.int8) - (
        (column_step > _MIN_STEP) & (column_step > 3 * row_step)
    )
    is_noise = np.abs(red[0] - green[0] - red[1] + green[1]) > _MIN_STEP
    red, green, blue = red[0], green[0], blue[0]
    gamut_excess = np.maximum(np.maximum(green, blue) - red, np.minimum(red, blue) - green)
    fill_distance = sum(np.abs(channel - _FILL_LEVEL) for channel in (red, green, blue))
    colours = np.array([red, green, blue])
    is_clipped = (colours.min(axis=0) <= _CLIP_MARGIN) | (colours.max(axis=0) >= 255 - _CLIP_MARGIN)
    steps = [np.abs(colours - np.roll(colours, 1, axis)).max(axis=0) for axis in (2, 3)]
    is_edge = np.maximum(*steps) > _MIN_STEP
    is_block = (gamut_excess > _MIN_GAMUT_EXCESS) & (is_clipped | is_edge)
    is_block |= fill_distance + row_step <= _FILL_TOLERANCE
    counts = (np.array([streaks, is_noise, is_block]) * inside).sum(axis=(2, 3), dtype=np.int16)
    return (counts / np.maximum(inside.sum(axis=(1, 2)), 1)).T


def _sample_neighbours(pixels: Array) -> list[Array]:
    """Return a grid of `pixels`, the grid just below it and the grid just to its right."""
    height, width = pixels.shape[:2]
    offset = min(max(1, round(height / _PIXELS_PER_OFFSET)), height - 1, width - 1)
    return [
        cv2.resize(
            pixels[top : height - offset + top, left : width - offset + left],
            (SIDE // 2, SIDE),
            interpolation=cv2.INTER_NEAREST,
        )
        for top, left in ((0, 0), (offset, 0), (0, offset))
    ]
