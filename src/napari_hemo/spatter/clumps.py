"""Splitting regions of overlapping stains into ellipses, all regions at once.

An outline is split at its concave points. Pairs of arcs are then merged greedily, while one ellipse
fits both and lies inside the region.
"""

from dataclasses import dataclass, replace

import numpy as np

from napari_hemo.core.spectrum import Array
from napari_hemo.imaging.ellipses import Ellipses, compute_scatter_matrices, fit_ellipses
from napari_hemo.imaging.outlines import Outlines
from napari_hemo.imaging.run_length import concatenate_ranges, encode_pixel_keys, find_group_starts
from napari_hemo.spatter.bodies import compute_edge_tolerance
from napari_hemo.spatter.segmentation import Regions

_MIN_CONCAVITY_RADIANS = 0.3
_MIN_ARC_POINTS, _MAX_ARC_COUNT = 8, 24
# An ellipse needs this fraction of its boundary visible, and this semi-minor axis.
_MIN_VISIBLE_FRACTION, _MIN_SEMI_MINOR_PX = 0.2, 1.8
_BOUNDARY_POINT_COUNT = 32
_MIN_DUPLICATE_OVERLAP = 0.75


@dataclass(frozen=True, eq=False)
class Pieces:
    """Ellipses, and the region that each lies in."""

    ellipses: Ellipses
    regions: Array


def split_regions(regions: Regions, outlines: Outlines) -> Pieces:
    """Fit ellipses to the regions of `outlines`, except those with over `_MAX_ARC_COUNT` arcs."""
    points, region_ids, arcs = _split_into_arcs(regions, outlines)
    start_indices = find_group_starts(arcs)
    group_ids = region_ids[start_indices]
    frames = regions.moments
    scatter_matrices = compute_scatter_matrices(
        (points - frames.centres[region_ids]) / frames.a[region_ids], arcs, len(start_indices)
    )
    is_active = np.bincount(group_ids)[group_ids] <= _MAX_ARC_COUNT

    def fit_and_score(matrices: Array, indices: Array) -> tuple[Ellipses, Array]:
        """Return ellipses in pixels and normalised residuals, infinite if outside the region."""
        scale = frames.a[indices]
        fitted, residuals = fit_ellipses(matrices, 0.3 / scale**2)
        fitted = fitted.transform(frames.centres[indices], scale)
        residuals = residuals * scale / (0.27 + 0.012 * fitted.b)
        residuals[~((residuals < 2) & (fitted.a < 3 * scale))] = np.inf
        candidates = np.flatnonzero(np.isfinite(residuals))
        boundaries = fitted[candidates].sample_boundaries(
            _BOUNDARY_POINT_COUNT, compute_edge_tolerance(fitted.b[candidates]) + 0.3
        )
        keys = encode_pixel_keys(np.round(boundaries.imag), np.round(boundaries.real).astype(int))
        is_outside = (regions.runs.find_run_indices(keys) < 0).sum(axis=1) > 1
        residuals[candidates[is_outside]] = np.inf
        return fitted, residuals

    first_ids, second_ids = _list_pairs(group_ids, is_active)
    costs, is_stale = np.zeros(len(first_ids)), np.ones(len(first_ids), bool)
    while True:
        costs[is_stale] = fit_and_score(
            scatter_matrices[first_ids[is_stale]] + scatter_matrices[second_ids[is_stale]],
            group_ids[first_ids[is_stale]],
        )[1]
        ranked = np.flatnonzero(costs < 1)
        if not ranked.size:
            break
        ranked = ranked[np.argsort(costs[ranked], kind="stable")]
        best = ranked[np.unique(group_ids[first_ids[ranked]], return_index=True)[1]]
        scatter_matrices[first_ids[best]] += scatter_matrices[second_ids[best]]
        is_active[second_ids[best]] = False
        merged, is_remaining = first_ids[best], is_active[first_ids] & is_active[second_ids]
        first_ids, second_ids, costs = (
            first_ids[is_remaining],
            second_ids[is_remaining],
            costs[is_remaining],
        )
        is_stale = np.isin(first_ids, merged) | np.isin(second_ids, merged)

    fitted, residuals = fit_and_score(scatter_matrices[is_active], group_ids[is_active])
    # Outline points are pixel edges, of which an ellipse has about 4 (a + b).
    visible_fractions = scatter_matrices[is_active, 4, 4] / (4 * (fitted.a + fitted.b))
    is_valid = (
        np.isfinite(residuals)
        & (visible_fractions > _MIN_VISIBLE_FRACTION)
        & (fitted.b > _MIN_SEMI_MINOR_PX)
    )
    return _remove_duplicate_ellipses(
        Pieces(fitted[is_valid], group_ids[is_active][is_valid]), visible_fractions[is_valid]
    )


