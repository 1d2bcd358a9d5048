"""The lower half of the spatter dock: the stain table, its edits, and the pattern's plots."""

from importlib import import_module
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from napari.layers import Image
from qtpy.QtWidgets import QWidget

from napari_hemo.core.errors import HemoError
from napari_hemo.core.spectrum import Array
from napari_hemo.imaging.ellipses import read_table_ellipses
from napari_hemo.plugin.spatter.decision_buttons import DecisionButtons
from napari_hemo.plugin.transforms import get_pixel_size
from napari_hemo.plugin.widgets.controls import (
    Choice,
    create_button,
    create_form,
    create_label,
    create_row,
    set_column_layout,
    set_label_text,
)
from napari_hemo.plugin.widgets.job import JobDock
from napari_hemo.plugin.widgets.plot import Plot
from napari_hemo.plugin.widgets.shape_input import (
    ShapeInput,
    convert_corners_to_ellipse,
    convert_ellipse_to_corners,
)
from napari_hemo.plugin.widgets.table import Table
from napari_hemo.report.spatter import get_pattern_plots
from napari_hemo.spatter import Pattern

_SHOWN_COLUMNS = [
    *("label", "status", "event", "residual_cm", "travel_direction", "impact_angle", "width_mm"),
    *("fit", "kind", "x", "y", "a", "b", "phi"),
]


