"""The likelihood of each stain's shape and direction given one source, and its gradient.

A drop arrives along the chord from its source plus a sag in the direction of gravity. Drag slows a
drop without turning it, so this holds with drag too. The sag is k times the chord's length squared,
where k = g / 2v^2 in a vacuum. No stain shows its own k, so the likelihood is averaged over a
log-normal distribution of k. An arrival slope is the tangential over the normal velocity.
"""

from collections.abc import Callable
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from napari_hemo.core.spectrum import Array
from napari_hemo.spatter.impacts import Impacts

# Standard scores of log k: normal quantiles, and a tail for drops that fall from a high arc.
_QUANTILE_COUNT, _TAIL_NODES, _TAIL_WEIGHT = 20, (2.4, 3.0, 3.8, 4.8), 0.06
_QUANTILES = [NormalDist().inv_cdf((n + 0.5) / _QUANTILE_COUNT) for n in range(_QUANTILE_COUNT)]
_NODES = np.array([*_QUANTILES, *_TAIL_NODES], np.float32)[:, None]
_NODE_WEIGHTS = np.full_like(_NODES, _TAIL_WEIGHT / len(_TAIL_NODES))
_NODE_WEIGHTS[:_QUANTILE_COUNT] = (1 - _TAIL_WEIGHT) / _QUANTILE_COUNT
# A direction of travel is informative where the slope along it exceeds about this.
_DIRECTION_SLOPE = 0.6
# A direction that is at least this reliable is informative even on a nearly round stain.
_CERTAIN, _CERTAIN_SLOPE = 0.99, 0.04
# The standard deviation of the shapes of outliers, such as satellites and other patterns' stains.
_OUTLIER_STD = 0.5
_MIN_NORMAL_VELOCITY = 1e-2


class Terms(NamedTuple):
    """The model's terms, each for all stains or per stain; or a gradient with respect to them.

    The expected shape is `(1 + gain + curvature * e) * e` along the slope plus `stretch`, where e
    is the sine law's elongation. Its standard deviation is the root sum of squares of the noise,
    which is larger for narrow stains, of the growth times e, and of a part that grows with the sag
    and spans the gaps between the values of k.

    At the standard score z, log k is
    `log_k + exp(log_k_spread) * (z + k_skew * z^2) + width_exponent * log(relative width)`.
    """

    log_noise: Any
    log_growth: Any
    log_sag_noise: Any
    log_k: Any
    log_k_spread: Any
    k_skew: Any
    width_exponent: Any
    gain: Any
    curvature: Any
    stretch_real: Any
    stretch_imaginary: Any


class Arrivals(NamedTuple):
    """Predictions shaped (values of k, stains). A stain's density is the sum of its column.

    `compute_gradient` returns the gradient of each stain's log density, with respect to the
    source's position, shaped (stains, 3), and with respect to the terms.
    """

    slopes: Array
    densities: Array
    compute_gradient: Callable[[], tuple[Array, Terms]]