def _list_pairs(group_ids: Array, is_included: Array | bool) -> tuple[Array, Array]:
    """Return every pair of indices with the same value in the sorted `group_ids`."""
    positions = np.arange(len(group_ids))
    successor_counts = (
        np.searchsorted(group_ids, group_ids, side="right") - positions - 1
    ) * is_included
    return np.repeat(positions, successor_counts), concatenate_ranges(
        positions + 1, successor_counts
    )


def _remove_duplicate_ellipses(pieces: Pieces, visible_fractions: Array) -> Pieces:
    """Of two ellipses fitted to one stain, keep the one with the larger visible fraction."""
    group_ids, ellipses = pieces.regions, pieces.ellipses
    first_ids, second_ids = _list_pairs(group_ids, True)
    less_visible, more_visible = np.where(
        visible_fractions[first_ids] < visible_fractions[second_ids],
        (first_ids, second_ids),
        (second_ids, first_ids),
    )
    # Rings at these radii split an ellipse into equal areas.
    rings = [
        replace(
            ellipses[less_visible], a=r * ellipses.a[less_visible], b=r * ellipses.b[less_visible]
        )
        for r in np.sqrt([1, 3, 5, 7]) / 8**0.5
    ]
    interior_points = np.concatenate(
        [ring.sample_boundaries(_BOUNDARY_POINT_COUNT).T for ring in rings]
    )
    is_duplicate = (ellipses[more_visible].compute_distances(interior_points) < 0).mean(
        axis=0
    ) > _MIN_DUPLICATE_OVERLAP
    is_valid = ~np.isin(np.arange(len(group_ids)), less_visible[is_duplicate])
    return Pieces(ellipses[is_valid], group_ids[is_valid])


def _split_into_arcs(regions: Regions, outlines: Outlines) -> tuple[Array, Array, Array]:
    """Return the outline points between concavities, their region ids and sorted arc ids."""
    outlines, lengths = outlines.trace_loops()
    points, region_ids = outlines.points, outlines.region_ids
    loops = np.repeat(np.arange(len(lengths)), lengths)
    start_indices, sizes = (np.cumsum(lengths) - lengths)[loops], lengths[loops]
    loop_indices = np.arange(len(points)) - start_indices

    def shift_indices(steps: int | Array) -> Array:
        return start_indices + (loop_indices + steps) % sizes

    smoothed = (points[shift_indices(-1)] + points + points[shift_indices(1)]) / 3
    radius = np.clip(np.round(1.1 * np.sqrt(regions.moments.b[region_ids])), 3, 14).astype(int)
    concavities = -np.angle(
        (smoothed[shift_indices(radius)] - smoothed)
        * (smoothed - smoothed[shift_indices(-radius)]).conj()
    )
    is_concave = concavities > _MIN_CONCAVITY_RADIANS
    candidates = np.flatnonzero(is_concave)
    for step in range(1, 7):
        for sign, compare in ((1, np.greater), (-1, np.greater_equal)):
            neighbours = (
                start_indices[candidates]
                + (loop_indices[candidates] + sign * step) % sizes[candidates]
            )
            is_concave[candidates] &= compare(concavities[candidates], concavities[neighbours])

    # Start each loop at a concave point, so that no arc wraps around its end.
    loop_offsets = np.zeros(len(lengths), int)
    loop_offsets[loops[is_concave]] = loop_indices[is_concave]
    order = shift_indices(loop_offsets[loops])
    is_near_concavity = is_concave | is_concave[shift_indices(1)] | is_concave[shift_indices(-1)]
    arcs = np.cumsum(is_concave[order] | (loop_indices == 0))
    is_valid = ~is_near_concavity[order]
    is_valid &= np.bincount(arcs, is_valid)[arcs] >= _MIN_ARC_POINTS
    arc_ids = np.cumsum(np.diff(arcs[is_valid], prepend=-1) > 0) - 1
    return points[order][is_valid], region_ids[is_valid], arc_ids
