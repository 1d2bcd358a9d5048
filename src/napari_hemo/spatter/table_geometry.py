"""The surfaces and directions of travel that another program's stain table implies."""

from itertools import combinations

import numpy as np

from napari_hemo.core.spectrum import Array
from napari_hemo.spatter.source_fitting import sample_indices
from napari_hemo.spatter.surfaces import DOWN

# A stain lies on a plane within the first distance, and on its skirting within the second.
_PLANE_TOLERANCE_CM, SURFACE_TOLERANCE_CM = 1.0, 3.0
# The rounding of exported values stays within this error of an impact angle's sine.
_SINE_TOLERANCE = 0.03
_MIN_PLANE_STAIN_COUNT, _MAX_PLANE_COUNT, _MAX_TRIAL_STAIN_COUNT = 3, 20, 40


def find_normal(positions: Array, velocities: Array, impact_angles: Array) -> Array | None:
    """Return the normal of a plane through `positions` that unit `velocities` meet at these angles.

    A coordinate axis is preferred, because two stains cannot determine a plane alone.
    """
    offsets = positions - positions.mean(axis=0)
    # In these units every residual should be under 1.
    design = np.vstack([-velocities / _SINE_TOLERANCE, offsets / SURFACE_TOLERANCE_CM])
    target = np.append(np.sin(np.radians(impact_angles)) / _SINE_TOLERANCE, np.zeros(len(offsets)))
    fitted, _, rank, _ = np.linalg.lstsq(design, target, rcond=1e-3)
    candidates = [*np.eye(3), *-np.eye(3), *[fitted / np.linalg.norm(fitted)] * int(rank == 3)]
    errors = np.array([np.quantile(np.abs(design @ normal - target), 0.9) for normal in candidates])
    best = errors[:6].argmin() if errors[:6].min() < 1 / 3 else errors.argmin()
    return candidates[best] if errors[best] < 1 else None


def find_planes(positions: Array) -> tuple[Array, Array]:
    """Return a point and the inward normal of each vertical or horizontal plane that has stains."""
    points: list[Array] = []
    normals, remaining = [], positions
    while len(remaining) >= _MIN_PLANE_STAIN_COUNT and len(points) < _MAX_PLANE_COUNT:
        sample = remaining[sample_indices(len(remaining), _MAX_TRIAL_STAIN_COUNT)]
        trials = [(point, DOWN) for point in sample]
        for first, second in combinations(sample, 2):
            if length := np.linalg.norm(normal := np.cross(second - first, DOWN)):
                trials.append((first, normal / length))
        masks = (np.abs((remaining - point) @ n) < _PLANE_TOLERANCE_CM for point, n in trials)
        index, is_inlier = max(enumerate(masks), key=lambda trial: trial[1].sum())
        inliers, remaining = remaining[is_inlier], remaining[~is_inlier]
        if len(inliers) < _MIN_PLANE_STAIN_COUNT:
            break
        is_level = index < len(sample)
        across = np.linalg.eigh(np.cov(inliers[:, :2].T))[1][:, 0]
        points.append(inliers.mean(axis=0))
        normals.append(
            _orient_inwards(points[-1], DOWN if is_level else np.append(across, 0), positions)
        )
    return np.array(points), np.array(normals)


def _orient_inwards(point: Array, normal: Array, positions: Array) -> Array:
    """Face a plane towards the other stains, or else (0, 0, 0), or else along the positive axis."""
    for heights in ((positions - point) @ normal, np.array([-point @ normal])):
        if vote := np.sign(heights[np.abs(heights) > SURFACE_TOLERANCE_CM]).sum():
            return np.sign(vote) * normal
    return np.sign(normal[np.abs(normal).argmax()]) * normal


def compute_wall_velocities(
    positions: Array, normal: Array, impact_angles: Array, gamma_degrees: Array
) -> Array:
    """Return unit velocities on a wall, from angles that are 90 degrees for upward travel.

    The table does not say whether they turn clockwise. The sense in which the drops diverge
    horizontally is taken, which holds for every point source.
    """
    right, alpha, gamma = np.cross(-DOWN, normal), *np.radians([impact_angles, gamma_degrees])
    across, along = np.cos(alpha) * np.cos(gamma), positions @ right
    across *= -1 if (along - along.mean()) @ across < 0 else 1
    upward = np.cos(alpha) * np.sin(gamma)
    return np.outer(across, right) - np.outer(upward, DOWN) - np.outer(np.sin(alpha), normal)
