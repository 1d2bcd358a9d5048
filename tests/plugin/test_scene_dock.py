import numpy as np
import pytest

import napari_hemo as hemo


@pytest.fixture
def dock(open_dock):
    return open_dock("Scene reconstruction")


@pytest.fixture
def reconstructed(drop, dock, finish, room, room_file):
    for sheet in room.sheets:
        name = sheet.placement["name"]
        drop(room_file.with_name(f"{name}.png"))
        dock.placement.controls["surface"].value = name
        dock.placement.controls["corner_cm"].value = sheet.placement["corner_cm"]
    dock.run_button.click()
    assert "has no scale" in finish(dock)
    for layer in dock.sources.choices:
        dock.sources.value = layer
        dock.placement.controls["dpi"].value = 130
    dock.run_button.click()
    assert finish(dock).startswith("Origin: x =")
    return dock.result


def test_from_dropped_images_to_an_exported_scene(
    viewer, dock, finish, reconstructed, room, tmp_path
):
    assert viewer.dims.ndisplay == 3
    assert viewer.layers.units is not None
    centre = viewer.layers["scene fitted origin"].vertices.mean(axis=0)
    assert centre == pytest.approx(room.sources_cm[0], abs=1.5)
    assert viewer.layers["scene floor"].texture.shape[2] == 3
    viewer.layers.save(str(tmp_path / "menu.obj"))
    dock.results.export(tmp_path / "button.obj")
    finish(dock)
    assert (tmp_path / "menu.obj").read_text() == (tmp_path / "button.obj").read_text()
    dock.sources.reveal()
    assert [layer.name for layer in viewer.layers if layer.visible] == [dock.sources.value.name]
    assert viewer.dims.ndisplay == 2


def test_a_clicked_stain_is_reversed_kept_by_a_rebuild_and_undone(
    viewer, dock, finish, reconstructed
):
    markers = viewer.layers["scene stains"]
    index = int(np.flatnonzero(markers.features["used"])[5])
    dock.results.select_clicked_stain(markers.data_to_world(markers.data[index]))
    assert markers.size.argmax() == index
    dock.results.decisions.buttons["Reverse"].click()
    finish(dock)
    assert markers.features["direction_source"][index] == "examiner"
    dock.options.set_values({"trajectories": "straight"})
    dock.run_button.click()
    finish(dock)
    assert len(dock.result.decisions.directions) == 1
    for _ in range(2):
        dock.results.buttons["Undo"].click()
    assert dock.result is reconstructed
    assert markers.features["direction_source"][index] != "examiner"


def test_too_few_selected_stains_leave_no_origin_layer(viewer, dock, finish, reconstructed):
    dock.results.table.selectRow(0)
    dock.results.decisions.buttons["Use only"].click()
    assert finish(dock).startswith("No origin")
    assert not any("origin" in layer.name for layer in viewer.layers)
    dock.results.decisions.buttons["Use all"].click()
    assert finish(dock) == reconstructed.summary


def test_a_dropped_saved_scene_opens_in_its_widget(viewer, drop, qtbot, room_file, tmp_path):
    scene = hemo.spatter.reconstruct_scene(room_file)
    drop(scene.save(tmp_path / "saved"))
    qtbot.waitUntil(lambda: viewer.dims.ndisplay == 3)
    dock = viewer.window.add_plugin_dock_widget("napari-hemo", "Scene reconstruction")[1]
    assert dock.status.text() == scene.summary
    assert str(viewer.layers.units[0]) == "centimeter"


def test_a_reopened_scene_keeps_its_decisions_and_a_closed_one_is_forgotten(
    viewer, dock, drop, finish, qtbot, reconstructed, tmp_path
):
    edited = reconstructed.exclude(reconstructed.stains.iloc[:30])
    drop(edited.save(tmp_path / "saved"))
    qtbot.waitUntil(lambda: dock.result is not reconstructed)
    dock.run_button.click()
    finish(dock)
    assert dock.result.decisions == edited.decisions
    for layer in [layer for layer in viewer.layers if layer.name.startswith("scene")]:
        viewer.layers.remove(layer)
    qtbot.waitUntil(lambda: dock.result is None)
    dock.run_button.click()
    assert finish(dock) == reconstructed.summary


def test_a_pattern_that_is_edited_after_a_reconstruction_enters_the_next(
    open_dock, dock, finish, reconstructed
):
    analysis = open_dock("Spatter analysis")
    analysis.sources.value = dock.sources.value
    analysis.run()
    finish(analysis)
    dock.run_button.click()
    finish(dock)
    stains = analysis.result.stains
    analysis.results.change(analysis.result.exclude(*stains["label"][stains["used"]][:5]))
    dock.run_button.click()
    finish(dock)
    assert len(dock.result.stains) == len(reconstructed.stains) - 5


@pytest.mark.slow
def test_the_sample_room_is_placed_already(viewer, dock, finish):
    viewer.open_sample("napari-hemo", "spatter_room")
    dock.run_button.click()
    assert finish(dock).startswith("Simulated. Origin")
    assert dock.result.origins[0].contains((40, 30, 35))
