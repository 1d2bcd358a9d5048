"""The container and window layout that all widgets share."""

import numpy as np
import pytest
from magicgui.widgets import ComboBox, Container
from npe2 import PluginManifest
from qtpy.QtCore import QPoint
from qtpy.QtWidgets import QPushButton

import napari_hemo as hemo


def test_every_widget_is_a_magicgui_container(open_dock):
    for contribution in PluginManifest.from_distribution("napari-hemo").contributions.widgets:
        dock = open_dock(contribution.display_name)
        assert isinstance(dock, Container)
        assert isinstance(dock["sources"], ComboBox)
        assert dock.asdict()["sources"] is None
        assert "sources" in repr(dock)
        assert open_dock(contribution.display_name) is dock


def test_opening_a_widget_does_not_crop_the_view(viewer, open_dock, qtbot):
    viewer.add_image(np.zeros((100, 400)))
    qtbot.wait(100)
    viewer.reset_view()
    initial_width = viewer.canvas.size[1]
    open_dock("Stain outline")
    qtbot.wait(200)
    assert viewer.canvas.size[1] < initial_width
    assert 400 * viewer.scene.camera.zoom == pytest.approx(viewer.canvas.size[1], rel=0.06)
    assert 400 * viewer.scene.camera.zoom <= viewer.canvas.size[1] + 1


def test_a_second_widget_opens_as_a_tab(viewer, open_dock, qtbot):
    first = open_dock("Blood detection")
    qtbot.waitUntil(lambda: first.is_exposed)
    second = open_dock("Vein detection")
    qtbot.waitUntil(lambda: second.is_exposed and not first.is_exposed)
    tabs = viewer.window._qt_window.tabifiedDockWidgets(second.native.parent())
    assert tabs == [first.native.parent()]
    first.native.parent().raise_()
    qtbot.waitUntil(lambda: not first.run_button.visibleRegion().isEmpty())


def test_buttons_stay_fixed_and_the_table_uses_free_height(viewer, open_dock, qtbot, stain):
    def get_button_positions():
        qtbot.wait(50)
        buttons = dock.native.findChildren(QPushButton)
        return [button.mapTo(dock.native, QPoint()) for button in buttons if button.isVisible()]

    hemo.show(hemo.stains.segment(stain.picture), viewer)
    dock = open_dock("Stain outline")
    qtbot.wait(100)
    expected = get_button_positions()
    assert expected
    for text in ("", "word " * 30, "word " * 300):
        dock.set_status(text)
        assert get_button_positions() == expected
    assert dock.table.height() > 1.5 * dock.table.minimumHeight()
    dock.content_area.setMaximumHeight(250)
    qtbot.waitUntil(lambda: dock.table.height() < 1.5 * dock.table.minimumHeight())
    assert dock.panel.height() >= dock.panel.layout().minimumSize().height()
