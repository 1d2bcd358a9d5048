import numpy as np
import pytest

import napari_hemo as hemo

RNG = np.random.default_rng(1)
NM = np.linspace(450, 900, 10)
TRUE = RNG.uniform(0.1, 0.9, (8, 6, 10))
LAMP, DARK = RNG.uniform(500, 900, (6, 10)), RNG.uniform(10, 30, (6, 10))


def create_cube(values):
    return hemo.Cube(values, NM)


def test_white_and_dark_references_recover_reflectance():
    white, dark = create_cube(np.stack([LAMP * 0.5 + DARK] * 3)), create_cube(DARK[None])
    calibrated = hemo.calibrate(create_cube(TRUE * LAMP + DARK), white, dark, panel_reflectance=0.5)
    np.testing.assert_allclose(calibrated.read(), TRUE, rtol=1e-5)
    np.testing.assert_allclose(
        calibrated.read(np.array([1, 7]), np.array([5, 2]))[0], TRUE[[1, 7], [5, 2]], 1e-5
    )
    with pytest.raises(hemo.HemoError, match="already calibrated"):
        hemo.calibrate(calibrated, white)
    with pytest.raises(hemo.HemoError, match="swapped"):
        hemo.calibrate(create_cube(TRUE), dark, white)
    with pytest.raises(hemo.HemoError, match="between 0 and 1"):
        hemo.calibrate(create_cube(TRUE), white, panel_reflectance=18)
    with pytest.raises(hemo.HemoError, match="5 samples"):
        hemo.calibrate(create_cube(TRUE), create_cube(LAMP[None, :5]))


def test_a_painted_panel_recovers_reflectance():
    true, panel = TRUE.copy(), np.zeros((8, 6), bool)
    panel[:2, :3], grey = True, hemo.Spectrum([400, 1000], [0.2, 0.14])
    true[panel] = grey.resample(NM)
    calibrated = hemo.calibrate(
        create_cube(true * LAMP[0] + DARK), panel, create_cube(DARK[None]), panel_reflectance=grey
    )
    np.testing.assert_allclose(calibrated.read(), true, rtol=1e-5)


def test_a_dead_sensor_element_gives_no_value():
    white = LAMP.copy()
    white[2, 3] = 0
    missing = np.isnan(hemo.calibrate(create_cube(TRUE), create_cube(white[None])).read())
    assert missing[:, 2, 3].all()
    assert missing.sum() == 8


@pytest.mark.parametrize("panel_lines", [8, 3])
def test_the_grey_panel_correction_is_the_papers_equation(panel_lines):
    panel = RNG.uniform(0.16, 0.2, (panel_lines, 6, 10))
    g = panel if panel_lines == 8 else panel.mean(axis=0, keepdims=True)
    expected = TRUE - (g - 0.18) * (np.median(TRUE, axis=2) / np.median(g, axis=2))[..., None]
    corrected = hemo.correct_with_grey_panel(create_cube(TRUE), create_cube(panel))
    np.testing.assert_allclose(corrected.read(bands=[2, 7]), expected[..., [2, 7]], rtol=1e-4)
    points = np.array([1, 7]), np.array([5, 2])
    np.testing.assert_allclose(corrected.read(*points)[0], expected[points], rtol=1e-4)
    with pytest.raises(hemo.HemoError, match="calibrate"):
        hemo.correct_with_grey_panel(create_cube(TRUE), create_cube(panel * 4000))
