"""Unsupervised vein enhancement."""

import numpy as np

from napari_hemo.core.progress import Progress, ignore_progress
from napari_hemo.core.spectrum import Array
from napari_hemo.imaging.filters import compute_distance_transform, upsample_image
from napari_hemo.imaging.smoothing import inpaint_image
from napari_hemo.io.photographs import Image, as_image, is_photograph
from napari_hemo.veins.bands import Bands
from napari_hemo.veins.ridges import Curvature, compute_trough_depth
from napari_hemo.veins.spatial import compute_default_shrink_factor
from napari_hemo.veins.stack import LimbRule, load_stack


def enhance(image: Image, *, progress: Progress = ignore_progress) -> Array:
    """Compute a multiscale Hessian ridge response on the limb, from 0 to 1.

    It is not a segmentation: creases, shadows and thick hairs also respond.
    """
    cube = as_image(image)
    bands = Bands.from_cubes([cube], None)
    stack = load_stack(
        bands.create_reading(cube), bands, compute_default_shrink_factor(cube), progress
    )
    limb = LimbRule.create_strict(cube).segment_limb(stack)
    if limb.mean() < 0.02:
        # Raw counts need not look red.
        limb = LimbRule(redness=-np.inf).segment_limb(stack)
    intensity = stack.brightness
    if is_photograph(cube):
        # The darkest channel is the one that is least often clipped.
        intensity = np.exp(stack.logs[..., stack.logs[limb].mean(axis=0).argmin()])
    intensity = np.where(limb, intensity, inpaint_image(intensity, limb))
    depth = compute_distance_transform(limb)
    lines = np.zeros_like(intensity)
    for sigma in (2, 3.5, 6):
        curvature = Curvature(intensity, sigma)
        line = curvature.across - np.abs(curvature.along) - 0.7 * curvature.slope
        np.maximum(lines, line * np.clip(depth / sigma - 1, 0, 1), out=lines)
    lines = np.minimum(lines, compute_trough_depth(intensity))
    upper_limit = max(float(np.quantile(lines[limb], 0.975)), 1e-4)
    return upsample_image(np.minimum(lines / upper_limit, 1), stack.factor, cube.shape)
