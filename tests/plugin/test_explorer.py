import numpy as np
import pytest
from envi_files import VALUES, write_envi

import napari_hemo as hemo


@pytest.fixture
def explorer(open_dock):
    return open_dock("Cube explorer")


def test_the_spectrum_follows_the_cursor(viewer, explorer, scene, qtbot):
    hemo.show(scene.cube, viewer)
    viewer.cursor.position = (0, 17.2, 39.8)
    qtbot.waitUntil(explorer.plot.isVisible)
    (line,) = explorer.plot.canvas.figure.axes[0].lines
    assert np.array_equal(line.get_ydata(), scene.cube.data[17, 40])
    assert np.array_equal(line.get_xdata(), scene.cube.wavelengths_nm)


def test_painted_regions_are_averaged_and_exported(viewer, explorer, scene, qtbot, tmp_path):
    hemo.show(scene.cube, viewer)
    explorer.paint()
    layer = explorer.regions.value
    layer.paint((20, 20), 1)
    layer.paint((80, 90), 2)
    qtbot.waitUntil(lambda: len(explorer.region_spectra) == 2)
    explorer.export(tmp_path / "regions.csv")
    saved, pixels = (
        hemo.read_spectra(tmp_path / "regions.csv")["region 2"],
        scene.cube.data[layer.data == 2],
    )
    np.testing.assert_allclose(saved.values, pixels.mean(axis=0), rtol=1e-5)
    np.testing.assert_allclose(saved.spread, pixels.std(axis=0), rtol=1e-3)
    layer.undo()
    qtbot.waitUntil(lambda: list(explorer.region_spectra) == ["region 1"])


def test_display_band_selection(viewer, explorer, scene, finish):
    image_layer, _ = hemo.show(scene.cube, viewer)
    for channel in explorer.channels.values():
        channel.value = 30
    channel.native.activated.emit(30)
    finish(explorer)
    assert np.ptp(image_layer.data, axis=2).max() == 0
    assert (
        np.corrcoef(image_layer.data[..., 0].ravel(), scene.cube.data[..., 30].ravel())[0, 1] > 0.97
    )


def test_calibrating_with_references_found_beside_the_cube(viewer, explorer, finish, tmp_path):
    write_envi(tmp_path / "WHITEREF_a.raw", np.full_like(VALUES, 200))
    hemo.show(write_envi(tmp_path / "a.raw"), viewer)
    assert "WHITEREF_a.hdr" in explorer.calibration.reference_label.text()
    explorer.calibration.reflectance.value = "50%"
    explorer.calibration.calibrate_button.click()
    assert finish(explorer) == "Added a reflectance."
    np.testing.assert_allclose(
        viewer.layers["a reflectance bands"].data[1], VALUES[..., 1] / 400, 1e-6
    )
    explorer.save_cube(tmp_path / "out.hdr")
    finish(explorer)
    np.testing.assert_allclose(hemo.open_cube(tmp_path / "out.hdr").data, VALUES / 400, 1e-6)


def test_one_cubes_calibration_is_not_used_on_the_next(viewer, explorer, finish, tmp_path):
    for name, level in (("a", 400), ("b", 200)):
        write_envi(tmp_path / f"WHITEREF_{name}.raw", np.full_like(VALUES, level // 2))
        write_envi(tmp_path / f"{name}.raw")
    hemo.show(tmp_path / "a.raw", viewer)
    explorer.calibration.white.add_file(tmp_path / "WHITEREF_a.raw")
    explorer.calibration.reflectance.value = "0.18"
    hemo.show(tmp_path / "b.raw", viewer)
    explorer.calibration.calibrate_button.click()
    finish(explorer)
    np.testing.assert_allclose(explorer.sources.source.read(), VALUES / 100, 1e-6)


def test_calibrating_with_a_painted_panel(viewer, explorer, finish):
    hemo.show(hemo.Cube(VALUES), viewer)
    explorer.calibration.calibrate_button.click()
    assert "No white reference" in finish(explorer)
    panel = explorer.calibration.white.value = explorer.sources.paint("panel")
    panel.data[3, 4] = 1
    explorer.calibration.calibrate_button.click()
    finish(explorer)
    np.testing.assert_allclose(explorer.sources.source.read(), VALUES / VALUES[3, 4], 1e-6)


def test_regions_and_display_bands_belong_to_their_cube(viewer, explorer, qtbot, finish, tmp_path):
    image_layers = []
    for name, values in (("a", VALUES), ("b", VALUES[::-1] * 2)):
        image_layers.append(hemo.show(hemo.Cube(values, name=name), viewer)[0])
        assert explorer.regions.value is None
        explorer.paint()
        explorer.regions.value.data[len(image_layers), 0] = 1
        explorer.channels["Red"].value = len(image_layers) - 1
        explorer.redisplay()
        finish(explorer)
    qtbot.waitUntil(lambda: not image_layers[0].visible)
    explorer.save_cube(tmp_path / "b.hdr")
    explorer.sources.value = image_layers[0]
    finish(explorer)
    assert np.array_equal(explorer.region_spectra["region 1"].values, VALUES[1, 0])
    assert explorer.channels["Red"].value == 0
    assert np.array_equal(hemo.open_cube(tmp_path / "b.hdr").data, VALUES[::-1] * 2)


def test_closing_the_second_cube_shows_the_first_again(viewer, explorer, qtbot):
    first, second = (hemo.show(hemo.Cube(VALUES, name=name), viewer) for name in "ab")
    qtbot.waitUntil(lambda: not first[0].visible)
    for layer in second:
        viewer.layers.remove(layer)
    qtbot.waitUntil(lambda: first[0].visible)
