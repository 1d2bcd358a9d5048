import dask.array as da
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import napari_hemo as hemo
from napari_hemo.core.bands import select_bands, select_usable_bands
from napari_hemo.core.bandstack import create_band_stack
from napari_hemo.core.statistics import compute_positive_medians

VALUES = np.random.default_rng(0).uniform(100, 900, (9, 7, 12))
NM = np.arange(400, 1000, 50)


@pytest.mark.parametrize("bad", [np.ones((3, 3)), np.ones((0, 3, 3)), np.ones((2, 2, 2), complex)])
def test_cube_requires_real_three_dimensional_data(bad):
    with pytest.raises(hemo.HemoError, match="lines, samples, bands"):
        hemo.Cube(bad)


def test_wavelength_count_must_match_band_count():
    with pytest.raises(hemo.HemoError, match="12 bands"):
        hemo.Cube(VALUES, NM[1:])


@pytest.mark.parametrize("wrap", [np.asarray, np.asfortranarray, lambda x: da.from_array(x, 4)])
def test_windows_points_and_projections_agree(wrap):
    cube = hemo.Cube(wrap(VALUES), gains=np.arange(12) + 1, offsets=np.arange(12))
    expected, bands = VALUES * (np.arange(12) + 1) + np.arange(12), np.array([1, 2, 5, 11])
    np.testing.assert_allclose(cube.read(slice(2, 5), bands=bands), expected[2:5, :, bands], 1e-6)
    points = np.array([0, 0, 8]), np.array([1, 6, 3])
    np.testing.assert_allclose(cube.read(*points)[0], expected[points], 1e-6)
    projected = cube.project(slice(2, 5), bands, np.arange(4.0))
    np.testing.assert_allclose(projected, expected[2:5, :, bands] @ np.arange(4.0), 1e-5)


def test_the_band_stack_of_a_lazy_cube_holds_its_measurements():
    cube = hemo.Cube(da.from_array(VALUES, 4), gains=np.full(12, 2))
    np.testing.assert_allclose(create_band_stack(cube)[-1, 2:], 2 * VALUES[2:, :, -1], 1e-6)


@pytest.mark.parametrize("ceiling", [1023, 4095, 65535])
def test_saturation_is_recognised_at_a_sensors_ceiling(ceiling):
    values = VALUES.astype("u2")
    values[3, 4, 5:7] = ceiling
    assert np.argwhere(np.isnan(hemo.Cube(values).read())).tolist() == [[3, 4, 5], [3, 4, 6]]


def test_ceiling_below_the_maximum_value_is_ignored():
    values = VALUES.astype("u2")
    values[3, 4, 5], values[0, 0, 0] = 4095, 5000
    assert np.isfinite(hemo.Cube(values).read()).all()


@given(
    arrays("f4", st.tuples(st.integers(1, 5), st.integers(2, 40)), elements=st.integers(-20, 99))
)
def test_medians_equal_numpys(pixels):
    expected = np.median(pixels, axis=1)
    np.testing.assert_array_equal(
        compute_positive_medians(pixels), np.where(expected > 0, expected, np.nan)
    )


@pytest.mark.parametrize(
    ("choice", "bands"),
    [
        ("0-2, 7", [0, 1, 2, 7]),
        ("450-560 NM", [1, 2, 3]),
        ([3, 1], [1, 3]),
        (NM > 880, [10, 11]),
        (range(2), [0, 1]),
    ],
)
def test_select_bands(choice, bands):
    assert select_bands(hemo.Cube(VALUES, NM), choice).tolist() == bands


@pytest.mark.parametrize("choice", ["450-900", "5-2", "red", [12], [-1], [0.5], "0-" + "9" * 30])
def test_invalid_band_selection_raises(choice):
    with pytest.raises(hemo.HemoError):
        select_bands(hemo.Cube(VALUES, NM), choice)


def test_bad_empty_and_constant_bands_are_not_used():
    values = VALUES.copy()
    values[..., 1], values[1:, :, 2] = 5, np.nan
    assert select_usable_bands(hemo.Cube(values, good_bands=NM > 400)).tolist() == list(
        range(3, 12)
    )


def test_region_spectra():
    values, labels = VALUES.copy(), np.arange(63).reshape(9, 7) % 3 * 4
    values[0, 1, 0] = np.nan
    actual = hemo.region_spectra(hemo.Cube(values, NM), labels)
    assert list(actual) == [4, 8]
    np.testing.assert_allclose(actual[4].values, np.nanmean(values[labels == 4], axis=0), 1e-6)
    np.testing.assert_allclose(actual[4].spread, np.nanstd(values[labels == 4], axis=0), 1e-5)


def test_resampling_averages_under_a_wide_band_and_keeps_gaps():
    nm = np.arange(400.0, 701)
    line = np.exp(-0.5 * ((nm - 500) / 4) ** 2)
    line[250:260] = np.nan
    actual = hemo.Spectrum(nm, line).resample([500, 655, 710], np.full(3, 20.0))
    # Two Gaussians convolve to one whose variance is the sum of theirs.
    np.testing.assert_allclose(actual, [4 / np.hypot(4, 20 / 2.3548), np.nan, np.nan], 1e-4)
