"""The review controls of the capsule widget: sensitivity, the event grid and verdicts."""

from collections.abc import Callable, Collection
from typing import Any

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QSlider, QWidget

from napari_hemo.capsule import Screening
from napari_hemo.capsule.review import Verdict
from napari_hemo.plugin.capsule.annotation_panel import AnnotationPanel
from napari_hemo.plugin.capsule.event_grid import EventGrid
from napari_hemo.plugin.capsule.playback_panel import PlaybackPanel
from napari_hemo.plugin.capsule.shortcuts import Shortcuts
from napari_hemo.plugin.widgets.controls import (
    create_button,
    create_debounce_timer,
    create_form,
    create_row,
    set_column_layout,
)
from napari_hemo.plugin.widgets.job import JobDock
from napari_hemo.plugin.widgets.timeline import compute_score_range

_SLIDER_STEPS = 50
_SLIDER_DELAY_MS = 40


class ReviewPanel(QWidget):
    """Keeps the viewer, the grid, the annotations and the playback dock on the same frame."""

    def __init__(self, dock: JobDock, apply_review: Callable[[Screening], None]) -> None:
        super().__init__()
        self._dock, self._viewer, self._apply_review = dock, dock.viewer, apply_review
        self._frame, self._event_row = 0, -1
        # The frames that the canvas or the clip has displayed since the study was selected.
        self.shown_frames: set[int] = set()
        self.events, self.playback = EventGrid(), PlaybackPanel(dock.viewer)
        self.annotations = AnnotationPanel(dock, apply_review)
        self.sensitivity = QSlider(Qt.Orientation.Horizontal)
        self.sensitivity.setRange(-_SLIDER_STEPS, _SLIDER_STEPS)
        self.sensitivity.setToolTip("Move right to flag more frames. The middle is the default.")
        actions: dict[str, tuple[str, Callable[[], None]]] = {
            "A": ("Accept (A)", lambda: self.judge("accepted", self.shown_frames)),
            "R": ("Reject (R)", lambda: self.judge("rejected", self.shown_frames)),
            "U": ("Undo (U)", self.undo),
            "P": ("Previous (P)", lambda: self.step(-1)),
            "N": ("Next (N)", lambda: self.step(1)),
        }
        self._shortcuts = Shortcuts(dock, self, {key: item[1] for key, item in actions.items()})
        buttons = [
            create_button(text, dock.wrap_slot_errors(action))
            for text, action in (
                *actions.values(),
                ("Clear verdict", lambda: self.judge("unreviewed")),
            )
        ]
        set_column_layout(
            self,
            create_form({"Sensitivity": self.sensitivity}),
            self.events,
            create_row(*buttons[:3]),
            create_row(*buttons[3:]),
            self.annotations,
            dock.exports,
        )
        self._slider_timer = create_debounce_timer(
            self, _SLIDER_DELAY_MS, dock.wrap_slot_errors(self._apply_sensitivity)
        )
        self.sensitivity.valueChanged.connect(lambda _: self._slider_timer.start())
        self.events.frame_selected.connect(self._go_to_event)
        self.playback.frame_selected.connect(self.go_to)
        self.playback.clip.frame_shown.connect(self.shown_frames.add)
        self._viewer.dims.events.point.connect(self._sync_frame)

    @property
    def frame(self) -> int:
        return self._frame

    def describe(self, screening: Screening) -> None:
        self.playback.show_screening(screening)
        self.events.show_screening(screening)
        if not self._slider_timer.isActive() and not self.sensitivity.isSliderDown():
            default, spans = _compute_threshold_spans(screening)
            change = default - screening.threshold
            self.sensitivity.blockSignals(True)
            self.sensitivity.setValue(round(_SLIDER_STEPS * change / spans[change > 0]))
            self.sensitivity.blockSignals(False)
        self._sync_frame()

    def leave_study(self) -> None:
        """Commit pending edits and forget what was shown, before the study changes."""
        self.annotations.end_mask_correction()
        self.playback.set_playing(False)
        self.playback.clip.stop()
        self.shown_frames.clear()
        self._event_row = -1

    def go_to(self, frame: int) -> None:
        self.annotations.commit_edits()
        self._frame = int(frame)
        if (layer := self._mask_layer) is not None:
            self._viewer.dims.set_point(-3, layer.data_to_world((frame, 0, 0))[0])
        self._sync_frame()

    def step(self, by: int) -> None:
        """Go to the next or the previous event by rank."""
        peaks = self._dock.current.events["peak_frame"]
        if len(peaks):
            self._go_to_event(peaks.iloc[min(max(self._event_row + by, 0), len(peaks) - 1)])

    def judge(self, verdict: Verdict, shown: Collection[int] | None = None) -> None:
        """Give a verdict as `Screening.judge` does, and go to the next unreviewed event."""
        self.annotations.commit_edits()
        screening, frame = self._dock.current, self._frame
        judged = screening.judge(frame, verdict, shown=shown if screening.study else None)
        self._apply_review(judged)
        if verdict == "unreviewed":
            return
        first, last, *_ = judged.review.verdicts[-1]
        uncovered = [
            item for item in screening.get_event_frames(frame) if not first <= item <= last
        ]
        if not uncovered:
            self.go_to_best()
            return
        self._go_to_event(max(uncovered, key=screening.scores.__getitem__))
        self._dock.set_status(
            f"The verdict covers frames {first}-{last}. The clip had not yet shown the other "
            f"{len(uncovered)} of that event, so their verdict is unchanged."
        )

    def undo(self) -> None:
        """Undo the latest edit, and go to the event whose verdict that changes."""
        self.annotations.end_mask_correction()
        before = self._dock.current
        self._apply_review(after := before.undo())
        undone = [item for item in before.review.verdicts if item not in after.review.verdicts]
        if undone:
            self._go_to_event(undone[-1].seen)

    def go_to_best(self) -> None:
        """Go to the highest-ranked unreviewed event."""
        unreviewed = self._dock.current.events.query("verdict == 'unreviewed'")
        if len(unreviewed):
            self._go_to_event(unreviewed["peak_frame"].iloc[0])

    @property
    def _mask_layer(self) -> Any:
        return next((layer for layer in self._dock.result_layers if layer.ndim == 3), None)

    def _go_to_event(self, frame: int) -> None:
        self.playback.set_playing(False)
        self.go_to(frame)

    def _apply_sensitivity(self) -> None:
        screening, position = self._dock.current, self.sensitivity.value()
        default, spans = _compute_threshold_spans(screening)
        threshold = default - spans[position > 0] * position / _SLIDER_STEPS
        self._apply_review(screening.with_options(threshold=threshold))

    def _sync_frame(self) -> None:
        if self._dock.result is None:
            return
        frame = self._frame
        if (layer := self._mask_layer) is not None and self._viewer.dims.ndim >= 3:
            frame = round(layer.world_to_data(self._viewer.dims.point)[0])
        frame = min(max(frame, 0), len(self._dock.result.scores) - 1)
        is_new_frame, self._frame = frame != self._frame, frame
        if is_new_frame:
            self.annotations.commit_edits()
        self.shown_frames.add(frame)
        self.annotations.show_frame(self._dock.result, frame)
        self.playback.show_frame(frame)
        self.events.show_frame(frame)
        if self.events.selectedIndexes():
            self._event_row = self.events.currentIndex().row()


def _compute_threshold_spans(screening: Screening) -> tuple[float, dict[bool, float]]:
    """Return the default threshold, and how far the slider raises (False) and lowers (True) it."""
    default = screening.with_options(threshold=None)
    low, high = compute_score_range(default)
    return default.threshold, {False: high - default.threshold, True: default.threshold - low}
