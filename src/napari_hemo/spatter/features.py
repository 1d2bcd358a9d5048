"""Feature sets: functions from a pattern's `ellipses` to unbounded real values.

None uses the stain count or the pattern's extent, which depend on the size of the sheet.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from napari_hemo.core.registry import Registry
from napari_hemo.core.spectrum import Array
from napari_hemo.spatter.pattern import MIN_ELLIPSE_COUNT

if TYPE_CHECKING:
    import pandas as pd
    from scipy.spatial import ConvexHull

# A (patterns, variants, features) array for each feature set. Variant 0 is the unperturbed one.
FeatureArrays = Mapping[str, Array]
FeatureFunction = Callable[["pd.DataFrame"], dict[str, float]]

# Separates the set's name from the feature's in a column name.
COLUMN_SEPARATOR = ": "
_DENSITY_NEIGHBOUR_COUNT = 12
_ANISOTROPY_STAIN_COUNT = 300
# Added to a * b, because the pixel grid and JPEG blur dominate the area of a smaller stain.
_UNRESOLVED_AREA_PX = 2.0
# Pairs longer than this fraction of the hull's narrowest width cannot occur in every direction.
_MAX_PAIR_WIDTH_FRACTION, _MIN_PAIR_FRACTION = 0.8, 0.2
# The overlap of a window with its translate decays about this much faster than to first order.
_EDGE_CORRECTION_RATE, _MAX_LOG_EDGE_CORRECTION = 1.25, 3.0


@dataclass(frozen=True)
class FeatureSet:
    function: FeatureFunction
    is_invariant: bool


def feature_set(*, is_invariant: bool = True) -> Callable[[FeatureFunction], FeatureSet]:
    """Mark a function from a table of ellipses to named numbers as a feature set.

    Only sets that are invariant to reflection and rotation (`is_invariant`) are candidates for
    the default. List it under the entry-point group `napari_hemo.feature_sets`.
    """
    return lambda function: FeatureSet(function, is_invariant)


FEATURE_SETS = Registry("feature_set", FeatureSet)


@feature_set()
def circular(stains: "pd.DataFrame") -> dict[str, float]:
    """Return the paper's logits of the circular variances of phi and alpha."""
    phi, alpha = _get_angles(stains)
    # A circle has no axis, so its mean direction vector is 0.
    axes = np.where(np.isclose(alpha, np.pi / 2, atol=1e-4), 0, np.exp(2j * phi))
    return {
        "logit_var_phi": _compute_logit(1 - abs(axes.mean())),
        "logit_var_alpha": _compute_logit(1 - abs(np.exp(2j * alpha).mean())),
    }


@feature_set(is_invariant=False)
def spherical(stains: "pd.DataFrame") -> dict[str, float]:
    """Return the paper's features of the incident directions' scatter, with phi in [0, 180)."""
    return _compute_scatter_features(_compute_scatter_matrix(stains))


@feature_set()
def spherical_axial(stains: "pd.DataFrame") -> dict[str, float]:
    """Return the spherical features, with each drop arriving from both ends of its axis."""
    scatter = _compute_scatter_matrix(stains)
    scatter[2, :2] = scatter[:2, 2] = 0
    return _compute_scatter_features(scatter)


@feature_set()
def size(stains: "pd.DataFrame") -> dict[str, float]:
    """Return the mean and the spread of log size, in which darkness scales a subpixel stain."""
    sizes = np.log(stains["a"] * stains["b"] * _get_darkness(stains)).to_numpy(float) / 2
    return {"mean_log_size": sizes.mean(), "log_size_spread": np.log(sizes.std() + 0.01)}


@feature_set()
def spacing(stains: "pd.DataFrame") -> dict[str, float]:
    """Return the mean and the spread of the log distance to each stain's third neighbour."""
    gaps = _compute_log_neighbour_distances(get_positions(stains), 3)
    return {"mean_log_gap": gaps.mean(), "log_gap_spread": np.log(gaps.std() + 0.01)}


@feature_set()
def combined(stains: "pd.DataFrame") -> dict[str, float]:
    """Return the circular, size and spacing features together."""
    return circular.function(stains) | size.function(stains) | spacing.function(stains)


@feature_set()
def robust(stains: "pd.DataFrame") -> dict[str, float]:
    """Return size, density, density variation and anisotropy, with low sensitivity to exposure.

    Overexposure and compression erase the faintest stains and distort the shapes of small ones, so
    size and anisotropy are weighted by darkness, and no feature uses a stain's angles.
    """
    darkness, positions = _get_darkness(stains), get_positions(stains)
    areas = (stains["a"] * stains["b"]).to_numpy(float) + _UNRESOLVED_AREA_PX
    gaps = _compute_log_neighbour_distances(positions, _DENSITY_NEIGHBOUR_COUNT)
    return {
        "weighted_log_size": float(np.average(np.log(areas * darkness), weights=darkness**2)) / 2,
        "mean_log_spacing": gaps.mean(),
        "log_spacing_spread": np.log(gaps.std() + 0.01),
        "anisotropy": _compute_anisotropy(positions, darkness, areas),
    }


