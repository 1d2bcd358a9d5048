import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from scipy import ndimage

from napari_hemo.imaging.filters import filter_oriented_gaussian
from napari_hemo.imaging.regions import (
    compute_region_quantiles,
    dilate_square,
    find_holes,
    label_regions,
)
from napari_hemo.imaging.smoothing import inpaint_image, smooth

images = arrays("f4", array_shapes(min_dims=2, max_dims=2, max_side=9), elements=st.integers(0, 5))


@given(images)
def test_filters_equal_scipys(image):
    kernel = np.outer([1, 2, 1], [1, 2, 1]) / 16
    np.testing.assert_allclose(smooth(image), ndimage.convolve(image, kernel, mode="nearest"))
    assert np.array_equal(dilate_square(image, 2), ndimage.maximum_filter(image, 5))
    assert np.array_equal(
        find_holes(image > 1), ndimage.binary_fill_holes(image > 1) & (image <= 1)
    )


@given(images)
def test_quantiles_equal_numpys(image):
    labels = label_regions(image > 1)
    regions = (image[labels == n + 1] for n in range(labels.max()))
    expected = [np.quantile(values, 0.75, method="higher") for values in regions]
    assert compute_region_quantiles(labels, image, 0.75).tolist() == expected


def test_regions_are_numbered_as_scipy_numbers_them():
    mask = np.random.default_rng(0).random((701, 903)) < 0.35
    for view in (mask, mask.T, mask[::2, ::3]):
        assert np.array_equal(label_regions(view), ndimage.label(view, np.ones((3, 3)))[0])


@pytest.mark.parametrize("shape", [(90, 131), (7, 5)])
def test_line_filters_equal_scipys(shape):
    image = np.random.default_rng(0).random(shape, np.float32)
    y, x = np.mgrid[-12:13, -12:13]
    kernel = np.exp(-((x + y) ** 2) / 100 - (y - x) ** 2 / 4)
    expected = ndimage.correlate(image, kernel / kernel.sum(), mode="mirror")
    np.testing.assert_allclose(filter_oriented_gaussian(image, 1, 5)[3], expected, atol=1e-5)


def test_inpainting_uses_the_nearest_valid_pixels():
    image, valid_mask = np.zeros((64, 64), "f4"), np.ones((64, 64), bool)
    image[:, 32:], valid_mask[24:40, 6:18], valid_mask[24:40, 46:58] = 1, False, False
    filled = inpaint_image(np.where(valid_mask, image, np.nan), valid_mask)
    assert np.abs(filled - image)[~valid_mask].max() < 0.05
