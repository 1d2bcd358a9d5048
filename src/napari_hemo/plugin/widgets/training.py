"""The view of a trained model or a sweep: its summary, plots, table and export buttons."""

from functools import partial
from typing import Any

from qtpy.QtWidgets import QWidget

from napari_hemo.plugin.widgets.controls import (
    Choice,
    create_label,
    set_column_layout,
    set_label_text,
)
from napari_hemo.plugin.widgets.dock import Dock
from napari_hemo.plugin.widgets.exports import Exports
from napari_hemo.plugin.widgets.plot import Plot
from napari_hemo.plugin.widgets.table import Table
from napari_hemo.report.plots import get_plots, save_with_plots


class Trained(QWidget):
    def __init__(self, dock: Dock) -> None:
        super().__init__()
        self.subject: Any = None
        self.summary, self.view = create_label(), Choice()
        self.plot, self.table = Plot(dock.viewer, 230), Table(120)
        self.exports = Exports(
            dock, lambda: self.subject, lambda: partial(save_with_plots, self.subject), "model"
        )
        set_column_layout(self, self.summary, self.view, self.plot, self.table, self.exports)
        self.view.changed.connect(dock.wrap_slot_errors(self._draw))
        self.hide()

    def describe(self, subject: Any) -> None:
        self.subject = subject
        self.setVisible(subject is not None)
        if subject is None:
            return
        set_label_text(self.summary, f"{subject.record.name}:", subject.summary, *subject.notes[:5])
        self.plot.hide()
        plots = get_plots(subject)
        self.view.set_items(
            (name.replace("_", " ").capitalize(), draw_plot) for name, draw_plot in plots.items()
        )
        self.view.visible = len(plots) > 1
        table = subject.main_table
        self.table.hide() if table is None else self.table.set_data(table)

    def _draw(self) -> None:
        if self.view.value is not None:
            self.plot.draw(self.view.value)
