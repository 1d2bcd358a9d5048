"""Transforms, axis labels, wavelengths and scales, from a layer to its results."""

import numpy as np
import pytest
from PIL import Image

import napari_hemo as hemo

TRANSFORM = {
    "rotate": 30,
    "scale": (2, 2),
    "translate": (5, -9),
    "affine": [[0, 0.05, 3], [0.05, 0, 1], [0, 0, 1]],
    "units": ("mm", "mm"),
}


def assert_aligned(layers, source):
    assert layers
    for layer in layers:
        for point in ((0, 0), (7, 60)):
            actual = layer.data_to_world((0,) * (layer.ndim - 2) + point)[-2:]
            expected = source.data_to_world((0,) * (source.ndim - 2) + point)[-2:]
            np.testing.assert_allclose(actual, expected, atol=1e-6)


@pytest.mark.parametrize("name", ["Stain outline", "Spatter analysis"])
def test_results_share_the_whole_transform(name, viewer, open_dock, stain):
    layer, dock = viewer.add_image(stain.picture, **TRANSFORM), open_dock(name)
    dock.run()
    dock.wait()
    assert dock.result.mm_per_px == pytest.approx(0.1)
    assert dock.result.scale_source == "the layer's units"
    dock.scale.mark_ruler()
    assert_aligned([*dock.result_layers, dock.shape_input.layer], layer)
    dock.options.set_values({"dpi": 127})
    dock.run()
    dock.wait()
    assert_aligned(dock.result_layers, layer)
    assert np.hypot(
        *np.subtract(layer.data_to_world((0, 1)), layer.data_to_world((0, 0)))
    ) == pytest.approx(0.2)


def test_a_sheared_layer_gives_no_size(viewer, open_dock, stain):
    viewer.add_image(stain.picture, shear=[0.3], units=("mm", "mm"))
    with pytest.raises(hemo.HemoError, match="not square"):
        open_dock("Stain outline").run()


def test_a_rotated_cube_and_its_strokes(viewer, open_dock, scene):
    image_layer, _ = hemo.show(scene.cube, viewer)
    image_layer.rotate, image_layer.shear = 20, [0.1]
    dock = open_dock("Blood detection")
    dock.run()
    dock.wait()
    assert_aligned([*dock.result_layers, dock.sources.paint("target")], image_layer)


def test_labelled_axes_and_typed_wavelengths(viewer, open_dock, scene, tmp_path):
    layer = viewer.add_image(scene.cube.data, axis_labels=("y", "x", "wavelength"), rgb=False)
    layer.save(str(tmp_path / "a.hdr"), plugin="napari-hemo")
    assert hemo.open_cube(tmp_path / "a.hdr").shape == scene.cube.shape
    dock = open_dock("Blood detection")
    dock.options.set_values({"wavelengths_nm": scene.cube.wavelengths_nm})
    dock.run()
    dock.wait()
    np.testing.assert_array_equal(dock.result.mask, hemo.blood.detect(scene.cube).mask)
    assert dock.sources.value.data.shape[:2] == dock.result.mask.shape


def test_wavelengths_set_in_the_explorer_hold_for_other_docks(
    viewer, drop, open_dock, scene, tmp_path
):
    np.save(tmp_path / "a.npy", np.moveaxis(scene.cube.data, 2, 0))
    drop(tmp_path / "a.npy")
    explorer, dock = open_dock("Cube explorer"), open_dock("Blood detection")
    explorer.options.set_values({"wavelengths_nm": scene.cube.wavelengths_nm})
    explorer.set_wavelengths()
    assert scene.cube.summary in explorer.about.text()
    dock.run()
    dock.wait()
    np.testing.assert_array_equal(dock.result.mask, hemo.blood.detect(scene.cube).mask)
    assert hemo.rerun(dock.result.save(tmp_path / "out")).is_same


@pytest.mark.parametrize("name", ["Stain outline", "Spatter analysis"])
def test_a_bare_tag_is_used_after_one_click(name, drop, open_dock, stain, tmp_path):
    Image.fromarray(stain.picture).save(tmp_path / "a.png", dpi=(300, 300))
    drop(tmp_path / "a.png")
    dock = open_dock(name)
    dock.run()
    dock.wait()
    assert dock.result.mm_per_px is None
    assert dock.scale.tag_button.text() == "Use the file's 300 dpi"
    dock.scale.tag_button.click()
    dock.wait()
    assert "300 dpi, from the file's density tag, confirmed by the user" in dock.status.text()
    assert dock.scale.tag_button.isHidden()


def test_multiscale_labels_are_saved_at_full_resolution(viewer, stain, tmp_path):
    labels = stain.mask.astype(np.uint8)
    layer = viewer.add_labels([labels, labels[::2, ::2]], multiscale=True)
    layer.save(str(tmp_path / "a.hdr"), plugin="napari-hemo")
    np.testing.assert_array_equal(hemo.open_cube(tmp_path / "a.hdr").data[..., 0], labels)
