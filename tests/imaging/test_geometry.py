import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from scipy import ndimage

from napari_hemo.imaging.ellipses import Ellipses, compute_scatter_matrices, fit_ellipses
from napari_hemo.imaging.outlines import Outlines
from napari_hemo.imaging.run_length import Runs, decode_pixel_keys

masks = arrays(bool, array_shapes(min_dims=2, max_dims=2, max_side=12), fill=st.nothing()).map(
    lambda mask: np.pad(mask, 1)
)
ellipses = st.tuples(
    st.floats(25, 35), st.floats(25, 35), st.floats(1, 20), st.floats(0.15, 0.95), st.floats(0, 3.1)
).map(
    lambda values: Ellipses(
        *(
            np.array([value])
            for value in (
                values[0] + 1j * values[1],
                values[2],
                values[2] * values[3],
                np.exp(1j * values[4]),
            )
        )
    )
)


def rasterise_runs(runs, shape, values=True):
    image = np.zeros(shape, np.asarray(values).dtype)
    image[decode_pixel_keys(runs.keys)] = (
        np.repeat(values, runs.lengths) if np.ndim(values) else values
    )
    return image


@given(masks)
def test_operations_on_runs_equal_scipys(mask):
    runs = Runs.from_mask(mask)
    assert np.array_equal(rasterise_runs(runs.erode(), mask.shape), ndimage.binary_erosion(mask))
    assert np.array_equal(rasterise_runs(runs.dilate(), mask.shape), ndimage.binary_dilation(mask))
    assert np.array_equal(
        rasterise_runs(runs.find_holes(), mask.shape), ndimage.binary_fill_holes(mask) & ~mask
    )
    assert np.array_equal(
        rasterise_runs(runs, mask.shape, runs.label_regions() + 1),
        ndimage.label(mask, np.ones((3, 3)))[0],
    )
    keep = np.arange(mask.sum()) % 3 > 0
    assert np.array_equal(runs.select_pixels(keep).keys, runs.keys[keep])


@given(masks)
def test_ordered_outlines_are_closed_loops_that_enclose_the_mask(mask):
    runs = Runs.from_mask(mask)
    outlines, lengths = Outlines.from_runs(runs, runs.label_regions()).trace_loops()
    edges = sum(np.count_nonzero(np.diff(mask, axis=axis)) for axis in (0, 1))
    assert lengths.sum() == edges
    for loop in np.split(outlines.points, np.cumsum(lengths))[:-1]:
        assert np.abs(loop - np.roll(loop, 1)).max() <= 1


@given(ellipses)
def test_drawing_and_fitting_an_ellipse(ellipse):
    y, x = np.mgrid[:60, :60]
    local = (x + 1j * y - ellipse.centres) / ellipse.axes
    radius = np.hypot(local.real / ellipse.a, local.imag / ellipse.b)
    is_off_boundary = np.abs(radius - 1) > 1e-6
    assert np.array_equal(
        rasterise_runs(ellipse.rasterise()[0], (60, 60))[is_off_boundary],
        (radius < 1)[is_off_boundary],
    )
    arc = ellipse.sample_boundaries(40)[0, :25] - 30 - 30j
    fitted, rms_residual = fit_ellipses(compute_scatter_matrices(arc, np.zeros(25, int), 1))
    assert (fitted.centres + 30 + 30j, fitted.a, fitted.b, fitted.axes**2) == tuple(
        pytest.approx(expected, abs=1e-2)
        for expected in (ellipse.centres, ellipse.a, ellipse.b, ellipse.axes**2)
    )
    assert rms_residual < 1e-2


@pytest.mark.parametrize("seed", range(8))
def test_unmatched_points_equal_brute_force_search(seed):
    from scipy.spatial.distance import cdist

    from napari_hemo.imaging.outlines import Outlines
    from napari_hemo.imaging.run_length import Runs

    masks = np.random.default_rng(seed).random((2, 40, 40)) < 0.02
    first, second = (
        Outlines.from_runs(runs := Runs.from_mask(mask), np.zeros(len(runs), int)) for mask in masks
    )
    distances = cdist(*(outlines.points[:, None].view(float) for outlines in (first, second))).min(
        axis=1
    )
    assert len(first.find_unmatched_points(second, 5.0)) == np.count_nonzero(distances > 5)
