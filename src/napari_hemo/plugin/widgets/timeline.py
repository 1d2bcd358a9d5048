"""A study's scores and its colour bar, from the first frame to the last."""

from typing import TYPE_CHECKING, Any

import numpy as np
from qtpy.QtCore import QPoint, QRect, Qt, Signal
from qtpy.QtGui import QColor, QImage, QPainter
from qtpy.QtWidgets import QWidget

from napari_hemo.capsule.review import ACCEPTED, REJECTED, UNREVIEWED
from napari_hemo.core.spectrum import Array

if TYPE_CHECKING:
    from napari_hemo.capsule import Screening

_BACKGROUND_COLOUR, _UNEXAMINED_COLOUR = (28, 30, 36), (95, 95, 95)
_UNFLAGGED_COLOUR, _LANDMARK_COLOUR = (95, 130, 170), "#00e676"
# In the order of `VERDICTS`.
VERDICT_COLOURS = np.array([(255, 170, 40), (130, 130, 140), (255, 70, 70)])
_PLOT_HEIGHT_PX, _COLOUR_BAR_HEIGHT_PX = 56, 24
_MAX_RANGE_SAMPLES = 2000


class Timeline(QWidget):
    """Each column of pixels shows the highest score of its frames, above their mean colour."""

    frame_selected = Signal(int)
    # The frame under the pointer, and the global position of the timeline's top edge there.
    frame_hovered = Signal(int, QPoint)
    hover_ended = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.setFixedHeight(_PLOT_HEIGHT_PX + _COLOUR_BAR_HEIGHT_PX)
        self.setMouseTracking(True)
        self._screening: Screening | None = None
        self._frame = 0
        self._image = QImage()

    def show_screening(self, screening: "Screening") -> None:
        self._screening, self._image = screening, QImage()
        self.update()

    def show_frame(self, frame: int) -> None:
        self._frame = frame
        self.update()

    def mouseMoveEvent(self, event: Any) -> None:
        if self._screening is None:
            return
        scores = self._screening.scores
        x = min(max(event.position().x(), 0), self.width() - 1)
        # Many frames share a column, and the one that is drawn has the highest score.
        first, last = (int(edge * len(scores) / self.width()) for edge in (max(0, x - 1), x + 2))
        nearby_scores = np.nan_to_num(scores[first : max(last, first + 1)], nan=-np.inf)
        frame = first + int(nearby_scores.argmax())
        if event.buttons() & Qt.MouseButton.LeftButton:
            self.hover_ended.emit()
            self.frame_selected.emit(frame)
        else:
            self.frame_hovered.emit(frame, self.mapToGlobal(QPoint(int(x), 0)))

    mousePressEvent = mouseMoveEvent

    def leaveEvent(self, event: Any) -> None:
        self.hover_ended.emit()

    def paintEvent(self, event: Any) -> None:
        if (screening := self._screening) is None:
            return
        if self._image.width() != self.width():
            self._image = convert_to_qimage(_render_timeline(screening, self.width()))
        painter = QPainter(self)
        painter.drawImage(0, 0, self._image)
        lines = [(frame, _LANDMARK_COLOUR) for frame in screening.review.landmarks.values()]
        for frame, colour in (*lines, (self._frame, "white")):
            painter.setPen(QColor(colour))
            x = int((frame + 0.5) * self.width() / len(screening.scores))
            painter.drawLine(x, 0, x, self.height())
        painter.end()


def _render_timeline(screening: "Screening", width: int) -> Array:
    starts = np.arange(width) * len(screening.scores) // width
    low, high = compute_score_range(screening)

    def convert_to_row(score: Any) -> Any:
        return (_PLOT_HEIGHT_PX - 2) * (1 - np.clip((score - low) / (high - low), 0, 1))

    flagged, codes = screening.scores > screening.threshold, screening.verdict_codes
    colours = np.tile(np.array(_UNFLAGGED_COLOUR), (width, 1))
    for code in (REJECTED, UNREVIEWED, ACCEPTED):
        is_marked = (codes == code) & (flagged | (code == ACCEPTED))
        colours[np.maximum.reduceat(is_marked, starts)] = VERDICT_COLOURS[code]
    has_unexamined = np.maximum.reduceat(screening.status, starts)[:, None] > 0
    background = np.where(has_unexamined, _UNEXAMINED_COLOUR, _BACKGROUND_COLOUR)
    bar_tops = convert_to_row(np.fmax.reduceat(screening.scores, starts))
    is_bar = np.arange(_PLOT_HEIGHT_PX)[:, None] >= bar_tops
    plot = np.where(is_bar[..., None], colours, background)
    threshold_row = int(convert_to_row(screening.threshold))
    plot[threshold_row] = (plot[threshold_row] + 255) // 2
    colour_bar = screening.compute_colour_bar(width)
    bar_shape = _COLOUR_BAR_HEIGHT_PX, width, 3
    colour_rows = np.broadcast_to(background if colour_bar is None else colour_bar, bar_shape)
    return np.vstack([plot, colour_rows]).astype(np.uint8)


def compute_score_range(screening: "Screening") -> tuple[float, float]:
    """Return the 5th percentile and the maximum of the scores, widened to hold the threshold."""
    threshold = screening.threshold
    scores = np.append(screening.scores[screening.status == 0], np.float32(threshold))
    low = float(np.quantile(scores[:: 1 + len(scores) // _MAX_RANGE_SAMPLES], 0.05))
    return min(low, threshold - 1), max(float(scores.max()), threshold + 1)


def convert_to_qimage(pixels: Array) -> QImage:
    """Return a copy of 8-bit RGB `pixels`."""
    pixels = np.ascontiguousarray(pixels)
    height, width = pixels.shape[:2]
    return QImage(pixels.data, width, height, 3 * width, QImage.Format.Format_RGB888).copy()


def draw_fitted_image(painter: QPainter, bounds: QRect, image: QImage) -> None:
    """Draw `image` as large as fits in `bounds`, centred and with its own aspect ratio."""
    if not image.isNull():
        size = image.size().scaled(bounds.size(), Qt.AspectRatioMode.KeepAspectRatio)
        target = QRect(QPoint(), size)
        target.moveCenter(bounds.center())
        painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
        painter.drawImage(target, image)
