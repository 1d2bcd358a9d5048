"""The cube explorer's controls for converting counts to reflectance."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from magicgui.widgets import LineEdit
from qtpy.QtWidgets import QWidget

from napari_hemo.core.calibration import correct_with_grey_panel
from napari_hemo.core.cube import Cube
from napari_hemo.core.errors import HemoError
from napari_hemo.core.spectrum import Spectrum
from napari_hemo.io.captures import find_references
from napari_hemo.io.cubes import calibrate, open_cube
from napari_hemo.io.formats import build_dialog_filter
from napari_hemo.io.spectra import read_reflectance
from napari_hemo.plugin import display
from napari_hemo.plugin.layers import LayerData, create_cube_layers
from napari_hemo.plugin.widgets.choosers import LayerChoice, copy_labels
from napari_hemo.plugin.widgets.controls import (
    create_button,
    create_form,
    create_label,
    create_row,
    set_column_layout,
    set_label_text,
)
from napari_hemo.plugin.widgets.dock import Dock
from napari_hemo.plugin.widgets.sources import CubeChoice

CUBE_FILES = build_dialog_filter("Cubes", "cube")
SPECTRUM_FILES = build_dialog_filter("Spectra", "spectra")


class Calibration(QWidget):
    def __init__(self, dock: Dock, cubes: CubeChoice) -> None:
        super().__init__()
        self._dock, self._cubes = dock, cubes
        self._data: object = None
        self.white = cubes.create_labels_choice("automatic")
        self.dark = LayerChoice(dock.viewer, lambda _: [], "automatic")
        self.reflectance = LineEdit()
        self.reflectance.native.setPlaceholderText("1.0 for white, 0.18 for grey")
        self.reflectance.tooltip = "The panel's true reflectance: a number, or a spectrum's file."
        self.reference_label = create_label()
        self.calibrate_button = create_button("Calibrate", dock.wrap_slot_errors(self.calibrate))
        grey_tip = "Remove the camera's spectral ripple, using a reflectance cube of a grey panel."
        paint = create_button(
            "Paint", dock.wrap_slot_errors(self._paint_panel), "Mark a panel in the scene."
        )
        rows = {
            "White": create_row(
                self.white, paint, create_button("File…", lambda: self._browse(self.white))
            ),
            "Dark": create_row(self.dark, create_button("File…", lambda: self._browse(self.dark))),
            "Panel": create_row(self.reflectance, create_button("File…", self._browse_reflectance)),
        }
        grey = create_button(
            "Grey-panel correction…", dock.wrap_slot_errors(self._ask_for_grey_panel), grey_tip
        )
        set_column_layout(
            self, self.reference_label, create_form(rows), create_row(self.calibrate_button, grey)
        )

    def find_reference_files(self, cube: Cube | None) -> None:
        """Reset the references and the panel for a new `cube`, and list its reference files."""
        data = None if cube is None else cube.data
        if data is not self._data:
            self._data = data
            self.reflectance.value = ""
            for choice in (self.white, self.dark):
                choice.add([], choose=False)
        text = ""
        if cube is not None and cube.correction is not None:
            text = f"Calibrated: {cube.correction.description}."
        elif cube is not None:
            try:
                names = [
                    reference.label
                    for reference in vars(find_references(cube)).values()
                    if reference
                ]
                text = f"References found beside the cube: {', '.join(names) or 'none'}."
            except HemoError as error:
                text = str(error)
        set_label_text(self.reference_label, text)

    def calibrate(self) -> None:
        cube, white, dark = self._cubes.source, self.white.value, self.dark.value
        if white is not None and not isinstance(white, Path):
            white = copy_labels(white)
        reflectance = self._read_reflectance(1.0)
        self._add_derived_cube(
            "reflectance", lambda: calibrate(cube, white, dark, panel_reflectance=reflectance)
        )

    def correct(self, panel: Path) -> None:
        cube, reflectance = self._cubes.source, self._read_reflectance(0.18)
        self._add_derived_cube(
            "corrected", lambda: correct_with_grey_panel(cube, open_cube(panel), reflectance)
        )

    def _add_derived_cube(self, suffix: str, make: Callable[[], Cube]) -> None:
        source, name = self._cubes.value, f"{self._cubes.source.name} {suffix}"

        def show(layers: list[LayerData]) -> None:
            display.add_layers(layers, self._dock.viewer, over=source)
            self._dock.set_status(f"Added {name}.")

        self._dock.start(lambda _: create_cube_layers(replace(make(), name=name)), show)

    def _read_reflectance(self, default: float) -> float | Spectrum:
        text = self.reflectance.value.strip()
        return read_reflectance(text) if text else default

    def _paint_panel(self) -> None:
        self.white.value = self._cubes.paint("panel")

    def _browse(self, choice: LayerChoice) -> None:
        choice.add_file(self._dock.ask_to_open("Reference cube", CUBE_FILES))

    def _browse_reflectance(self) -> None:
        if path := self._dock.ask_to_open("The panel's reflectance", SPECTRUM_FILES):
            self.reflectance.value = str(path)

    def _ask_for_grey_panel(self) -> None:
        if path := self._dock.ask_to_open("Cube of a grey panel that fills the frame", CUBE_FILES):
            self.correct(path)
