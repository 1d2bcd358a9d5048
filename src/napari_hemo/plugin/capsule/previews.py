"""The looping clip of the event in view, and the preview of the frame under the pointer."""

from typing import TYPE_CHECKING, Any

from qtpy.QtCore import QPoint, QRect, Qt, QTimer, Signal
from qtpy.QtGui import QImage, QPainter
from qtpy.QtWidgets import QWidget

from napari_hemo.capsule.timing import format_duration
from napari_hemo.plugin.capsule.image_loader import ImageLoader
from napari_hemo.plugin.widgets.timeline import draw_fitted_image

if TYPE_CHECKING:
    from napari_hemo.capsule import Screening

_CAPTION_PX = 16
_CLIP_PX, _HOVER_PX = 144, 180
_CLIP_INTERVAL_MS = 80
# The frames on each side of an event that its clip includes.
_CONTEXT_FRAMES = 2
# An accepted event of an earlier release may be thousands of frames long.
_MAX_CLIP_RADIUS = 60


class _CaptionedImage(QWidget):
    def __init__(self, parent: QWidget | None, image_height_px: int) -> None:
        super().__init__(parent)
        self.image, self.caption = QImage(), ""
        self._image_height_px = image_height_px
        self._loader = ImageLoader(self, 2 * image_height_px)
        self._resize_for_views(1)

    def _resize_for_views(self, view_count: int) -> None:
        width = self._image_height_px * min(view_count, 2)
        self.setFixedSize(width, self._image_height_px + _CAPTION_PX)

    def _set_content(self, image: QImage, caption: str) -> None:
        self.image, self.caption = image, caption
        self.update()

    def paintEvent(self, event: Any) -> None:
        painter = QPainter(self)
        painter.fillRect(self.rect(), Qt.GlobalColor.black)
        draw_fitted_image(painter, self.rect().adjusted(0, 0, 0, -_CAPTION_PX), self.image)
        painter.setPen(Qt.GlobalColor.white)
        caption_bounds = QRect(0, self._image_height_px, self.width(), _CAPTION_PX)
        painter.drawText(caption_bounds, Qt.AlignmentFlag.AlignCenter, self.caption)
        painter.end()


class EventClip(_CaptionedImage):
    """Loops over an event, starting at the frame in view."""

    frame_shown = Signal(int)

    def __init__(self) -> None:
        super().__init__(None, _CLIP_PX)
        self._study: Any = None
        self._event_frames = self._clip_frames = range(0)
        self._next_frame = 0
        self._timer = QTimer(self, interval=_CLIP_INTERVAL_MS, timeout=self._show_next_frame)
        self._loader.loaded.connect(self._timer.start)

    def show_event(self, screening: "Screening", frame: int) -> None:
        frames = screening.get_event_frames(frame)
        if screening.study is self._study and frames == self._event_frames:
            return
        self.stop()
        self._study, self._event_frames, self._next_frame = screening.study, frames, frame
        self._clip_frames = range(
            max(0, frames.start - _CONTEXT_FRAMES, frame - _MAX_CLIP_RADIUS),
            min(len(screening.scores), frames.stop + _CONTEXT_FRAMES, frame + _MAX_CLIP_RADIUS),
        )
        self._resize_for_views(screening.view_count)
        self._set_content(QImage(), "Loading…")
        self._loader.request(screening, self._clip_frames)

    def stop(self) -> None:
        self._timer.stop()
        self._loader.clear()
        self._event_frames = self._clip_frames = range(0)
        self._set_content(QImage(), "No event in view")

    def _show_next_frame(self) -> None:
        if not self._clip_frames or self.visibleRegion().isEmpty():
            return
        frame, event_frames = self._next_frame, self._event_frames
        self._next_frame = frame + 1 if frame + 1 in self._clip_frames else self._clip_frames.start
        if frame in event_frames:
            caption = f"Event: {frame - event_frames.start + 1} of {len(event_frames)}"
        else:
            caption = "Before the event" if frame < event_frames.start else "After the event"
        self._set_content(self._loader.images[frame], caption)
        if not self.image.isNull():
            self.frame_shown.emit(frame)


class HoverPreview(_CaptionedImage):
    """A popup that loads one frame at a time, and then the latest one that was hovered."""

    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent, _HOVER_PX)
        self.setWindowFlags(Qt.WindowType.ToolTip)
        self._screening: Any = None
        self._frame = 0
        self._loader.loaded.connect(self._show_loaded_frame)

    def show_frame(self, screening: "Screening", frame: int, anchor: QPoint) -> None:
        """Show `frame` centred above the global position `anchor`."""
        if self.isHidden():
            self._set_content(QImage(), "")
        self._screening, self._frame = screening, frame
        self._resize_for_views(screening.view_count)
        self.move(anchor - QPoint(self.width() // 2, self.height() + 4))
        self.show()
        if not self._loader.images:
            self._loader.request(screening, [frame])

    def _show_loaded_frame(self) -> None:
        ((frame, image),) = self._loader.images.items()
        times_s = self._screening.times_s
        time_text = "" if times_s is None else f" at {format_duration(times_s[frame])}"
        self._set_content(image, f"Frame {frame}{time_text}")
        self._loader.clear()
        if frame != self._frame and self.isVisible():
            self._loader.request(self._screening, [self._frame])