class SpatterResults(QWidget):
    def __init__(self, dock: JobDock, shape_input: ShapeInput) -> None:
        super().__init__()
        self._dock, self._viewer, self._shape_input = dock, dock.viewer, shape_input
        self._detected: Any = None
        self.selected_label: int | None = None
        self._edited_from: WeakKeyDictionary[Pattern, Pattern] = WeakKeyDictionary()

        self.assumptions = create_label()
        self.view = Choice()
        self.table = Table(210, allows_multiple=True)
        self.plot = Plot(self._viewer, 210)
        actions = {
            "Exclude": (self.exclude, "Remove the selected stains from the pattern."),
            "Adjust": (self.adjust, "Move, resize or turn the stain that you last clicked."),
            "Add": (self.add, "Draw a stain that was missed."),
            "Region": (self.limit_region, "Draw around the stains to keep."),
            "Undo": (self.undo, "Take back the last edit."),
        }
        self.buttons = {
            name: create_button(name, dock.wrap_slot_errors(action), tip)
            for name, (action, tip) in actions.items()
        }
        self.decisions = DecisionButtons(dock, self)
        set_column_layout(
            self,
            create_form({"Show": self.view}),
            self.plot,
            self.table,
            create_row(*self.buttons.values()),
            self.decisions,
            self.assumptions,
            dock.exports,
        )
        self.view.changed.connect(dock.wrap_slot_errors(self._show_view))
        self.table.row_selected.connect(self._on_row_selected)

    def describe(self, pattern: Pattern) -> None:
        if pattern.detected is not self._detected:
            self._detected, self.selected_label = pattern.detected, None
            self._shape_input.clear()
        assumed = [pattern.assumptions] if pattern.sources.origins else []
        set_label_text(self.assumptions, *assumed, *pattern.notes)
        with self.view.changed.blocked():
            self.view.set_items(
                (name, name) for name in (*get_pattern_plots(pattern), "stains", "rejected")
            )
        self._show_view()

    def change(self, pattern: Pattern) -> None:
        """Show an edited pattern. It is fitted on this thread, so no edit can be cancelled."""
        self._leave_room_view()
        self._edited_from[pattern] = self._dock.current
        self._dock.show_result(pattern)

    def exclude(self) -> None:
        labels = self._get_selected_labels()
        self._shape_input.clear()
        self.change(self._dock.current.exclude(*labels))
        self.selected_label = None

    def use_only(self) -> None:
        self.change(self._dock.current.use_only(*self._get_selected_labels()))

    def use_all(self) -> None:
        self.change(self._dock.current.use_only())

    def reverse(self) -> None:
        self.change(self._dock.current.reverse(*self._get_selected_labels()))

    def assign(self, event: int | None) -> None:
        self.change(self._dock.current.assign(*self._get_selected_labels(), event=event))

    def adjust(self) -> None:
        stain = self._get_selected_stain()
        prompt = "Drag the handles to fit the stain's body; the results follow."
        start = convert_ellipse_to_corners(*stain[["x", "y", "a", "b", "phi"]])
        self._shape_input.request(
            self._get_stain_layer(), "ellipse", prompt, self._on_ellipse_moved, start
        )

    def add(self) -> None:
        _ = self._dock.current
        self.selected_label = None
        self._shape_input.request(
            self._get_stain_layer(),
            "ellipse",
            "Drag over the stain, then turn and resize it.",
            self._on_ellipse_moved,
        )

    def limit_region(self) -> None:
        def keep(corners: Array) -> None:
            self._shape_input.layer.mode = "select"
            self.change(self._dock.current.within(corners))

        prompt = "Click around the stains to keep; double-click to finish."
        self._shape_input.request(self._get_stain_layer(), "polygon", prompt, keep)

    def undo(self) -> None:
        if self._dock.current not in self._edited_from:
            raise HemoError("There is no edit to undo.")
        self._shape_input.clear()
        self._dock.show_result(self._edited_from[self._dock.current])

    def select_clicked_stain(self, position: Any) -> None:
        """Select the row of the stain at or just beside `position`."""
        if (
            self._dock.result is None
            or self._shape_input.is_active
            or self._viewer.dims.ndisplay == 3
        ):
            return
        layer = self._get_stain_layer()
        y, x = layer.world_to_data(position)[-2:]
        outside = read_table_ellipses(self._dock.result.ellipses).compute_distances(
            np.array(complex(x, y))
        )
        if outside.size and outside.min() < 4 / self._viewer.scene.camera.zoom / get_pixel_size(
            layer
        ):
            self.view.value = "stains"
            self.table.select_row(int(outside.argmin()))

    def _leave_room_view(self) -> None:
        if self._viewer.dims.ndisplay == 3 and self._dock.sources.value is not None:
            self._dock.sources.reveal()

    def _get_stain_layer(self) -> Any:
        self._leave_room_view()
        if not (
            layers := [layer for layer in self._dock.result_layers if not isinstance(layer, Image)]
        ):
            raise HemoError("The pattern's layers have been closed; measure the scan again.")
        return layers[0]

    def _get_selected_labels(self) -> list[int]:
        rows = self.table.selected_rows if self.view.value == "stains" else []
        labels = self._dock.current.ellipses["label"].iloc[rows].tolist()
        return labels if len(labels) > 1 else [int(self._get_selected_stain()["label"])]

    def _get_selected_stain(self) -> Any:
        stains = self._dock.current.ellipses
        rows = stains[stains["label"] == self.selected_label]
        if rows.empty:
            raise HemoError("Click a stain first, in the image or in the table.")
        return rows.iloc[0]

    def _on_ellipse_moved(self, corners: Array) -> None:
        if self.selected_label is not None:
            self.change(
                self._dock.current.adjust(self.selected_label, *convert_corners_to_ellipse(corners))
            )
            return
        edited = self._dock.current.add(*convert_corners_to_ellipse(corners))
        self.selected_label = int(edited.edits.drawn[-1][0])
        self._shape_input.layer.mode = "select"
        self.change(edited)

    def _show_view(self) -> None:
        if (pattern := self._dock.result) is None:
            return
        plot = get_pattern_plots(pattern).get(self.view.value)
        if plot is not None:
            self.table.hide()
            self.decisions.hide()
            self.plot.draw(plot)
            return
        self.plot.hide()
        is_fitted = self.view.value == "stains" and "used" in pattern.stains
        self.decisions.setVisible(is_fitted)
        is_used = pattern.stains["used"] if is_fitted else None
        self.table.set_data(
            self._get_listed_table(pattern), is_leading=is_used, keeps_order=is_fitted
        )

    def _get_listed_table(self, pattern: Pattern) -> Any:
        return (
            pattern.rejected
            if self.view.value == "rejected"
            else pattern.stains.filter(_SHOWN_COLUMNS)
        )

    def _on_row_selected(self, position: int, in_table: bool) -> None:
        if self._dock.result is None:
            return
        stain, layer = (
            self._get_listed_table(self._dock.result).iloc[position],
            self._get_stain_layer(),
        )
        self.selected_label = int(stain["label"]) if "label" in stain else None
        if in_table:
            camera = self._viewer.scene.camera
            camera.center = layer.data_to_world((stain["y"], stain["x"]))
            camera.zoom = 40 / max(stain["a"], 5) / get_pixel_size(layer)
        self._shape_input.request(
            layer,
            "ellipse",
            self._dock.status.text(),
            self._on_ellipse_moved,
            convert_ellipse_to_corners(*stain[["x", "y", "a", "b", "phi"]]),
        )
        self._shape_input.disable_editing()


def precompute_pattern(pattern: Pattern) -> Pattern:
    """Compute on the worker thread everything that showing `pattern` needs."""
    _ = pattern.sources, pattern.stains, pattern.convergence, import_module("matplotlib.figure")
    return pattern
