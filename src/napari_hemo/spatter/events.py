"""Selection of the number of events, and the checks that their stains support a point origin."""

from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from napari_hemo.core.spectrum import Array
from napari_hemo.spatter.impacts import Impacts
from napari_hemo.spatter.source_fitting import (
    Fit,
    create_fit,
    fit_additional_source,
    search_position,
)

MAX_EVENT_COUNT = 4
MIN_EVENT_STAIN_COUNT = 6
# The 95th percentile of chi-squared with three degrees of freedom.
CHI_SQUARED_95 = 7.815
# A further source needs this gain in log likelihood and this fraction of the stains. It must lie
# apart from the others in cm and in standard deviations, since one impact spans a few centimetres.
_MIN_GAIN, _MIN_SOURCE_FRACTION = 12, 0.03
_MIN_SEPARATION_CM, _MIN_SEPARATION_STDS = 5, 4.2
# Without this further gain for each of its own stains, it is only reported as possible.
_SEPARATION_GAIN_PER_STAIN = 0.15
# Slow drops imitate a source straight above another, so that needs these further gains for each
# of all the stains: to be possible, and to be separate.
_VERTICAL_GAINS_PER_STAIN = np.array([0.025, 0.175])
# A pair is vertical if its horizontal offset is under this length or this fraction of its height.
_VERTICAL_RADIUS_CM, _VERTICAL_TANGENT = 4.5, 0.33
_MIN_INLIER_FRACTION, _MAX_NOISE, _MAX_GROWTH, _MAX_GAIN_ERROR = 0.7, 0.12, 0.3, 0.3
# The largest stretch of an image, with one event and with several. It takes less stretch to
# imitate a second event than to displace a single one.
_MAX_STRETCH, _MAX_STRETCH_OF_SEVERAL, _FREE_STRETCH_STD = 0.07, 0.05, 0.2
_MIN_STRETCH_GAIN_PER_STAIN = 0.05
# Cast-off lies in a band that is narrower than this fraction of its length, and its elongated
# stains point along the band to within this median angle.
_CAST_OFF_ASPECT, _CAST_OFF_DEGREES, _MIN_ELONGATION = 0.3, 25, 0.1
# Tails count only where the slope exceeds this, since satellites imitate them on round stains.
_MIN_TAIL_SLOPE, _MAX_REVERSED_RATIO, _MAX_REVERSED_COUNT = 0.6, 2, 5
_MAX_MARGIN_CM = 50


@dataclass(frozen=True, eq=False)
class Selection:
    """The accepted `fit`, and one with a further source that the stains suggest without proving."""

    fit: Fit
    alternative: Fit | None
    single_source: Fit


