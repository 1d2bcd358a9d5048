"""Hessian ridge features, which distinguish dark lines from edges, spots and hairs."""

from collections.abc import Iterator

import cv2
import numpy as np

from napari_hemo.core.spectrum import Array
from napari_hemo.core.statistics import compute_logistic
from napari_hemo.imaging.filters import blur_gaussian, filter_oriented_gaussian

SCALES = (1, 2, 3.5, 6, 12)
_VEIN_SCALES = (2, 3.5)
N_FEATURES = 3 * len(SCALES) + 2 * len(_VEIN_SCALES)
N_ESSENTIAL = len(SCALES) + 4 * len(_VEIN_SCALES)
_MAX_VEIN_WIDTH_PX = 31
# The contrast beyond which features grow only as its logarithm.
_CONTRAST_SCALE = 0.004


class Curvature:
    """Scale-normalised Gaussian derivatives of an image at scale `sigma`."""

    def __init__(self, image: Array, sigma: float) -> None:
        self._blurred, self._sigma = blur_gaussian(image, sigma), sigma
        xx, yy = self._compute_derivative(2, 0) / 2, self._compute_derivative(0, 2) / 2
        self.mean, self.axial, self.diagonal = xx + yy, xx - yy, self._compute_derivative(1, 1)
        self.anisotropy = _compute_magnitude(self.axial, self.diagonal)

    @property
    def across(self) -> Array:
        """The larger Hessian eigenvalue, which is high on a dark line."""
        return self.mean + self.anisotropy

    @property
    def along(self) -> Array:
        """The smaller Hessian eigenvalue, which is high on a dark spot and near 0 on a line."""
        return self.mean - self.anisotropy

    @property
    def slope(self) -> Array:
        return _compute_magnitude(self._compute_derivative(1, 0), self._compute_derivative(0, 1))

    def _compute_derivative(self, x: int, y: int) -> Array:
        scale = self._sigma ** (x + y) / 2 ** (x % 2 + y % 2)
        return cv2.Sobel(
            self._blurred, -1, x, y, ksize=1, scale=scale, borderType=cv2.BORDER_REFLECT
        )


def compute_ridge_features(image: Array) -> list[Array]:
    """Return the ridge curvature per scale, then vein-scale features, then other-scale ones."""
    across, vein_scale_features, other_scale_features = [], [], []
    for sigma in SCALES:
        curvature = Curvature(image, sigma)
        across.append(curvature.across)
        if sigma in _VEIN_SCALES:
            # Orientation coherence over a larger window, and local ridge energy.
            smoothed_orientation = (
                blur_gaussian(component, 2.5 * sigma)
                for component in (curvature.axial, curvature.diagonal)
            )
            local_energy = blur_gaussian(np.abs(across[-1]), 4 * sigma)
            vein_scale_features += [
                curvature.along,
                curvature.slope,
                _compute_magnitude(*smoothed_orientation),
                local_energy,
            ]
        else:
            other_scale_features += [curvature.along, curvature.slope]
    return [
        _compute_arcsinh(feature * np.float32(1 / _CONTRAST_SCALE))
        for feature in (*across, *vein_scale_features, *other_scale_features)
    ]


def compute_trough_depth(image: Array) -> Array:
    """Compute the morphological black top-hat, which is 0 on edges and gradients."""
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (_MAX_VEIN_WIDTH_PX, _MAX_VEIN_WIDTH_PX))
    return cv2.morphologyEx(blur_gaussian(image, 1.5), cv2.MORPH_BLACKHAT, disc)


def compute_contrast(image: Array) -> Array:
    """Compute a difference of Gaussians, which removes illumination and skin tone."""
    return blur_gaussian(image, 1.5) - blur_gaussian(image, 14)


def iter_context_features(score: Array) -> Iterator[Array]:
    """Yield auto-context features: isotropic and oriented filters of the first-pass `score`."""
    probability = compute_logistic(score)
    yield np.clip(score, -4.6, 4.6)
    yield from (blur_gaussian(probability, sigma) for sigma in (1.5, 3, 6, 16))
    for width, length, curvature in ((1, 5, False), (1.5, 12, False), (2, 7, True)):
        lines = filter_oriented_gaussian(probability, width, length, curvature=curvature)
        yield from (lines.max(axis=0), lines.min(axis=0))


def _compute_magnitude(x: Array, y: Array) -> Array:
    return np.sqrt(x * x + y * y)


def _compute_arcsinh(values: Array) -> Array:
    """Compute arcsinh through `log`, since `np.arcsinh` is not vectorised on most processors."""
    return np.copysign(np.log(np.abs(values) + np.sqrt(values * values + 1)), values)
