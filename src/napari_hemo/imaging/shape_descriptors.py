"""Perimeters, convex hulls and Feret diameters of many run-length encoded regions at once."""

from dataclasses import dataclass

import numpy as np

from napari_hemo.core.spectrum import Array
from napari_hemo.imaging.run_length import (
    STRIDE,
    Runs,
    concatenate_ranges,
    decode_pixel_keys,
    find_group_starts,
)


@dataclass(frozen=True, eq=False)
class ShapeDescriptors:
    """Per region: 4 pi area / perimeter^2, area / convex area, and the largest diameter."""

    circularities: Array
    solidities: Array
    feret_diameters: Array


def describe_shapes(runs: Runs, region_ids: Array, areas: Array) -> ShapeDescriptors:
    """Describe 8-connected regions, whose outline passes through their pixels' edge midpoints."""
    if not len(areas):
        return ShapeDescriptors(areas, areas, areas)
    points, point_ids = _compute_hulls(runs, region_ids)
    starts = find_group_starts(point_ids)
    counts = np.diff(starts, append=len(points))
    first, sizes = starts[point_ids], counts[point_ids]
    points = points - points[first]
    squared_diameters, indices = np.zeros(len(points)), np.arange(len(points))
    following = first + (indices + 1 - first) % sizes
    hull_areas = np.abs(np.add.reduceat((points.conj() * points[following]).imag, starts)) / 2
    for offset in range(1, counts.max() // 2 + 1):
        indices = indices[sizes[indices] >= 2 * offset]
        others = first[indices] + (indices + offset - first[indices]) % sizes[indices]
        chords = points[indices] - points[others]
        squares = chords.real**2 + chords.imag**2
        squared_diameters[indices] = np.maximum(squared_diameters[indices], squares)
    perimeters = _compute_perimeters(runs, region_ids, areas)
    return ShapeDescriptors(
        np.minimum(4 * np.pi * areas / perimeters**2, 1),
        # The outline cuts an eighth of a pixel from each of its four net convex corners.
        np.minimum((areas - 0.5) / hull_areas, 1),
        np.sqrt(np.maximum.reduceat(squared_diameters, starts)),
    )


def _compute_perimeters(runs: Runs, region_ids: Array, areas: Array) -> Array:
    """Apply Crofton's formula to the intercepts of rows, columns and both diagonals."""
    first = np.searchsorted(runs.ends, runs.starts + STRIDE - 1, side="right")
    counts = np.searchsorted(runs.starts, runs.ends + STRIDE + 1) - first
    upper, lower = np.repeat(np.arange(len(runs)), counts), concatenate_ranges(first, counts)
    starts, ends = runs.starts[lower] - STRIDE, runs.ends[lower] - STRIDE
    intercepts = np.bincount(region_ids, minlength=len(areas)).astype(float)
    for shift in (-1, 0, 1):
        overlaps = np.minimum(runs.ends[upper], ends + shift) - np.maximum(
            runs.starts[upper], starts + shift
        )
        continued = np.bincount(region_ids[upper], overlaps.clip(0), len(areas))
        intercepts += (areas - continued) / np.hypot(1, shift)
    return np.pi / 4 * intercepts


def _compute_hulls(runs: Runs, region_ids: Array) -> tuple[Array, Array]:
    """Return the vertices of each convex hull in order, as x + iy, and their region ids."""
    order = np.argsort(region_ids, kind="stable")
    rows, lefts = decode_pixel_keys(runs.starts[order])
    row_starts = find_group_starts(region_ids[order].astype(np.int64) * STRIDE + rows)
    rights = np.maximum.reduceat(lefts + runs.lengths[order] - 1, row_starts)
    ids, rows, lefts = region_ids[order][row_starts], rows[row_starts], lefts[row_starts]
    # The right side is the left side of the region rotated by half a turn.
    left, left_ids = _compute_left_chains(lefts + 1j * rows, ids)
    right, right_ids = _compute_left_chains(-(rights + 1j * rows)[::-1], ids[::-1])
    point_ids = np.append(left_ids, right_ids)
    order = np.argsort(point_ids, kind="stable")
    return np.append(left, -right)[order], point_ids[order]


def _compute_left_chains(centres: Array, ids: Array) -> tuple[Array, Array]:
    """Return the left side of each hull from the top down, given each row's first pixel centre."""
    centres, ids = _remove_concave_points(centres, ids)
    edge_midpoints = (centres[:, None] + np.array([-0.5j, -0.5, 0.5j])).ravel()
    # Where two rows adjoin, the midpoints between them have the same y, and the left one is kept.
    ids = ids.repeat(3)
    is_tied = (np.diff(edge_midpoints.imag) == 0) & (np.diff(ids) == 0)
    is_inner = np.zeros(len(ids), bool)
    is_inner[np.flatnonzero(is_tied) + (np.diff(edge_midpoints.real)[is_tied] >= 0)] = True
    return _remove_concave_points(edge_midpoints[~is_inner], ids[~is_inner])


def _remove_concave_points(points: Array, ids: Array) -> tuple[Array, Array]:
    """Reduce each group of points, in order of y, to the left side of its convex hull."""
    while True:
        steps = np.diff(points)
        is_concave = ((steps[:-1].conj() * steps[1:]).imag >= 0) & (ids[:-2] == ids[2:])
        if not is_concave.any():
            return points, ids
        is_kept = np.pad(~is_concave, 1, constant_values=True)
        points, ids = points[is_kept], ids[is_kept]
