"""The field of view: the part of a frame that shows the gut, and not a border or printed text."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from napari_hemo.core.spectrum import Array
from napari_hemo.core.study import Box

# The default model sees every field of view at this many pixels a side, whatever the frame's size.
SIDE = 56
SAMPLED_FRAMES = 16
_SEARCH_SIDE = 112
_BORDER_TOLERANCE = 14
_INNER_FIELD_SCALE = 0.95
_TEXT_STROKE = np.ones((7, 7), np.uint8)


@dataclass(frozen=True, eq=False)
class Field:
    """A convex outline, as (x, y) in a frame of this `shape`. `shown` excludes overlaid text."""

    shape: tuple[int, int]
    outline: Array
    shown: Array

    @cached_property
    def box(self) -> tuple[slice, slice]:
        left, top, width, height = cv2.boundingRect(self.outline)
        return slice(top, top + height), slice(left, left + width)

    @cached_property
    def mask(self) -> Array:
        """1 inside, within `box`."""
        return cv2.fillConvexPoly(np.zeros(self.shape, np.uint8), self.outline, 1)[self.box].copy()

    @cached_property
    def small_mask(self) -> Array:
        """A little smaller than the field, since the border's colour bleeds into its rim."""
        corners = (self.outline - (self.box[1].start, self.box[0].start)) / self.mask.shape[::-1]
        corners = (SIDE * (0.5 + _INNER_FIELD_SCALE * (corners - 0.5)) - 0.5) * 16
        blank = np.zeros((SIDE, SIDE), np.uint8)
        return cv2.fillConvexPoly(blank, corners.round().astype(np.int32), 1, shift=4) > 0

    def crop_frame(self, frame: Array) -> Array:
        """Crop `frame` to the field of view, and set the pixels outside it to black."""
        shown = cv2.fillConvexPoly(np.zeros(self.shape, np.uint8), self.shown, 1)
        return frame[self.box] * shown[self.box][..., None]

    def embed_in_frame(self, image: Array) -> Array:
        """Pad an `image` of `box` to the whole frame, with 0 outside the field of view."""
        whole = np.zeros(self.shape, image.dtype)
        whole[self.box] = image * self.mask
        return whole


