"""Gaussian filters and resampling, through OpenCV."""

import cv2
import numpy as np

from napari_hemo.core.spectrum import Array

_MAX_DIRECT_SIGMA = 6
_ORIENTATION_COUNT = 12


def blur_gaussian(image: Array, sigma: float) -> Array:
    """Apply a Gaussian blur. A large `sigma` is applied to a downsampled copy for speed."""
    factor = int(sigma / 3)
    if sigma <= _MAX_DIRECT_SIGMA or min(image.shape[:2]) < 2 * factor:
        blurred = cv2.GaussianBlur(image, (0, 0), sigma, borderType=cv2.BORDER_REFLECT)
        return blurred.reshape(image.shape)
    downsampled = blur_gaussian(shrink(image, factor), float(np.sqrt((sigma / factor) ** 2 - 0.25)))
    return upsample_image(downsampled, factor, image.shape)


def shrink(image: Array, factor: int) -> Array:
    """Downsample by averaging blocks of `factor` pixels a side, with edge padding."""
    if factor == 1:
        return image
    padding = [(0, -length % factor * (axis < 2)) for axis, length in enumerate(image.shape)]
    padded = np.pad(image, padding, mode="edge") if np.any(padding) else image
    return resize(padded, (padded.shape[0] // factor, padded.shape[1] // factor))


def upsample_image(image: Array, factor: int, shape: tuple[int, ...]) -> Array:
    """Undo `shrink`, by linear interpolation."""
    if factor == 1:
        return image
    return resize(image, (image.shape[0] * factor, image.shape[1] * factor))[: shape[0], : shape[1]]


def resize(image: Array, shape: tuple[int, ...]) -> Array:
    """Resize to `shape`, by area averaging when downsampling and linearly otherwise."""
    interpolation = cv2.INTER_AREA if shape[0] < image.shape[0] else cv2.INTER_LINEAR
    return cv2.resize(image, (shape[1], shape[0]), interpolation=interpolation).reshape(
        *shape[:2], *image.shape[2:]
    )


def filter_oriented_gaussian(
    image: Array, width: float, length: float, *, curvature: bool = False
) -> Array:
    """Filter with oriented Gaussian kernels, with the orientations on a new first axis.

    With `curvature`, return the second derivative across each orientation instead.
    """
    radius = int(2.5 * length)
    y, x = np.mgrid[-radius : radius + 1, -radius : radius + 1]
    # Correlate in the frequency domain, reusing the image's DFT for every orientation.
    padding = [cv2.getOptimalDFTSize(size + 2 * radius) - size - radius for size in image.shape]
    padded = cv2.copyMakeBorder(
        image, radius, padding[0], radius, padding[1], cv2.BORDER_REFLECT_101
    )
    spectrum, padded_kernel = cv2.dft(padded), np.zeros_like(padded)
    filtered = np.empty((_ORIENTATION_COUNT, *image.shape), np.float32)
    for index, angle in enumerate(np.arange(_ORIENTATION_COUNT) * np.pi / _ORIENTATION_COUNT):
        rotated = (x + 1j * y) * np.exp(-1j * angle)
        kernel = np.exp(-0.5 * ((rotated.real / length) ** 2 + (rotated.imag / width) ** 2))
        kernel /= kernel.sum()
        if curvature:
            kernel *= (rotated.imag / width) ** 2 - 1
            kernel -= kernel.mean()
        padded_kernel[: len(kernel), : len(kernel)] = kernel
        product = cv2.mulSpectrums(
            spectrum, cv2.dft(padded_kernel, nonzeroRows=len(kernel)), 0, conjB=True
        )
        response = cv2.idft(product, flags=cv2.DFT_SCALE, nonzeroRows=len(image))
        filtered[index] = response[: image.shape[0], : image.shape[1]]
    return filtered


def compute_distance_transform(mask: Array) -> Array:
    """Return the Euclidean distance transform of `mask`, ignoring the image border."""
    return cv2.distanceTransform(mask.astype(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)


def smooth_noise(rng: np.random.Generator, shape: tuple[int, ...], sigma: float) -> Array:
    """Return a unit-variance Gaussian random field with correlation length `sigma` pixels."""
    factor = max(1, int(sigma / 1.5))
    coarse = rng.standard_normal([-(-length // factor) + 8 for length in shape], np.float32)
    width = max(0.3, sigma / factor)
    field = blur_gaussian(coarse, width)[4:-4, 4:-4] * np.float32(
        max(1, 2 * np.sqrt(np.pi) * width)
    )
    return upsample_image(field, factor, shape)