def select_events(impacts: Impacts) -> Selection:
    """Add sources while the stains support them, and then apply the examiner's assignments."""
    unassigned = replace(impacts, assigned_events=np.zeros(len(impacts), int))
    fit = single = create_fit(unassigned, np.array([search_position(unassigned)])).optimise()
    alternative = None
    while len(fit.sources) < min(MAX_EVENT_COUNT, len(impacts) // (2 * MIN_EVENT_STAIN_COUNT)):
        candidate = fit_additional_source(fit)
        if min(np.linalg.norm(_list_offsets(candidate), axis=1)) < _MIN_SEPARATION_CM / 2:
            break
        candidate = candidate.optimise()
        stain_count = candidate.memberships.sum(axis=1).min()
        further_gains = np.array([0, _SEPARATION_GAIN_PER_STAIN * stain_count])
        if _has_vertical_pair(candidate):
            further_gains = _VERTICAL_GAINS_PER_STAIN * len(impacts)
        gain = candidate.log_likelihood - fit.log_likelihood
        is_possible, is_separate = gain > _MIN_GAIN + further_gains
        is_large = stain_count >= max(MIN_EVENT_STAIN_COUNT, _MIN_SOURCE_FRACTION * len(impacts))
        if not (is_possible and is_large and _are_distinct(candidate, fit)):
            break
        if not is_separate:
            alternative = candidate
            break
        fit = candidate
    fit = _sort_sources(fit)
    if impacts.assigned_events.any():
        constrained = _fit_assignments(impacts, fit, len((alternative or fit).sources))
        is_same_count = len(constrained.sources) == len(fit.sources)
        return Selection(constrained, alternative if is_same_count else None, single)
    return Selection(fit, alternative, single)


def _are_distinct(candidate: Fit, parent: Fit) -> bool:
    """Return whether every pair of sources is further apart than the errors of a position."""
    for first, second in combinations(range(len(candidate.sources)), 2):
        offset = candidate.positions_cm[first] - candidate.positions_cm[second]
        covariances = (
            parent.covariances_cm2[find_nearest_source(parent, candidate.positions_cm[first])],
            candidate.covariances_cm2[[first, second]].sum(axis=0),
        )
        stds = max(np.sqrt(offset @ np.linalg.solve(matrix, offset)) for matrix in covariances)
        if not (np.linalg.norm(offset) > _MIN_SEPARATION_CM and stds > _MIN_SEPARATION_STDS):
            return False
    return True


def _list_offsets(fit: Fit) -> Array:
    return np.array([first - second for first, second in combinations(fit.positions_cm, 2)])


def _has_vertical_pair(fit: Fit) -> bool:
    offsets = _list_offsets(fit)
    heights = np.abs(offsets @ fit.impacts.gravity)
    radii = np.linalg.norm(np.cross(offsets, fit.impacts.gravity), axis=1)
    return bool((radii < np.maximum(_VERTICAL_RADIUS_CM, _VERTICAL_TANGENT * heights)).any())


def find_nearest_source(fit: Fit, position_cm: Array) -> int:
    return int(np.linalg.norm(fit.positions_cm - position_cm, axis=1).argmin())


def _sort_sources(fit: Fit) -> Fit:
    """Order the sources along the axis on which they differ most, which small edits preserve."""
    axis = np.ptp(fit.positions_cm, axis=0).argmax()
    return fit.with_sources(fit.sources[np.argsort(fit.positions_cm[:, axis])])


def _fit_assignments(impacts: Impacts, automatic: Fit, open_count: int) -> Fit:
    """Refit with the assignments, from the automatic sources or from the assigned groups.

    The stains themselves suggest `open_count` events. Any other has only the stains assigned to it.
    """
    starts: tuple[list[Array], list[Array]] = ([], [])
    for index in range(max(len(automatic.sources), impacts.assigned_events.max())):
        group = impacts[impacts.assigned_events == index + 1]
        own = search_position(group) if len(group) >= MIN_EVENT_STAIN_COUNT else None
        fallback = automatic.positions_cm[min(index, len(automatic.sources) - 1)]
        starts[0].append(fallback if own is None or index < len(automatic.sources) else own)
        starts[1].append(fallback if own is None else own)
    fits = [
        replace(create_fit(impacts, np.array(positions)), open_source_count=open_count).optimise()
        for positions in starts
    ]
    return max(fits, key=lambda fit: fit.log_posterior)


def is_cast_off(impacts: Impacts) -> bool:
    """Return whether the stains lie in a narrow band on each plane, and point along it."""
    variances, angles = np.zeros(2), []
    for index in np.unique(impacts.plane_indices):
        stains = impacts[impacts.plane_indices == index]
        offsets = stains.positions - stains.positions.mean()
        band = np.exp(0.5j * np.angle((offsets**2).sum()))
        aligned = offsets * band.conjugate()
        variances += (aligned.real**2).sum(), (aligned.imag**2).sum()
        axes = stains.axes[stains.elongations > _MIN_ELONGATION] * band.conjugate()
        angles += list(np.abs(np.angle(axes**2, deg=True)) / 2)
    is_narrow = variances[1] < _CAST_OFF_ASPECT**2 * variances[0]
    return bool(is_narrow and angles and np.median(angles) < _CAST_OFF_DEGREES)


def explain_poor_fit(selection: Selection) -> str:
    """Return why the stains as a whole support none of the fitted sources, or else ""."""
    fit = selection.fit
    planes, plane_indices = fit.impacts.planes, fit.impacts.plane_indices
    stretched = replace(selection.single_source, stretch_std=_FREE_STRETCH_STD).optimise()
    stretches = np.hypot(
        stretched.plane_terms.stretch_real, stretched.plane_terms.stretch_imaginary
    )
    limit = _MAX_STRETCH if len(fit.sources) == 1 else _MAX_STRETCH_OF_SEVERAL
    stain_counts = np.bincount(plane_indices, minlength=len(planes))
    inlier_counts = np.bincount(plane_indices, fit.memberships.sum(axis=0), len(planes))
    is_inconsistent = (stain_counts >= MIN_EVENT_STAIN_COUNT) & (
        (inlier_counts < _MIN_INLIER_FRACTION * stain_counts)
        | (np.exp(fit.plane_terms.log_noise) > _MAX_NOISE)
        | (np.exp(fit.plane_terms.log_growth) > _MAX_GROWTH)
        | (np.abs(fit.plane_terms.gain) > _MAX_GAIN_ERROR)
    )
    min_gain = _MIN_GAIN + _MIN_STRETCH_GAIN_PER_STAIN * len(fit.impacts)
    if stretches.max() > limit and stretched.log_likelihood > fit.log_likelihood + min_gain:
        location = f" on {planes[int(stretches.argmax())].name}" * (len(planes) > 1)
        return (
            f"every stain{location} is stretched in one direction by about {stretches.max():.0%}, "
            "as in an oblique photograph; rectify the image"
        )
    if is_inconsistent.any() and not is_inconsistent[stain_counts >= MIN_EVENT_STAIN_COUNT].all():
        return (
            f"the stains on {planes[int(is_inconsistent.argmax())].name} do not agree with those "
            "on the other surfaces; check its placement and scale, or exclude its stains"
        )
    if is_inconsistent.any() or inlier_counts.sum() < _MIN_INLIER_FRACTION * len(fit.impacts):
        return f"the stains' shapes do not agree on one source, or on up to {MAX_EVENT_COUNT}"
    return ""


def explain_poor_source(fit: Fit, index: int) -> str:
    """Return why one fitted source is not reported, or else ""."""
    is_member = fit.memberships[index] > 1 - fit.memberships.sum(axis=0)
    if (
        is_member.sum() < MIN_EVENT_STAIN_COUNT
        or fit.memberships[index].sum() < MIN_EVENT_STAIN_COUNT / 2
    ):
        return f"fewer than {MIN_EVENT_STAIN_COUNT} stains agree on it"
    members = fit.impacts[is_member]
    range_cm = np.median(members.locate_sources(fit.positions_cm[index])[1])
    margin_cm = np.sqrt(CHI_SQUARED_95 * np.linalg.eigvalsh(fit.covariances_cm2[index])[-1])
    if not margin_cm < min(range_cm / 2 + 5, _MAX_MARGIN_CM):
        return "the stains are too round, too few or too alike in direction to locate it"
    forward_slopes = (estimate_slopes(fit, index)[is_member] * members.axes.conj()).real
    forward_slopes = forward_slopes[members.reliabilities > 0]
    forward_count, reversed_count = (
        (sense * forward_slopes > _MIN_TAIL_SLOPE).sum() for sense in (1, -1)
    )
    if reversed_count > max(_MAX_REVERSED_COUNT, _MAX_REVERSED_RATIO * forward_count):
        return "the stains' tails point towards where their axes meet, and not away from it"
    return ""


def estimate_slopes(fit: Fit, index: int) -> Array:
    """Return each stain's most probable arrival slope from one source."""
    slopes, densities, _ = fit.arrivals[index]
    return slopes[densities.argmax(axis=0), np.arange(len(fit.impacts))]
