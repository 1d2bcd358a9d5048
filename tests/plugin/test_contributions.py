import copy

import numpy as np
import pytest
import spectral
from envi_files import VALUES, write_envi
from npe2 import PluginManifest

import napari_hemo as hemo
from napari_hemo.io.envi.reader import open_raster


def test_every_contribution_opens_through_the_installed_manifest(viewer, open_dock, tmp_path):
    offered = PluginManifest.from_distribution("napari-hemo").contributions
    for widget in offered.widgets:
        assert open_dock(widget.display_name).status.text() == ""
    for sample in offered.sample_data:
        assert viewer.open_sample("napari-hemo", sample.key)
    for number, layer in enumerate(
        [layer for layer in viewer.layers if not layer.multiscale and layer.data.ndim < 4]
    ):
        written = layer.save(str(tmp_path / f"{number}.hdr"), plugin="napari-hemo")
        spectral_image = spectral.open_image(written[0]).open_memmap()
        is_stack = layer.ndim == 3
        assert np.array_equal(
            np.squeeze(spectral_image), np.moveaxis(layer.data, 0, -1) if is_stack else layer.data
        )
        assert viewer.open(written[1], plugin="napari-hemo")
    used = [*offered.readers, *offered.writers, *offered.widgets, *offered.sample_data]
    assert {contribution.command for contribution in used} == {
        command.id for command in offered.commands
    }


@pytest.mark.parametrize("half", ["scene.hdr", "scene.img", "."])
def test_drop_adds_a_colour_image_and_memory_mapped_bands(viewer, drop, scene, scene_file, half):
    drop(scene_file.parent / half)
    image_layer, bands = viewer.layers
    assert isinstance(bands.data, np.memmap)
    assert np.array_equal(bands.data[30], scene.cube.data[..., 30])
    assert image_layer.rgb
    assert not bands.visible
    red, green, blue = image_layer.data[scene.truth == 2].mean(axis=0)
    assert red > 2 * max(green, blue)
    assert np.ptp(image_layer.data) > 240
    assert viewer.screenshot(flash=False)[..., :3].std() > 30


def test_scrolling_reveals_the_bands_and_names_the_wavelength(viewer, drop, scene_file):
    drop(scene_file)
    viewer.dims.set_current_step(0, 30)
    overlay = viewer.canvas.overlays.text
    assert viewer.layers["scene bands"].visible
    assert (overlay.visible, overlay.text) == (True, "550.0 nm (band 30)")
    viewer.layers["scene bands"].visible = False
    assert not overlay.visible


def test_big_endian_and_single_band_files_are_shown(viewer, drop, tmp_path):
    drop(write_envi(tmp_path / "a.bil", VALUES.astype(">u2")).with_suffix(".bil"))
    viewer.dims.set_current_step(0, 2)
    assert viewer.layers["a bands"].get_value((2, 1, 3)) == VALUES[1, 3, 2]
    drop(write_envi(tmp_path / "b.bsq", VALUES[..., :1].astype(">f8")).with_suffix(".bsq"))
    assert np.array_equal(viewer.layers["b"].data, VALUES[..., 0])


def test_classes_keep_their_names_and_colours(viewer, drop, tmp_path):
    fields = {
        "file_type": "ENVI Classification",
        "class_names": ["none", "blood"],
        "class_lookup": [0, 0, 0, 255, 0, 0],
    }
    drop(write_envi(tmp_path / "c.img", (VALUES[..., :1] % 2).astype("u1"), **fields))
    viewer.layers["c"].save(str(tmp_path / "d.hdr"), plugin="napari-hemo")
    back = open_raster(tmp_path / "d.hdr").read_class_map()
    assert back.names == ("none", "blood")
    assert back.colours[1].tolist() == [255, 0, 0]


def test_a_dropped_library_is_plotted_and_offered_as_a_target(viewer, drop, open_dock, tmp_path):
    hemo.write_spectra(tmp_path / "lab.sli", {"old": hemo.Spectrum([500, 600], [1, 2])})
    drop(tmp_path / "lab.sli")
    explorer = open_dock("Cube explorer")
    assert explorer.plot.canvas.figure.axes[0].lines[0].get_ydata().tolist() == [1, 2]
    assert open_dock("Blood detection").target.native.itemText(1) == "old"


def test_invalid_file_reports_the_cause(viewer, tmp_path):
    with pytest.raises(hemo.HemoError, match="too short"):
        viewer.open(write_envi(tmp_path / "a.raw", lines=9), plugin="napari-hemo")


def test_show_and_from_layer_are_each_others_inverse(viewer, scene):
    result = hemo.blood.detect(scene.cube, scene.blood, method="ace")
    layers = hemo.show(result, viewer)
    assert [hemo.from_layer(layer) for layer in layers] == [scene.cube] * 2 + [result] * 2
    assert hemo.from_layer(copy.copy(layers[0])) is scene.cube
    plain = viewer.add_image(np.moveaxis(scene.cube.data, 2, 0))
    assert np.array_equal(hemo.from_layer(plain).data, scene.cube.data)


def test_no_layer_is_saved_over_an_open_cube(viewer, scene_file):
    before = scene_file.with_suffix(".img").read_bytes()
    for layer in hemo.show(hemo.blood.detect(scene_file), viewer):
        with pytest.raises(hemo.HemoError, match="original"):
            layer.save(str(scene_file), plugin="napari-hemo")
    assert scene_file.with_suffix(".img").read_bytes() == before
