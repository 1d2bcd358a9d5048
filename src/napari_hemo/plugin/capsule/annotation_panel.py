"""The controls for findings, comments, landmarks, timestamps, masks and the conclusion."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from magicgui.widgets import ComboBox, LineEdit, TextEdit
from qtpy.QtWidgets import QApplication, QComboBox, QWidget

from napari_hemo.capsule import Screening
from napari_hemo.capsule.detectors import BLEEDING
from napari_hemo.capsule.review import FINDING_TYPES, REJECTED
from napari_hemo.capsule.timing import LANDMARKS, describe_transit
from napari_hemo.core.errors import HemoError
from napari_hemo.core.study import resize_frame
from napari_hemo.plugin.layers import get_purpose
from napari_hemo.plugin.widgets.choosers import copy_labels
from napari_hemo.plugin.widgets.controls import (
    CollapsibleSection,
    create_button,
    create_debounce_timer,
    create_label,
    create_row,
    require_focus_for_wheel,
    set_column_layout,
    set_label_text,
)

if TYPE_CHECKING:
    from napari_hemo.plugin.widgets.job import JobDock

Edit = Callable[[Screening], Screening]

_CORRECTION_PURPOSE = "mask correction"
_COMMIT_DELAY_MS = 400


class AnnotationPanel(QWidget):
    """Typing and painting are committed after a pause, and before the frame or focus changes."""

    def __init__(self, dock: "JobDock", apply_review: Callable[[Screening], None]) -> None:
        super().__init__()
        self._dock, self._apply_review = dock, apply_review
        self._frame, self._is_syncing = 0, False
        self._pending_edits: dict[str, Edit] = {}
        self._correction_layer: Any = None
        self.finding = _create_editable_choice(("", *FINDING_TYPES), "Finding type")
        self.landmark = _create_editable_choice(LANDMARKS, "Landmark")
        self.comment, self.conclusion = LineEdit(), TextEdit()
        self.comment.native.setPlaceholderText("Comment")
        self.conclusion.native.setPlaceholderText("Conclusion")
        self.conclusion.native.setAcceptRichText(False)
        self.conclusion.native.setFixedHeight(52)
        self.transit_label = create_label()

        def create_action_button(text: str, action: Callable[[], object], tip: str = "") -> Any:
            return create_button(text, dock.wrap_slot_errors(action), tip)

        landmark_row = create_row(
            self.landmark,
            create_action_button("Mark here", lambda: self.mark(self._frame)),
            create_action_button("Clear", lambda: self.mark(None)),
            create_action_button("Times…", self._ask_for_timestamps, "Load a table of timestamps."),
        )
        mask_row = create_row(
            create_action_button("Correct mask", self.correct_mask, "Paint on this frame's mask."),
            create_action_button("Reset mask", self.reset_mask, "Restore the detector's mask."),
            create_action_button("Save masks…", self._ask_to_save_masks),
        )
        self.section = CollapsibleSection(
            "Landmarks, mask and conclusion",
            landmark_row,
            self.transit_label,
            mask_row,
            self.conclusion,
        )
        set_column_layout(self, create_row(self.finding, self.comment), self.section)
        self._commit_timer = create_debounce_timer(self, _COMMIT_DELAY_MS, self.commit_edits)
        self._removal_timer = create_debounce_timer(self, 0, self._remove_correction_layers)
        self.finding.native.editTextChanged.connect(lambda text: self._queue_text("finding", text))
        self.comment.native.textChanged.connect(lambda text: self._queue_text("comment", text))
        self.conclusion.native.textChanged.connect(self._queue_conclusion)
        # The verdict keys work again as soon as a field has lost the focus.
        self.comment.native.returnPressed.connect(self.comment.native.clearFocus)
        for choice in (self.finding.native, self.landmark.native):
            # Qt emits `activated` only for a text that is in the list.
            choice.activated.connect(choice.clearFocus)
            choice.lineEdit().returnPressed.connect(choice.clearFocus)
        QApplication.instance().focusChanged.connect(self.commit_edits)

    def show_frame(self, screening: Screening, frame: int) -> None:
        if frame != self._frame:
            self.end_mask_correction()
        self._frame = frame
        finding, comment = screening.get_finding(frame)
        # Setting the same text would move the cursor, and drop a space that was just typed.
        if not self._pending_edits:
            self._is_syncing = True
            for editor, text in (
                (self.finding.native.lineEdit(), finding),
                (self.comment.native, comment),
            ):
                if editor.text().strip() != text:
                    editor.setText(text)
                    editor.setCursorPosition(0)
            if self.conclusion.value.strip() != screening.conclusion:
                self.conclusion.value = screening.conclusion
            self._is_syncing = False
        sentences = describe_transit(screening.review.landmarks, screening.times_s)
        set_label_text(self.transit_label, *sentences)

    def commit_edits(self, *_: Any) -> None:
        """Apply what was typed or painted to the screening."""
        edits, self._pending_edits = self._pending_edits, {}
        if edits and self._dock.result is not None:
            self._dock.wrap_slot_errors(lambda: self._apply_edits(*edits.values()))()

    def mark(self, frame: int | None) -> None:
        name = self.landmark.native.currentText().strip() or "landmark"
        self._apply_edits(lambda screening: screening.with_landmark(name, frame))

    def load_timestamps(self, path: Path) -> None:
        self._apply_edits(lambda screening: screening.with_timestamps(path))

    def correct_mask(self) -> Any:
        """Return a layer with this frame's mask. Its strokes are saved until the frame changes."""
        self.end_mask_correction()
        screening, frame = self._dock.current, self._frame
        if screening.study is None or (mask := screening.mask(frame)) is None:
            raise HemoError(f"Frame {frame} cannot be read, so its mask cannot be corrected.")
        # The mask of a rejected frame is empty, so a stroke would replace an earlier correction.
        if screening.verdict_codes[frame] == REJECTED:
            raise HemoError(
                f"Frame {frame} is rejected; accept it or clear its verdict to correct its mask."
            )
        self._remove_correction_layers()
        layer = self._correction_layer = self._dock.sources.paint(_CORRECTION_PURPOSE)
        layer.data, layer.opacity = resize_frame(mask == BLEEDING, layer.data.shape), 0.35
        queued_labels = copy_labels(layer)

        def queue_mask() -> None:
            nonlocal queued_labels
            labels = copy_labels(layer)
            if layer is self._correction_layer and not np.array_equal(labels, queued_labels):
                queued_labels, corrected = labels, resize_frame(labels > 0, mask.shape)
                self._queue_edit("mask", lambda screening: screening.with_mask(frame, corrected))

        # napari emits `paint` before a programmatic stroke, and only `set_data` for its own undo.
        for event in (layer.events.paint, layer.events.labels_update, layer.events.set_data):
            event.connect(queue_mask)
        return layer

    def end_mask_correction(self) -> None:
        self.commit_edits()
        if self._correction_layer is not None:
            self._correction_layer = None
            # napari may be iterating over its layers.
            self._removal_timer.start()

    def reset_mask(self) -> None:
        self.end_mask_correction()
        self._apply_edits(lambda screening: screening.with_mask(self._frame, None))

    def save_masks(self, path: Path) -> None:
        if self._dock.is_busy:
            raise HemoError("Wait for the scan to finish before saving its masks.")
        self.commit_edits()
        screening = self._dock.current
        self._dock.start(
            lambda progress: screening.save_masks(path, overwrite=True, progress=progress),
            lambda _: self._dock.set_status(f"Saved in {path}."),
        )

    def _apply_edits(self, *edits: Edit) -> None:
        screening = self._dock.current
        for edit in edits:
            screening = edit(screening)
        self._apply_review(screening)

    def _queue_edit(self, name: str, edit: Edit) -> None:
        if not self._is_syncing:
            self._pending_edits[name] = edit
            self._commit_timer.start()

    def _queue_text(self, name: str, text: str) -> None:
        frame = self._frame
        self._queue_edit(name, lambda screening: screening.with_finding(frame, **{name: text}))

    def _queue_conclusion(self) -> None:
        text = self.conclusion.value
        self._queue_edit("conclusion", lambda screening: screening.with_conclusion(text))

    def _remove_correction_layers(self) -> None:
        layers = self._dock.viewer.layers
        for layer in list(layers):
            if get_purpose(layer) == _CORRECTION_PURPOSE and layer is not self._correction_layer:
                layers.remove(layer)

    def _ask_for_timestamps(self) -> None:
        if path := self._dock.ask_for_table("A table with the time of each frame"):
            self.load_timestamps(path)

    def _ask_to_save_masks(self) -> None:
        suggestion = f"{self._dock.current.record.name} masks.tif"
        if path := self._dock.ask_to_save("Masks of all frames", suggestion, "TIFF (*.tif)"):
            self.save_masks(path)


def _create_editable_choice(items: tuple[str, ...], placeholder: str) -> ComboBox:
    choice = ComboBox(choices=items)
    choice.native.setEditable(True)
    choice.native.setInsertPolicy(QComboBox.InsertPolicy.NoInsert)
    choice.native.lineEdit().setPlaceholderText(placeholder)
    choice.native.setMinimumWidth(110)
    require_focus_for_wheel(choice.native)
    return choice