def downsample_image(image: Array) -> Array:
    """Resize `image` to `SIDE` by repeated halving, which is faster than other area ratios."""
    side = SIDE * 2 ** max(0, int(np.log2(max(image.shape[:2]) / SIDE)))
    image = cv2.resize(image, (side, side), interpolation=cv2.INTER_LINEAR)
    while (side := side // 2) >= SIDE:
        image = cv2.resize(image, (side, side), interpolation=cv2.INTER_AREA)
    return image


def find_field(frames: Sequence[Array]) -> Field:
    """Detect the field of view in RGB `frames`; without a uniform border it is the whole frame."""
    height, width = shape = frames[0].shape[:2]
    thumbnails = _create_thumbnails(frames)
    hull = _find_content_hull(thumbnails)
    # Side bars, a title bar or a ruled line leave a rectangle, with another border inside it.
    for _ in range(2):
        left, top, box_width, box_height = cv2.boundingRect(hull)
        if not _is_rectangle(hull) or min(box_width, box_height) < 30:
            break
        inner = _find_content_hull(
            thumbnails[:, top + 2 : top + box_height - 2, left + 2 : left + box_width - 2]
        )
        area_fraction = cv2.contourArea(inner) / (box_width * box_height)
        if area_fraction < 0.4 or (area_fraction > 0.85 and _is_rectangle(inner)):
            break
        hull = inner + np.array([left + 2, top + 2], np.int32)
    shown = hull
    if _is_rectangle(hull):
        # No capsule's field is one, so its corners may be printed on.
        angles, low, high = np.linspace(0, 2 * np.pi, 48), hull.min(axis=0), hull.max(axis=0)
        shown = (low + high + (high - low) * np.column_stack([np.cos(angles), np.sin(angles)])) / 2
    if len(frames) == 1 and cv2.contourArea(hull) < 0.6 * _SEARCH_SIDE**2:
        # Dark lumen can merge with a black border. Fields are symmetric, which restores it.
        hull = hull if _is_round(hull, shape) else _symmetrise_hull(hull, _SEARCH_SIDE - 1)
    scale = np.array([width - 1, height - 1]) / (_SEARCH_SIDE - 1)
    return Field(shape, *((polygon * scale).round().astype(np.int32) for polygon in (hull, shown)))


def find_content_regions(frames: Sequence[Array]) -> list[tuple[Box, Array]]:
    """Return each region of `frames` that is neither border nor text.

    A region is its bounding box and a low-resolution mask of that box.
    """
    row_scale, column_scale = np.divide(frames[0].shape[:2], _SEARCH_SIDE)
    regions = []
    for outline in _find_content_outlines(_create_thumbnails(frames)):
        left, top, width, height = cv2.boundingRect(outline)
        rows = slice(round(top * row_scale), round((top + height) * row_scale))
        columns = slice(round(left * column_scale), round((left + width) * column_scale))
        mask = cv2.fillPoly(np.zeros((height, width), np.uint8), [outline], 1, offset=(-left, -top))
        regions.append(((rows, columns), mask))
    return regions


def _create_thumbnails(frames: Sequence[Array]) -> Array:
    size = (_SEARCH_SIDE,) * 2
    return np.array([cv2.resize(frame, size, interpolation=cv2.INTER_LINEAR) for frame in frames])


def _find_content_hull(thumbnails: Array) -> Array:
    return cv2.convexHull(max(_find_content_outlines(thumbnails), key=cv2.contourArea))[:, 0]


def _find_content_outlines(thumbnails: Array) -> Sequence[Array]:
    differs = np.array([_mask_non_border(thumbnail) for thumbnail in thumbnails])
    # A title card or two must not widen the field, nor a few dark frames narrow it.
    content_mask = (differs.mean(axis=0) > 0.25).astype(np.uint8)
    solid = cv2.morphologyEx(content_mask, cv2.MORPH_OPEN, _TEXT_STROKE)
    solid = solid if solid.any() else np.ones_like(solid)
    return cv2.findContours(solid, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]


def _is_rectangle(hull: Array) -> bool:
    return cv2.contourArea(hull) >= 0.985 * np.ptp(hull, axis=0).prod()


def _is_round(hull: Array, shape: tuple[int, int]) -> bool:
    box_width, box_height = np.ptp(hull, axis=0) * shape[::-1]
    doubled = _symmetrise_hull(hull, hull.min(axis=0) + hull.max(axis=0))
    return 0.9 * box_height < box_width < 1.1 * box_height and cv2.contourArea(
        doubled
    ) < 1.05 * cv2.contourArea(hull)


def _symmetrise_hull(hull: Array, twice_centre: Array | int) -> Array:
    return cv2.convexHull(np.concatenate([hull, twice_centre - hull]))[:, 0]


def _mask_non_border(frame: Array) -> Array:
    corners = frame[np.ix_(*[np.r_[:5, -5:0]] * 2)]
    if (border := _find_uniform_colour(corners)) is None:
        # A bar along one side gives two of the corners another colour.
        sides = map(
            _find_uniform_colour, (corners[:5], corners[5:], corners[:, :5], corners[:, 5:])
        )
        colours = [colour for colour in sides if colour is not None and not _is_reddish(colour)]
        return np.all(
            [np.ones(frame.shape[:2]), *(_mask_other_colours(frame, colour) for colour in colours)],
            axis=0,
        )
    differs = _mask_other_colours(frame, border)
    # Mucosa that fills the frame can be even in colour too, but it is red and never quite flat.
    # Nor is a small patch on perfectly even tissue a field of view.
    return differs | (
        _is_reddish(border)
        and (
            differs.mean() < 0.25 or np.ptp(np.quantile(corners, [0.25, 0.75], (0, 1)), 0).max() > 2
        )
    )


def _find_uniform_colour(patch: Array) -> Array | None:
    pixels = patch.reshape(-1, 3).astype(int)
    colour = np.sort(pixels, axis=0)[len(pixels) // 2]
    is_uniform = (np.abs(pixels - colour) <= _BORDER_TOLERANCE).all(axis=1).mean() > 0.6
    return colour if is_uniform else None


def _is_reddish(colour: Array) -> bool:
    return colour[0] > 40 and colour[0] > 1.15 * colour[1:].max()


def _mask_other_colours(frame: Array, colour: Array) -> Array:
    return cv2.inRange(frame, colour - _BORDER_TOLERANCE, colour + _BORDER_TOLERANCE) == 0
