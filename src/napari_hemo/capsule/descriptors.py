"""Compact descriptors of each frame, for scene changes, near-duplicates and similarity.

They are computed with integers from the pixels alone, so they are the same for every detector.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import cv2
import numpy as np

from napari_hemo.capsule.detectors import Frame
from napari_hemo.core.spectrum import Array

# An event extends at most this many frames to each side of its peak.
MAX_EVENT_RADIUS = 25

_LAYOUT_SIDE, _COLOUR_SIDE = 8, 28
_QUANTILES = np.array([0.02, 0.1, 0.3, 0.5, 0.7, 0.9, 0.98])
_MEDIAN_INDEX = 3
_REDDEST_PIXEL_COUNT = 24
_LAYOUT_LENGTH = 3 * _LAYOUT_SIDE**2
DESCRIPTOR_LENGTH = _LAYOUT_LENGTH + 3 * len(_QUANTILES) + 3

_MIN_LIT_RED = 24
# The offset keeps noise in dark channels small, and the gain fills the range of a byte.
_LOG_TABLE = np.round(45 * np.log(np.arange(256) + 6)).astype(np.uint8)
# Mean absolute differences of 8-bit layouts: between consecutive frames, and from an event's peak.
_SCENE_CUT_DISTANCE, _SCENE_DRIFT_DISTANCE = 12, 20
# The largest difference in any cell, so that a small lesion that enters the view counts.
_DUPLICATE_DISTANCE = 8


@dataclass(frozen=True, eq=False)
class FrameDescriptors:
    """One row of bytes for each frame, which is zero if the frame was not examined.

    A row holds the layout, which is the mean RGB colour in each cell of a grid over all views.
    Then come statistics of log(R/G), log(G/B) and log R in the highest-scoring view.
    """

    values: Array
    scene_span_cache: dict[int, tuple[int, int]] = field(default_factory=dict)

    @cached_property
    def mean_colours(self) -> Array:
        """The mean 8-bit RGB colour of each frame, without its border."""
        cells = self.values[:, :_LAYOUT_LENGTH].reshape(-1, _LAYOUT_SIDE, _LAYOUT_SIDE, 3)
        return cells[:, 2:-2, 1:-1].mean(axis=(1, 2), dtype=np.float32).astype(np.uint8)

    def find_scene_span(self, frame: int) -> tuple[int, int]:
        """Return the first and last frame near `frame` that show the same scene without a cut."""
        if frame not in self.scene_span_cache:
            start = max(0, frame - MAX_EVENT_RADIUS)
            layouts = self._get_layouts(slice(start, frame + MAX_EVENT_RADIUS + 1))
            centre = frame - start
            has_drifted = np.abs(layouts - layouts[centre]).mean(axis=1) > _SCENE_DRIFT_DISTANCE
            is_cut = np.abs(np.diff(layouts, axis=0)).mean(axis=1) > _SCENE_CUT_DISTANCE
            stops_before = (has_drifted[:centre] | is_cut[:centre])[::-1]
            stops_after = has_drifted[centre + 1 :] | is_cut[centre:]
            before, after = ([*stops, True].index(True) for stops in (stops_before, stops_after))
            self.scene_span_cache[frame] = frame - before, frame + after
        return self.scene_span_cache[frame]

    def is_duplicate(self, frames: slice, reference: int) -> Array:
        """Return whether each of `frames` is nearly identical to the frame `reference`."""
        differences = self._get_layouts(frames) - self._get_layouts(reference)
        return np.abs(differences).max(axis=1) <= _DUPLICATE_DISTANCE

    def get_colour_features(self, frames: Array) -> Array:
        """Return the colour quantiles, the reddest region's colour, and that minus the median."""
        values = self.values[frames, _LAYOUT_LENGTH:].astype(np.float32)
        quantiles, reddest = values[:, :-3], values[:, -3:]
        contrast = reddest - quantiles[:, _MEDIAN_INDEX :: len(_QUANTILES)]
        # The region is repeated, because it distinguishes a lesion from the mucosa around it.
        return np.hstack([quantiles, reddest, reddest, contrast, contrast])

    def _get_layouts(self, frames: slice | int) -> Array:
        return self.values[frames, :_LAYOUT_LENGTH].astype(np.int16)


def compute_descriptors(views: Sequence[Frame]) -> Array:
    """Return one descriptor for each of `views`."""
    images = np.array([view.small for view in views]).reshape(-1, *views[0].small.shape[1:])
    masks = np.array([view.field.small_mask for view in views], np.uint8).reshape(len(images), -1)
    images = cv2.copyTo(images, masks)
    layouts, pixels, inside = (
        cv2.resize(image, (side, side * len(views)), interpolation=cv2.INTER_AREA)
        for image, side in ((images, _LAYOUT_SIDE), (images, _COLOUR_SIDE), (masks, _COLOUR_SIDE))
    )
    is_lit = ((inside > 0) & (pixels[..., 0] > _MIN_LIT_RED)).reshape(len(views), -1)
    statistics = _compute_colour_statistics(pixels, is_lit)
    return np.hstack([layouts.reshape(len(views), -1), statistics.astype(np.uint8)])


def combine_view_descriptors(descriptors: Array, best_view: int) -> Array:
    """Return the descriptor of a frame from those of its views."""
    layouts = descriptors[:, :_LAYOUT_LENGTH].reshape(-1, _LAYOUT_SIDE, _LAYOUT_SIDE, 3)
    size = (_LAYOUT_SIDE,) * 2
    layout = cv2.resize(np.hstack(list(layouts)), size, interpolation=cv2.INTER_AREA)
    return np.concatenate([layout.ravel(), descriptors[best_view, _LAYOUT_LENGTH:]])


def _compute_colour_statistics(pixels: Array, is_lit: Array) -> Array:
    view_count, pixel_count = is_lit.shape
    logs = cv2.split(cv2.LUT(pixels, _LOG_TABLE))
    red, green, blue = (plane.reshape(is_lit.shape).astype(np.int32) for plane in logs)
    channels = np.stack([red - green + 128, green - blue + 128, red], axis=1)
    # Unlit pixels become 0, so they sort first.
    channels *= is_lit[:, None]
    lit_counts = np.maximum(is_lit.sum(axis=1, keepdims=True), 1)
    ranks = pixel_count - lit_counts + (_QUANTILES * lit_counts).astype(int)
    quantiles = np.take_along_axis(np.sort(channels, axis=2), ranks[:, None], axis=2)
    # The pixel's index breaks ties, which NumPy would break differently on each processor.
    keys = channels[:, 0] * pixel_count + np.arange(pixel_count, dtype=np.int32)
    reddest = np.sort(keys, axis=1)[:, None, -_REDDEST_PIXEL_COUNT:] % pixel_count
    reddest_means = np.take_along_axis(channels, reddest, axis=2).mean(axis=2).round()
    return np.hstack([quantiles.reshape(view_count, -1), reddest_means]).clip(0, 255)
