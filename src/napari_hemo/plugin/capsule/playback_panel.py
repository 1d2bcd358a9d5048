"""The dock below the canvas: the event's clip, the timeline with its colour bar, and playback."""

from typing import TYPE_CHECKING, Any

from magicgui.widgets import CheckBox, Container, PushButton, SpinBox
from psygnal import Signal
from qtpy.QtCore import QPoint, Qt, QTimer
from qtpy.QtWidgets import QDockWidget, QLabel, QSizePolicy

from napari_hemo.capsule.review import VERDICTS
from napari_hemo.capsule.scored_study import EXAMINED, STATUSES
from napari_hemo.capsule.timing import format_duration
from napari_hemo.plugin.capsule.previews import EventClip, HoverPreview
from napari_hemo.plugin.widgets.controls import create_column, create_label, create_row
from napari_hemo.plugin.widgets.frame import preserve_visible_extent
from napari_hemo.plugin.widgets.timeline import Timeline

if TYPE_CHECKING:
    from napari import Viewer

    from napari_hemo.capsule import Screening

_DEFAULT_FRAMES_PER_S, _MAX_FRAMES_PER_S = 15, 60


class PlaybackPanel(Container[Any]):
    """Emits `frame_selected` for each frame that the viewer should show."""

    frame_selected = Signal(int)

    def __init__(self, viewer: "Viewer") -> None:
        super().__init__(labels=False)
        self._viewer, self._dock_widget = viewer, None
        self._screening: Any = None
        self._frame = 0
        self.clip, self.timeline = EventClip(), Timeline()
        self.preview = HoverPreview(self.timeline)
        self.frame_label = create_label(" ")
        self.frame_label.setWordWrap(False)
        self.play_button = PushButton(text="Play")
        self.speed = SpinBox(value=_DEFAULT_FRAMES_PER_S, min=1, max=_MAX_FRAMES_PER_S)
        self.skip_duplicates = CheckBox(
            text="Skip duplicates",
            tooltip="Skip frames that are nearly identical to the last. Flagged frames are shown.",
        )
        self.play_button.native.setFixedWidth(60)
        self.speed.native.setFixedWidth(84)
        speed_label = QLabel("frames/s")
        speed_label.setSizePolicy(QSizePolicy.Policy.Fixed, QSizePolicy.Policy.Fixed)
        controls = create_row(self.play_button, self.speed, speed_label, self.skip_duplicates)
        row = create_row(self.clip, create_column(self.timeline, self.frame_label, controls))
        self.margins = (4, 0, 4, 2)
        self.native.layout().addWidget(row)
        self.native.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Fixed)
        self._timer = QTimer(self.native, timeout=self._select_next_frame)
        self._timer.setTimerType(Qt.TimerType.PreciseTimer)
        self._update_interval()
        self.speed.changed.connect(self._update_interval)
        self.play_button.clicked.connect(lambda: self.set_playing(not self.is_playing))
        self.timeline.frame_selected.connect(self.frame_selected.emit)
        self.timeline.frame_hovered.connect(self._show_preview)
        self.timeline.hover_ended.connect(self.preview.hide)

    @property
    def is_playing(self) -> bool:
        return self._timer.isActive()

    def set_playing(self, is_playing: bool) -> None:
        if is_playing == self.is_playing:
            return
        if is_playing:
            self._timer.start()
        else:
            self._timer.stop()
        self.play_button.text = "Pause" if is_playing else "Play"
        self._update_clip()

    def set_docked(self, is_docked: bool) -> None:
        """Show or hide the dock, which is added to the window when it is first shown."""
        if not is_docked:
            self.set_playing(False)
        canvas_size = self._viewer.canvas.size
        if self._dock_widget is None and is_docked:
            self._dock_widget = self._add_dock_widget()
        if self._dock_widget is not None and self._dock_widget.isHidden() == is_docked:
            self._dock_widget.setVisible(is_docked)
            self._dock_widget.parentWidget().layout().activate()
            preserve_visible_extent(self._viewer, canvas_size)

    def remove_dock_widget(self) -> None:
        self.set_playing(False)
        self.clip.stop()
        if self._dock_widget is not None:
            self._viewer.window.remove_dock_widget(self._dock_widget)
            self._dock_widget = None

    def show_screening(self, screening: "Screening") -> None:
        if self._screening is not None and screening.study is not self._screening.study:
            self.set_playing(False)
        self._screening = screening
        self.timeline.show_screening(screening)

    def show_frame(self, frame: int) -> None:
        self._frame = frame
        self.timeline.show_frame(frame)
        self.frame_label.setText(_describe_frame(self._screening, frame))
        self._update_clip()

    def _add_dock_widget(self) -> Any:
        dock_widget = self._viewer.window.add_dock_widget(
            self, name="Capsule timeline", area="bottom"
        )
        dock_widget.hide()
        # Closing would delete it while the review still uses it.
        dock_widget.title.close_button.hide()
        dock_widget.setFeatures(
            dock_widget.features() & ~QDockWidget.DockWidgetFeature.DockWidgetClosable
        )
        # The side docks keep their full height, which they need on a small screen.
        window = dock_widget.parentWidget()
        window.setCorner(Qt.Corner.BottomLeftCorner, Qt.DockWidgetArea.LeftDockWidgetArea)
        window.setCorner(Qt.Corner.BottomRightCorner, Qt.DockWidgetArea.RightDockWidgetArea)
        return dock_widget

    def _update_clip(self) -> None:
        screening, frame = self._screening, self._frame
        is_event = screening.scores[frame] > screening.threshold
        is_event |= len(screening.get_event_frames(frame)) > 1 or screening.verdict_codes[frame] > 0
        if is_event and screening.study is not None and not self.is_playing:
            self.clip.show_event(screening, frame)
        else:
            self.clip.stop()

    def _update_interval(self) -> None:
        self._timer.setInterval(round(1000 / self.speed.value))

    def _select_next_frame(self) -> None:
        skip_duplicates = self.skip_duplicates.value
        frame = self._screening.find_next_frame(self._frame, skip_duplicates=skip_duplicates)
        if frame is None:
            self.set_playing(False)
        else:
            self.frame_selected.emit(frame)

    def _show_preview(self, frame: int, anchor: QPoint) -> None:
        if self._screening.study is not None:
            self.preview.show_frame(self._screening, frame, anchor)


def _describe_frame(screening: "Screening", frame: int) -> str:
    score, status = screening.scores[frame], screening.status[frame]
    parts = [f"NOT EXAMINED ({STATUSES[status]})" if status else f"score {score:.1f}"]
    if screening.views is not None and not status:
        view_status = enumerate(screening.views.status[frame], start=1)
        parts += [f"view {number} NOT EXAMINED" for number, code in view_status if code > EXAMINED]
    if code := screening.verdict_codes[frame]:
        parts.append(VERDICTS[code])
    elif score > screening.threshold:
        parts.append("flagged")
    if frame in screening.review.masks:
        parts.append("mask corrected")
    parts += [name for name, index in screening.review.landmarks.items() if index == frame]
    times_s = screening.times_s
    time_text = "" if times_s is None else f" at {format_duration(times_s[frame])}"
    return f"{screening.names[frame]}{time_text}: {', '.join(parts)}"
