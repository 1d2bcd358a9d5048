"""The lower half of the scene widget: the stain table, the decisions, the plots and the export."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from napari.layers import Points
from qtpy.QtWidgets import QWidget

from napari_hemo.core.errors import HemoError
from napari_hemo.plugin import display
from napari_hemo.plugin.spatter.decision_buttons import DecisionButtons
from napari_hemo.plugin.spatter.scene_layers import get_marker_style, list_marked_stains
from napari_hemo.plugin.widgets.controls import (
    Choice,
    create_button,
    create_form,
    create_label,
    create_row,
    set_column_layout,
    set_label_text,
)
from napari_hemo.plugin.widgets.dock import Dock
from napari_hemo.plugin.widgets.exports import Exports
from napari_hemo.plugin.widgets.plot import Plot
from napari_hemo.plugin.widgets.table import Table
from napari_hemo.report.plots import save_with_plots
from napari_hemo.report.spatter_scene import get_scene_plots

if TYPE_CHECKING:
    import pandas as pd

    from napari_hemo.spatter import Scene

_COLUMNS = ["surface", "label", "status", "event", "direction", "residual_cm", "impact_angle"]
_EXPORT_FILTERS = "AutoCAD (*.dxf);;Wavefront (*.obj);;Stanford (*.ply);;Table (*.csv)"
_PICK_RADIUS_PX, _MIN_HEIGHT_PX = 8, 130


class ScenePanel(QWidget):
    """`get_scene` returns the scene in view, and `edit_scene` applies a function to it."""

    def __init__(
        self,
        dock: Dock,
        get_scene: Callable[[], "Scene"],
        edit_scene: Callable[[Callable[["Scene"], "Scene"]], None],
        undo: Callable[[], None],
    ) -> None:
        super().__init__()
        self._dock, self._get_scene, self._edit_scene = dock, get_scene, edit_scene
        self.view, self.notes = Choice(), create_label()
        self.table = Table(_MIN_HEIGHT_PX, allows_multiple=True)
        self.plot = Plot(dock.viewer, 210)
        self.decisions = DecisionButtons(dock, self)
        self.exports = Exports(dock, get_scene, self._create_save_function)
        actions = {
            "Exclude": (self.exclude, "Leave the selected stains out of the fit."),
            "Include": (self.include, "Return the selected stains to the fit."),
            "Undo": (undo, "Take back the last decision."),
            "Export…": (self._ask_to_export, "Write the geometry as DXF, OBJ, PLY or CSV."),
        }
        self.buttons = {
            name: create_button(name, dock.wrap_slot_errors(action), tooltip)
            for name, (action, tooltip) in actions.items()
        }
        set_column_layout(
            self,
            create_form({"Show": self.view}),
            self.plot,
            self.table,
            self.decisions,
            create_row(*self.buttons.values()),
            self.exports,
            self.notes,
        )
        self.view.changed.connect(dock.wrap_slot_errors(self._show_view))
        self.table.selection_changed.connect(dock.wrap_slot_errors(self._highlight_selection))

    def describe(self, scene: "Scene") -> None:
        set_label_text(self.notes, scene.assumptions, *scene.notes)
        with self.view.changed.blocked():
            self.view.set_items((name, name) for name in ("stains", *get_scene_plots(scene)))
        self.table.set_data(
            scene.stains[_COLUMNS], is_leading=scene.stains["used"], keeps_order=True
        )
        self._show_view()

    def use_only(self) -> None:
        stains = self._get_selection()
        self._edit_scene(lambda scene: scene.use_only(stains))

    def use_all(self) -> None:
        self._edit_scene(lambda scene: scene.use_only(None))

    def exclude(self) -> None:
        stains = self._get_selection()
        self._edit_scene(lambda scene: scene.exclude(stains))

    def include(self) -> None:
        stains = self._get_selection()
        self._edit_scene(lambda scene: scene.include(stains))

    def reverse(self) -> None:
        stains = self._get_selection()
        self._edit_scene(lambda scene: scene.reverse(stains))

    def assign(self, event: int | None) -> None:
        stains = self._get_selection()
        self._edit_scene(lambda scene: scene.assign(stains, event))

    def export(self, path: Path) -> None:
        scene = self._get_scene()
        self._dock.start_save(
            lambda _: scene.export_geometry(path, overwrite=True),
            lambda written: self._dock.set_status(f"Exported to {written}."),
        )

    def select_clicked_stain(self, position: Any) -> None:
        """Select the stain whose marker is nearest to the line of sight through `position`."""
        viewer, layer = self._dock.viewer, self._find_marker_layer()
        if layer is None or not (layer.visible and len(layer.data) and viewer.dims.ndisplay == 3):
            return
        offsets = layer.data - layer.world_to_data(position)[-3:]
        distances = np.linalg.norm(np.cross(offsets, viewer.scene.camera.view_direction), axis=1)
        if distances.min() * layer.scale[0] * viewer.scene.camera.zoom < _PICK_RADIUS_PX:
            self.view.value = "stains"
            self.table.select_row(list_marked_stains(self._get_scene())[distances.argmin()])

    def _get_selection(self) -> "pd.DataFrame":
        stains = self._get_scene().stains.iloc[self.table.selected_rows]
        if stains.empty:
            raise HemoError("Select stains first, in the table or by clicking their markers.")
        return stains

    def _find_marker_layer(self) -> Any:
        layers = display.find_layers(self._get_scene(), self._dock.viewer)
        return next((layer for layer in layers if isinstance(layer, Points)), None)

    def _highlight_selection(self) -> None:
        if (layer := self._find_marker_layer()) is not None:
            for name, values in get_marker_style(
                self._get_scene(), self.table.selected_rows
            ).items():
                setattr(layer, name, values)

    def _show_view(self) -> None:
        plot = get_scene_plots(self._get_scene()).get(self.view.value)
        self.table.setVisible(plot is None)
        self.plot.setVisible(plot is not None)
        if plot is not None:
            self.plot.draw(plot)

    def _create_save_function(self) -> Callable[[Path], Path]:
        scene = self._get_scene()
        return lambda directory: save_with_plots(scene, directory)

    def _ask_to_export(self) -> None:
        name = self._get_scene().record.name
        if path := self._dock.ask_to_save("Export the geometry", name, _EXPORT_FILTERS):
            self.export(path)