def compute_features(stains: "pd.DataFrame", set_names: Iterable[str]) -> dict[str, float]:
    """Return the features of `set_names` as {"set: feature": value}; empty if too few stains."""
    if len(stains) < MIN_ELLIPSE_COUNT:
        return {}
    return {
        f"{set_name}{COLUMN_SEPARATOR}{feature}": float(value)
        for set_name in set_names
        for feature, value in FEATURE_SETS.load(set_name).function(stains).items()
    }


def list_feature_columns(table: "pd.DataFrame") -> dict[str, list[str]]:
    """Return the names of the feature columns of `table`, by feature set."""
    columns: dict[str, list[str]] = {}
    for column in table.columns:
        set_name, separator, _ = column.partition(COLUMN_SEPARATOR)
        if separator:
            columns.setdefault(set_name, []).append(column)
    return columns


def split_by_feature_set(table: "pd.DataFrame", pattern_count: int) -> FeatureArrays:
    """Return the features of `table`, in which each pattern's variants are consecutive rows."""
    return {
        set_name: table[columns].to_numpy(float).reshape(pattern_count, -1, len(columns))
        for set_name, columns in list_feature_columns(table).items()
    }


def select_patterns(features: FeatureArrays, index: Any) -> FeatureArrays:
    return {set_name: values[index] for set_name, values in features.items()}


def has_features(features: FeatureArrays) -> Array:
    """Return a mask of the patterns whose unperturbed features are all finite."""
    return np.isfinite(np.hstack([values[:, 0] for values in features.values()])).all(axis=1)


def get_positions(stains: "pd.DataFrame") -> Array:
    return np.column_stack([stains["x"].to_numpy(float), stains["y"].to_numpy(float)])


def compute_convex_hull(positions: Array) -> "ConvexHull":
    """Return the convex hull of `positions`, which are joggled if they are collinear."""
    from scipy.spatial import ConvexHull

    return ConvexHull(positions, qhull_options="QJ")


def _get_darkness(stains: "pd.DataFrame") -> Array:
    """Return each stain's darkness, with the median in place of a missing value."""
    darkness = stains["darkness"].to_numpy(float)
    is_missing = np.isnan(darkness)
    return np.where(is_missing, 1 if is_missing.all() else np.nanmedian(darkness), darkness)


def _compute_log_neighbour_distances(positions: Array, rank: int) -> Array:
    """Return the log distance from each position to its neighbour of `rank`, or to its last."""
    from scipy.spatial import KDTree

    distances = KDTree(positions).query(positions, k=[min(rank + 1, len(positions))])[0]
    return np.log(distances[:, 0] + 1)


def _compute_anisotropy(positions: Array, darkness: Array, areas: Array) -> float:
    """Return the root of the mean resultant length of the axes between pairs of dark stains.

    It is 0 for a round cluster and 1 for a line. A translation edge correction for the convex hull
    keeps the sheet's aspect ratio out of the value for stains that fill the sheet.
    """
    points, hull = positions @ [1, 1j], compute_convex_hull(positions)
    selected = np.argsort(-darkness * areas, kind="stable")[:_ANISOTROPY_STAIN_COUNT]
    first, second = selected[np.array(np.triu_indices(len(selected), 1))]
    offsets = points[first] - points[second]
    lengths = np.abs(offsets)
    # Angles are measured from the longest pair, so that sampling them is rotation invariant.
    axis = np.exp(1j * np.angle(offsets[lengths.argmax()]))
    angles, sample_angles = np.angle(offsets / axis), np.radians(np.arange(180))
    vertices = points[hull.vertices] / axis
    widths = np.ptp((vertices * np.exp(-1j * sample_angles)[:, None]).imag, axis=1)
    max_length = max(
        _MAX_PAIR_WIDTH_FRACTION * widths.min(), np.quantile(lengths, _MIN_PAIR_FRACTION)
    )
    lost_areas = lengths * np.interp(angles, sample_angles, widths, period=np.pi)
    corrections = np.exp(
        np.minimum(_EDGE_CORRECTION_RATE * lost_areas / hull.volume, _MAX_LOG_EDGE_CORRECTION)
    )
    weights = darkness[first] * darkness[second] * corrections * (lengths <= max_length)
    return float(np.sqrt(np.abs(np.average(np.exp(2j * angles), weights=weights))))


def _get_angles(stains: "pd.DataFrame") -> tuple[Array, Array]:
    phi, alpha = np.radians(stains[["phi", "impact_angle"]].to_numpy(float).T)
    return phi, alpha


def _compute_scatter_matrix(stains: "pd.DataFrame") -> Array:
    phi, alpha = _get_angles(stains)
    directions = np.array([np.cos(alpha) * np.cos(phi), np.cos(alpha) * np.sin(phi), np.sin(alpha)])
    return directions @ directions.T / len(phi)


def _compute_scatter_features(scatter: Array) -> dict[str, float]:
    third, second, first = np.linalg.eigvalsh(scatter).clip(1e-9)
    return {
        "logit_t3_over_t2": _compute_logit(third / second),
        "log_det_t": np.log(first * second * third),
    }


def _compute_logit(probability: float) -> float:
    probability = min(max(probability, 1e-4), 1 - 1e-4)
    return float(np.log(probability / (1 - probability)))