def predict_arrivals(
    impacts: Impacts, position_cm: Array, terms: Terms, *, is_median_only: bool = False
) -> Arrivals:
    """Evaluate a source at `position_cm`.

    With `is_median_only`, k has its median alone, and each of many positions may have a row.
    """
    has_nodes = impacts.gravity.any() and not is_median_only
    nodes, node_weights = (_NODES, _NODE_WEIGHTS) if has_nodes else (_NODES[:1] * 0, 1)
    # Single precision halves the time, and its rounding is far below the measurement noise.
    terms = Terms(*map(np.float32, terms))
    chords, heights = impacts.locate_sources(position_cm)
    chords, heights = chords.astype(np.complex64), heights.astype(np.float32)
    axes, reliabilities = impacts.axes.astype(np.complex64), np.float32(impacts.reliabilities)
    squared_lengths = chords.real**2 + chords.imag**2 + heights**2
    k_spread, log_widths = np.exp(terms.log_k_spread), np.log(np.float32(impacts.relative_widths))
    log_k_offsets = k_spread * (nodes + terms.k_skew * nodes**2)
    sags = squared_lengths * np.exp(
        log_k_offsets + (terms.log_k + terms.width_exponent * log_widths)
    )
    tangential_gravity, normal_gravity = impacts.local_gravity
    normal_velocities = heights + sags * normal_gravity
    is_possible = (normal_velocities > _MIN_NORMAL_VELOCITY) & (heights > 0)
    inverse_normals = 1 / np.maximum(normal_velocities, _MIN_NORMAL_VELOCITY)
    slopes = (chords + sags * tangential_gravity) * inverse_normals

    steepness = slopes.real**2 + slopes.imag**2 + 1e-12
    elongations = np.log1p(steepness) / 2
    orientations = slopes * slopes * (1 / steepness)
    expected = elongations * (1 + terms.gain + terms.curvature * elongations)
    shapes = impacts.shapes - (terms.stretch_real + 1j * terms.stretch_imaginary)
    errors = shapes.astype(np.complex64) - expected * orientations
    noise_variance = np.exp(2 * terms.log_noise) * np.float32(impacts.noise_factors)
    growth_squared = np.exp(2 * terms.log_growth)
    sag_fractions = sags / (sags + np.sqrt(squared_lengths))
    sag_variances = np.exp(2 * terms.log_sag_noise) * sag_fractions**2
    precisions = 1 / (growth_squared * elongations**2 + sag_variances + noise_variance)
    # The bivariate Student's t with four degrees of freedom is proportional to this cubed.
    kernels = 1 / (1 + (errors.real**2 + errors.imag**2) * precisions / 4)
    forward_slopes = slopes.real * axes.real + slopes.imag * axes.imag
    slope_scales = np.float32(np.where(reliabilities > _CERTAIN, _CERTAIN_SLOPE, _DIRECTION_SLOPE))
    saturation = np.tanh(forward_slopes / slope_scales)
    agreements = 1 + reliabilities * saturation
    densities = kernels * kernels * kernels * precisions * agreements * is_possible
    densities *= node_weights / (2 * np.pi)

    def compute_gradient() -> tuple[Array, Terms]:
        # Each `by_x` is the derivative by x, weighted by the posterior of its value of k.
        weights = densities / (densities.sum(axis=0) + 1e-30)
        by_shape = (1.5 * weights * kernels * precisions) * errors
        by_variance = weights * precisions * (2 - 3 * kernels)
        aligned = by_shape * orientations.conj()
        by_elongation = aligned.real * (1 + terms.gain + 2 * terms.curvature * elongations)
        by_elongation += 2 * growth_squared * by_variance * elongations
        by_slope = slopes * (
            by_elongation / (1 + steepness) + 2j * (expected * aligned.imag / steepness)
        )
        by_slope += (axes * reliabilities / slope_scales) * (
            weights * (1 - saturation * saturation) / agreements
        )
        by_tangential = by_slope * inverse_normals
        by_normal = -(by_tangential * slopes.conj()).real
        by_log_sag = sags * (
            (by_tangential * tangential_gravity.conj()).real + by_normal * normal_gravity
        )
        by_sag_noise = 2 * by_variance * sag_variances
        by_log_sag_ratio = by_sag_noise * (1 - sag_fractions)
        by_log_sag += by_log_sag_ratio
        by_log_k, by_stretch = by_log_sag.sum(axis=0), by_shape.sum(axis=0)
        by_length = (2 * by_log_k - by_log_sag_ratio.sum(axis=0)) / squared_lengths
        by_position = impacts.to_room(
            -by_tangential.sum(axis=0) - by_length * chords,
            by_normal.sum(axis=0) + by_length * heights,
        )
        return by_position, Terms(
            2 * noise_variance * by_variance.sum(axis=0),
            2 * growth_squared * (by_variance * elongations**2).sum(axis=0),
            by_sag_noise.sum(axis=0),
            by_log_k,
            (by_log_sag * log_k_offsets).sum(axis=0),
            k_spread * (by_log_sag * nodes**2).sum(axis=0),
            by_log_k * log_widths,
            (aligned.real * elongations).sum(axis=0),
            (aligned.real * elongations**2).sum(axis=0),
            by_stretch.real,
            by_stretch.imag,
        )

    return Arrivals(slopes, densities, compute_gradient)


def compute_outlier_densities(impacts: Impacts) -> Array:
    variance = _OUTLIER_STD**2
    return np.exp(-(impacts.elongations**2) / (2 * variance)) / (2 * np.pi * variance) + 1e-9
