"""The capsule review widget."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from magicgui.widgets import CheckBox
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QDockWidget

from napari_hemo.capsule import Model, Screening, calibrate_rule, scan
from napari_hemo.capsule.detectors import DETECTORS
from napari_hemo.capsule.review_store import load_stored_screening, merge_stored_review
from napari_hemo.capsule.schemas import DisplayOptions
from napari_hemo.core.errors import HemoError
from napari_hemo.core.options import get_parameters
from napari_hemo.core.study import Study
from napari_hemo.io.frames import as_study
from napari_hemo.plugin import display
from napari_hemo.plugin.capsule.autosave import Autosave
from napari_hemo.plugin.capsule.layers import create_screening_layers
from napari_hemo.plugin.capsule.review_panel import ReviewPanel
from napari_hemo.plugin.layers import apply_result_style, get_role, get_subject, set_subject
from napari_hemo.plugin.widgets.choosers import Items, LayerChoice, copy_labels
from napari_hemo.plugin.widgets.controls import (
    Choice,
    CollapsibleSection,
    create_button,
    create_debounce_timer,
    create_form,
    create_row,
)
from napari_hemo.plugin.widgets.job import JobDock, ModelChoice
from napari_hemo.plugin.widgets.option_controls import OptionForm
from napari_hemo.plugin.widgets.sources import ScanOrStudyChoice

if TYPE_CHECKING:
    from napari import Viewer
    from napari.layers import Layer

_SAMPLE_PURPOSE = "bleeding sample"


class StudyChoice(ScanOrStudyChoice):
    def _convert(self, layer: "Layer") -> Study:
        return as_study(super()._convert(layer))


def _list_recordings(layer: "Layer") -> Items:
    is_recording = get_role(layer) == "frames" and not get_subject(layer).camera_paths
    return [(layer.name, get_subject(layer))] if is_recording else []


class CapsuleReview(JobDock):
    kinds = (Screening,)
    status_line_count = 4

    def __init__(self, napari_viewer: "Viewer") -> None:
        super().__init__(napari_viewer)
        self.sources = StudyChoice(self.viewer)
        self.method = Choice({name: name for name in DETECTORS.names()})
        self.method.value = "default"
        self.model = ModelChoice(self, Model, "Hemo's own")
        self.second_camera = LayerChoice(self.viewer, _list_recordings, "None")
        self.second_camera.tooltip = "Another open recording of the same capsule."
        parameters = get_parameters(DisplayOptions)
        self.display_options = OptionForm([parameters["capture_rate"], parameters["rerank"]])
        self.method_options = OptionForm()
        self.run_button = create_button("Scan for bleeding", self.wrap_slot_errors(self.run))
        self.panel = self.review = ReviewPanel(self, self.change)
        self.autosave = Autosave(self.native)
        self._merged_study: Study | None = None
        self._is_front_tab = True
        self._playback_timer = create_debounce_timer(self, 0, self._update_playback_dock)
        self._sample = np.empty((0, 3), np.uint8)

        self.names_box = CheckBox(
            text="Name the study's folder in reports",
            tooltip="A folder's name may identify the patient.",
        )
        self.names_box.changed.connect(self._set_report_names)
        self._model_row = create_form({"Model": self.model.with_button})
        self._calibration_row = create_row(
            create_button(
                "Paint blood", self.wrap_slot_errors(lambda: self.sources.paint(_SAMPLE_PURPOSE))
            ),
            create_button(
                "Add to sample",
                self.wrap_slot_errors(self.add_to_sample),
                "Sets the rule from all that was added.",
            ),
        )
        options = CollapsibleSection(
            "Options",
            self.display_options,
            create_form({"Second camera": self.second_camera, "Method": self.method}),
            self._model_row,
            self.method_options,
            self._calibration_row,
            self.names_box,
        )
        self.build_layout(
            [create_form({"Study": self.sources}), options, self.run_button], [self.panel]
        )
        self.method.changed.connect(self.wrap_slot_errors(self._on_method_changed))
        self.second_camera.changed.connect(self.wrap_slot_errors(self._open_second_camera))
        for control in self.display_options.controls.values():
            control.changed.connect(self.wrap_slot_errors(self._apply_display_options))
        self.autosave.failed.connect(self._warn_not_saved, Qt.ConnectionType.QueuedConnection)
        self._on_method_changed()
        self.connect_layer_events()

    def run(self) -> None:
        study, method = self.sources.source, self.method.value
        options = self.method_options.values | {"method": method}
        options["capture_rate"] = self.display_options.values["capture_rate"]
        options["model"] = self.model.value if method == "default" else None
        before, layer, initial_point = self.result, self.sources.value, self.viewer.dims.point
        # A finished scan stays current until the next is finished, so that Cancel loses nothing.
        shows_progress, is_shown = before is None or not before.is_finished, False

        def show_partial_result(screening: Screening) -> None:
            nonlocal is_shown
            if layer not in self.viewer.layers:
                self.cancel()
            elif shows_progress and layer is self.sources.value:
                self._transfer_review(screening, is_shown)
                is_shown = True

        def finish(screening: Screening) -> None:
            self._transfer_review(screening, is_shown)
            self._replace_saved_result(before)
            # The viewer stays on its frame if the reader has moved it during the scan.
            if self.viewer.dims.point[:-2] == initial_point[:-2] or len(initial_point) < 3:
                self.review.go_to_best()

        self.start_with_partial_results(
            lambda progress, watch: scan(study, progress=progress, watch=watch, **options),
            self.create_presenter(finish),
            show_partial_result,
        )

    def change(self, screening: Screening) -> None:
        """Make an edited `screening` the current result, and save it."""
        self._replace_result(self._merge_stored_review(screening))
        self._save_review()

    def add_to_sample(self) -> None:
        painted, study = self.sources.find_painting(_SAMPLE_PURPOSE), self.sources.source
        index = (
            round(self.sources.value.world_to_data(self.viewer.dims.point)[0])
            if len(study) > 1
            else 0
        )
        frame = study.frame(index)
        if painted is None or frame is None or frame.shape[:2] != painted.data.shape:
            raise HemoError("Paint over some blood on a frame first.")
        self._sample = np.concatenate([self._sample, frame[copy_labels(painted) > 0]])
        self.method_options.set_values(calibrate_rule(self._sample))
        painted.data = np.zeros_like(painted.data)
        self.set_status(
            f"The rule is set from {len(self._sample):,} pixels. Add more, or scan again."
        )

    def set_result(self, result: Screening | None) -> None:
        if self.result is not None and (result is None or result.study is not self.result.study):
            self.review.leave_study()
        super().set_result(result)
        self._update_playback_dock()

    def describe(self, result: Screening) -> None:
        for name, control in self.display_options.controls.items():
            if not control.native.isAncestorOf(self.native.window().focusWidget()):
                with control.changed.blocked():
                    control.value = getattr(result.options, name)
        self.review.describe(result)

    def _handle_parent_change(self) -> None:
        super()._handle_parent_change()
        if isinstance(dock_widget := self.native.parent(), QDockWidget):
            dock_widget.visibilityChanged.connect(self._handle_visibility_change)
        elif dock_widget is None:
            self.review.leave_study()
            self._is_front_tab = False
            self.review.playback.remove_dock_widget()

    def _handle_visibility_change(self, is_visible: bool) -> None:
        self._is_front_tab = is_visible
        self._playback_timer.start()

    def _update_playback_dock(self) -> None:
        self.review.playback.set_docked(self.result is not None and self._is_front_tab)

    def _open_second_camera(self) -> None:
        if (second := self.second_camera.value) is None:
            return
        self.second_camera.value = None
        # The order is fixed, so that the same two files always reopen the same review.
        study = as_study(sorted([self.sources.source, second], key=lambda camera: camera.paths))
        display.show(study, self.viewer)
        if (stored := load_stored_screening(study)) is not None:
            display.show(stored, self.viewer)

    def _transfer_review(self, screening: Screening, is_shown: bool) -> None:
        """Show a partial or a new scan with the current review of the same study."""
        self.review.annotations.commit_edits()
        screening = screening.with_options(rerank=self.display_options.values["rerank"])
        if not self.sources.is_selected(display.get_source(current := self.result)):
            self.show_result(self._merge_stored_review(screening))
            return
        screening = replace(
            screening,
            review=current.review,
            history=current.history,
            saved_states=current.saved_states,
        )
        if is_shown:
            options = {
                name: getattr(current.options, name) for name in get_parameters(DisplayOptions)
            }
            self._replace_result(screening.with_options(**options))
        else:
            self.show_result(self._merge_stored_review(screening))

    def _replace_saved_result(self, before: Screening | None) -> None:
        """Keep saving in the directory of `before` only if the new scores are the same."""
        if before is not None and before.folder is not None:
            if np.array_equal(before.scores, self.current.scores, equal_nan=True):
                self._replace_result(
                    replace(self.current, folder=before.folder, scores=before.scores)
                )
            else:
                message = f"This is a new scan, and {before.folder} is left as it was."
                self.set_status(f"{self.status.text()} {message}")
        self._save_review()

    def _merge_stored_review(self, screening: Screening) -> Screening:
        """Merge the stored review of this study once, before the first save can replace it."""
        study = screening.study
        if screening.folder is not None or study is None or study is self._merged_study:
            return screening
        self._merged_study = study
        return merge_stored_review(screening)

    def _replace_result(self, screening: Screening) -> None:
        """Point the existing layers at `screening`, which preserves their display settings."""
        layers, has_new_review = self.result_layers, screening.review is not self.current.review
        for layer in layers:
            set_subject(layer, screening)
        self.set_result(screening)
        # Corrections and rejections change the masks.
        for layer in layers:
            if has_new_review and layer.ndim == 3:
                layer.data = create_screening_layers(screening)[0].data
                apply_result_style(layer)

    def _save_review(self) -> None:
        self.autosave.submit(self.current, self.names_box.value)

    def _set_report_names(self, is_checked: bool) -> None:
        self.exports.include_names = is_checked

    def _warn_not_saved(self, cause: str) -> None:
        self.set_status(f"The review is NOT being saved ({cause}) Use Save result.", is_error=True)

    def _apply_display_options(self) -> None:
        if self.result is not None:
            self.change(self.result.with_options(**self.display_options.values))

    def _on_method_changed(self) -> None:
        name, self._sample = self.method.value, self._sample[:0]
        self._model_row.setVisible(name == "default")
        self._calibration_row.setVisible(name == "paper")
        self.method_options.set_parameters([])
        self.method_options.set_parameters(get_parameters(DETECTORS.load(name).function).values())
