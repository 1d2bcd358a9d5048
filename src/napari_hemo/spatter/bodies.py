"""Ellipse fitting for each stain's body, excluding its tail, and direction from the tail."""

from dataclasses import dataclass

import numpy as np

from napari_hemo.core.spectrum import Array
from napari_hemo.imaging.ellipses import Ellipses, compute_scatter_matrices, fit_ellipses
from napari_hemo.imaging.run_length import find_group_starts

# The axial position, in semi-major axes from the centre, at which a tail starts.
_TAIL_START = 0.7
# A tail extends beyond the body by at least these pixels and this fraction of its semi-major axis.
_MIN_TAIL_PX, _MIN_TAIL_FRACTION = 1.5, 0.1


@dataclass(frozen=True, eq=False)
class Bodies:
    """Body ellipses. Where `tails` is not 0, the axis points in the direction of travel.

    `outlier_fractions` is the fraction of each outline, excluding the tail, that lies off the
    ellipse.
    """

    ellipses: Ellipses
    tails: Array
    outlier_fractions: Array


def compute_edge_tolerance(radius: Array) -> Array:
    """Return the allowed edge distance from an ellipse, for pixelation and scalloping."""
    return 0.75 + 0.04 * radius


def fit_bodies(points: Array, region_ids: Array, moments: Ellipses) -> Bodies:
    """Fit an ellipse to each region's `points`. `region_ids` is sorted and omits no region."""
    starts = find_group_starts(region_ids)

    def compute_region_max(values: Array) -> Array:
        return np.maximum.reduceat(values, starts)

    # Normalised local coordinates keep the fit well conditioned. The tail is on the longer side.
    local = (points - moments.centres[region_ids]) * (moments.axes.conj() / moments.a)[region_ids]
    forward_extents, backward_extents = (
        compute_region_max(local.real),
        compute_region_max(-local.real),
    )
    sign = np.where(forward_extents >= backward_extents, 1, -1)
    local *= sign[region_ids]
    start = Ellipses(
        np.zeros(len(moments), complex),
        np.ones(len(moments)),
        moments.b / moments.a,
        np.ones(len(moments), complex),
    )

    def fit_weighted(weights: Array, fallback: Ellipses) -> Ellipses:
        fitted = fit_ellipses(compute_scatter_matrices(local, region_ids, len(moments), weights))[0]
        is_valid = (fitted.a < 1.4) & (fitted.b > 0.3 * start.b) & (np.abs(fitted.centres) < 1)
        forward = np.where(fitted.axes.real < 0, -fitted.axes, fitted.axes)
        return Ellipses(fitted.centres, fitted.a, fitted.b, forward).where(is_valid, fallback)

    body = fit_weighted(
        local.real < _TAIL_START * np.minimum(forward_extents, backward_extents)[region_ids], start
    )
    tolerances = (compute_edge_tolerance(body.b * moments.a) / moments.a)[region_ids]
    for _ in range(2):
        point_ellipses = body[region_ids]
        axial_positions, residuals = (
            point_ellipses.transform_to_local(local).real / point_ellipses.a,
            point_ellipses.compute_distances(local) / tolerances,
        )
        tails = (compute_region_max(axial_positions) - 1) * body.a
        has_tail = tails * moments.a > np.maximum(
            _MIN_TAIL_PX, _MIN_TAIL_FRACTION * body.a * moments.a
        )
        is_tail_point = has_tail[region_ids] & (axial_positions > _TAIL_START)
        body = fit_weighted(~is_tail_point / (1 + residuals**4), body)

    point_ellipses = body[region_ids]
    body_points, residuals = (
        point_ellipses.transform_to_local(local),
        np.abs(point_ellipses.compute_distances(local)) / tolerances,
    )
    is_past_tail_start = body_points.real > _TAIL_START * point_ellipses.a
    # A wide protrusion beyond the body is a second stain rather than a tail.
    max_tail_half_widths = compute_region_max(
        np.where(body_points.real > 1.1 * point_ellipses.a, np.abs(body_points.imag), 0)
    )
    has_tail &= max_tail_half_widths * moments.a < 0.6 * body.b * moments.a + 1
    is_body_point = ~(has_tail[region_ids] & is_past_tail_start)
    outlier_fractions = np.add.reduceat(
        is_body_point & (residuals > 1), starts, dtype=float
    ) / np.add.reduceat(is_body_point, starts, dtype=float).clip(1)
    frames = sign * moments.axes
    image_ellipses = Ellipses(
        moments.centres + body.centres * moments.a * frames,
        body.a * moments.a,
        body.b * moments.a,
        body.axes * frames,
    )
    # A protrusion that is off the major axis does not indicate the direction of travel.
    is_axial = np.abs(body.axes.imag) < 0.5
    return Bodies(
        image_ellipses, np.where(has_tail & is_axial, tails * moments.a, 0), outlier_fractions
    )
