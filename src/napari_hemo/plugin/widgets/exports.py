"""The buttons that save a result and write its report."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from qtpy.QtWidgets import QWidget

from napari_hemo.core.progress import Progress
from napari_hemo.plugin.widgets.controls import create_button, create_row, set_column_layout
from napari_hemo.plugin.widgets.dock import Dock
from napari_hemo.report.page import write_report
from napari_hemo.results.record import read_record


class Exports(QWidget):
    """`saver` returns a thread-safe function that saves the current state of the result."""

    def __init__(
        self,
        dock: Dock,
        current: Callable[[], Any],
        saver: Callable[[], Callable[[Path], Path]],
        noun: str = "result",
    ) -> None:
        super().__init__()
        self._dock, self._current, self._noun = dock, current, noun
        self._saver = saver
        self.include_names = False
        tip = "Write one HTML file with the method, its limits and the inputs' digests."
        save = create_button(f"Save {noun}…", dock.wrap_slot_errors(self._ask_to_save))
        set_column_layout(
            self,
            create_row(
                save, create_button("Report…", dock.wrap_slot_errors(self._ask_to_report), tip)
            ),
        )

    def save(self, folder: Path) -> None:
        save = self._saver()
        self._dock.start_save(lambda _: save(Path(folder)), self._report_saved)

    def report(self, path: Path) -> None:
        result, save = self._current(), self._saver()

        def run_task(_: Progress) -> Path:
            # Saving adds the metrics that the widget stores separately, such as a likelihood ratio.
            with TemporaryDirectory() as scratch:
                record = read_record(save(Path(scratch) / "result"))
            saved_record = replace(result.record, inputs=record.inputs, figures=record.figures)
            return write_report(
                replace(result, record=saved_record),
                path,
                overwrite=True,
                include_names=self.include_names,
            )

        self._dock.start_save(run_task, self._report_saved)

    def _report_saved(self, path: Path) -> None:
        self._dock.set_status(f"Saved in {path}.")

    @property
    def _suggestion(self) -> str:
        record = self._current().record
        return f"{record.name} {record.job.split()[0]}" + " model" * (self._noun == "model")

    def _ask_to_save(self) -> None:
        if directory := self._dock.ask_to_save(
            f"Name a new folder for the {self._noun}", self._suggestion
        ):
            self.save(directory)

    def _ask_to_report(self) -> None:
        if path := self._dock.ask_to_save("Report", f"{self._suggestion}.html", "HTML (*.html)"):
            self.report(path)
