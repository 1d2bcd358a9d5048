"""Classification of rulers, writing and sheet edges by shape, colour and proximity."""

import numpy as np

from napari_hemo.core.spectrum import Array
from napari_hemo.imaging.run_length import find_group_starts
from napari_hemo.spatter.segmentation import MAX_HOLE_FRACTION, Regions

# A larger aspect ratio implies an impact angle below 5 degrees, which is implausible.
_MAX_ASPECT_RATIO = 14
# The fraction of its bounding box that a rectangle fills. An ellipse fills 0.79.
_MIN_RECTANGULARITY = 0.9
_MIN_PRINT_AREA_PX = 60
# JPEG subsamples chroma, so the colour of a smaller region is unreliable.
_MIN_COLOUR_AREA_PX = 30
_NEIGHBOUR_COUNT = 8
_MAX_RINGING_DARKNESS, _RINGING_RADIUS_PX = 0.25, 10


def classify_clutter(
    regions: Regions, points: Array, region_ids: Array, is_irregular: Array
) -> Array:
    """Return each region's rejection reason, or "". `points` outline the larger regions."""
    moments, areas = regions.moments, regions.areas
    box_areas = np.full(len(regions), np.inf)
    if (starts := find_group_starts(region_ids)).size:
        local = moments[region_ids].transform_to_local(points)
        length, width = (
            np.maximum.reduceat(coordinates, starts) - np.minimum.reduceat(coordinates, starts)
            for coordinates in (local.real, local.imag)
        )
        box_areas[region_ids[starts]] = length * width
    is_line = moments.a > _MAX_ASPECT_RATIO * moments.b
    is_printed = (areas > _MIN_PRINT_AREA_PX) & (areas > _MIN_RECTANGULARITY * box_areas) | (
        regions.hollowness > MAX_HOLE_FRACTION
    )

    # Redness is relative to the image's own stains, since illumination, camera and age shift it.
    is_large = areas >= _MIN_COLOUR_AREA_PX
    typical_redness = np.quantile(regions.redness[is_large], 0.75) if is_large.any() else 0
    has_colour = typical_redness > 0.04
    is_neutral = (
        regions.redness < 0.2 * typical_redness if has_colour else np.ones(len(regions), bool)
    )
    is_ink = (
        is_large & (regions.redness < -0.05) | has_colour & is_neutral & is_large & is_irregular
    )

    is_marking = is_neutral & (is_line | is_printed) | is_ink
    is_near_markings = _is_near_markings(regions, is_marking, is_neutral)
    return np.select(
        [is_line, is_ink, is_printed, is_near_markings, _is_ringing(regions, points, region_ids)],
        [
            "line or sheet edge",
            "ink or print",
            "ink or print",
            "part of a ruler or writing",
            "compression artefact",
        ],
        "",
    ).astype(object)


def _is_ringing(regions: Regions, points: Array, region_ids: Array) -> Array:
    """Return a mask of faint specks within one JPEG block of a strong edge."""
    from scipy.spatial import KDTree

    is_ringing = np.zeros(len(regions), bool)
    faint_ids = np.flatnonzero(
        (regions.darkness < _MAX_RINGING_DARKNESS) & (regions.areas < _MIN_COLOUR_AREA_PX)
    )
    edges = points[regions.darkness[region_ids] > 2 * _MAX_RINGING_DARKNESS][::3]
    if faint_ids.size and edges.size:
        centres = regions.moments.centres[faint_ids]
        tree = KDTree(
            np.column_stack([edges.real, edges.imag]), balanced_tree=False, compact_nodes=False
        )
        distances = tree.query(
            np.column_stack([centres.real, centres.imag]), distance_upper_bound=_RINGING_RADIUS_PX
        )[0]
        is_ringing[faint_ids] = np.isfinite(distances)
    return is_ringing


def _is_near_markings(regions: Regions, is_marking: Array, is_neutral: Array) -> Array:
    """Return a mask of neutral regions near markings, such as a ruler's dots and digits."""
    from scipy.spatial import KDTree

    candidates = np.flatnonzero(is_neutral | is_marking)
    is_near = np.zeros(len(regions), bool)
    if is_marking.sum() < 3:
        return is_near
    centres = regions.moments.centres[candidates]
    positions = np.column_stack([centres.real, centres.imag])
    distances, neighbours = KDTree(positions).query(
        positions, k=min(_NEIGHBOUR_COUNT + 1, len(candidates))
    )
    neighbours = candidates[neighbours[:, 1:]]
    # The radius is limited by area, so that a long line does not reach distant regions.
    radii = np.minimum(regions.moments.a, np.sqrt(regions.areas) * 2)
    is_close = distances[:, 1:] < 6 * np.maximum(radii[neighbours], radii[candidates, None])
    for _ in range(4):
        is_near[candidates] = (is_close & (is_marking | is_near)[neighbours]).sum(axis=1) >= 3
    return is_near
