"""A grid of event thumbnails in rank order, which load as they scroll into view."""

from typing import TYPE_CHECKING, Any

from qtpy.QtCore import QAbstractListModel, QModelIndex, QRect, QSize, Qt, Signal
from qtpy.QtGui import QColor, QPainter, QPen
from qtpy.QtWidgets import QListView, QStyle, QStyledItemDelegate

from napari_hemo.capsule.review import VERDICTS
from napari_hemo.capsule.timing import format_duration
from napari_hemo.plugin.capsule.image_loader import ImageLoader
from napari_hemo.plugin.widgets.controls import expand_vertically
from napari_hemo.plugin.widgets.timeline import VERDICT_COLOURS, draw_fitted_image

if TYPE_CHECKING:
    from napari_hemo.capsule import Screening

_THUMBNAIL_PX, _CAPTION_PX, _MARGIN_PX = 80, 15, 3
_CELL_WIDTH_PX = _THUMBNAIL_PX + 2 * _MARGIN_PX
_VERDICT_SYMBOLS = {"accepted": "✓ ", "rejected": "✗ ", "unreviewed": ""}


class _EventModel(QAbstractListModel):
    def __init__(self) -> None:
        super().__init__()
        self.screening: Any = None
        self.columns: dict[str, Any] = {"rank": ()}

    def rowCount(self, parent: Any = None) -> int:
        return len(self.columns["rank"])

    def get_event(self, index: QModelIndex) -> dict[str, Any]:
        return {name: values[index.row()] for name, values in self.columns.items()}

    def data(self, index: QModelIndex, role: int = Qt.ItemDataRole.DisplayRole) -> Any:
        if role not in (Qt.ItemDataRole.DisplayRole, Qt.ItemDataRole.ToolTipRole):
            return None
        event = self.get_event(index)
        if role == Qt.ItemDataRole.ToolTipRole:
            return (
                f"Rank {event['rank']}, score {event['score']:.1f}, frames "
                f"{event['first_frame']}-{event['last_frame']}: {event['verdict']}"
            )
        position = format_duration(event["time_s"]) if "time_s" in event else event["peak_frame"]
        return f"{_VERDICT_SYMBOLS[event['verdict']]}#{event['rank']} · {position}"


class _ThumbnailDelegate(QStyledItemDelegate):
    """Qt's own delegate tints the selected icon, and colour is what the reader judges."""

    def __init__(self, grid: QListView, model: _EventModel, loader: ImageLoader) -> None:
        super().__init__(grid)
        self._model, self._loader = model, loader

    def sizeHint(self, option: Any, index: QModelIndex) -> QSize:
        return self.parent().gridSize()

    def paint(self, painter: QPainter, option: Any, index: QModelIndex) -> None:
        event = self._model.get_event(index)
        frame, verdict = int(event["peak_frame"]), event["verdict"]
        self._loader.request(self._model.screening, [frame], event.get("view"))
        cell = option.rect.adjusted(_MARGIN_PX, _MARGIN_PX, -_MARGIN_PX, -_MARGIN_PX)
        painter.save()
        painter.fillRect(cell, Qt.GlobalColor.black)
        draw_fitted_image(painter, cell.adjusted(0, 0, 0, -_CAPTION_PX), self._loader.images[frame])
        caption = QRect(cell.left(), cell.bottom() + 1 - _CAPTION_PX, cell.width(), _CAPTION_PX)
        if verdict != "unreviewed":
            colour = QColor(*VERDICT_COLOURS[VERDICTS.index(verdict)].tolist())
            painter.fillRect(caption, colour.darker(150))
        font = painter.font()
        font.setPixelSize(10)
        painter.setFont(font)
        painter.setPen(Qt.GlobalColor.white)
        painter.drawText(caption, Qt.AlignmentFlag.AlignCenter, index.data())
        if option.state & QStyle.StateFlag.State_Selected:
            painter.setPen(QPen(Qt.GlobalColor.white, 2))
            painter.drawRect(cell.adjusted(-1, -1, 1, 1))
        painter.restore()


class EventGrid(QListView):
    """The selection follows a frame instead of a row, because ranks change."""

    frame_selected = Signal(int)

    def __init__(self) -> None:
        super().__init__()
        self._model, self._loader = _EventModel(), ImageLoader(self, 2 * _THUMBNAIL_PX)
        self._is_syncing = False
        self.setModel(self._model)
        self.setItemDelegate(_ThumbnailDelegate(self, self._model, self._loader))
        self.setViewMode(QListView.ViewMode.IconMode)
        self.setMovement(QListView.Movement.Static)
        self.setResizeMode(QListView.ResizeMode.Adjust)
        self.setUniformItemSizes(True)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOn)
        expand_vertically(self, _CELL_WIDTH_PX + _CAPTION_PX + 10)
        self._loader.loaded.connect(self._repaint)
        self.clicked.connect(self._emit_frame_selected)
        self.selectionModel().currentChanged.connect(self._emit_frame_selected)

    def sizeHint(self) -> QSize:
        return self.minimumSize()

    def show_screening(self, screening: "Screening") -> None:
        model, scroll_position = self._model, self.verticalScrollBar().value()
        model.beginResetModel()
        if model.screening is None or model.screening.study is not screening.study:
            self._loader.clear()
        model.screening = screening
        model.columns = {name: screening.events[name].to_numpy() for name in screening.events}
        model.endResetModel()
        self.doItemsLayout()
        self.verticalScrollBar().setValue(scroll_position)

    def show_frame(self, frame: int) -> None:
        """Select the event that holds `frame`, if there is one."""
        columns = self._model.columns
        (rows,) = ((columns["first_frame"] <= frame) & (frame <= columns["last_frame"])).nonzero()
        self._is_syncing = True
        if len(rows):
            self.setCurrentIndex(self._model.index(int(rows[0])))
        else:
            self.clearSelection()
        self._is_syncing = False

    def resizeEvent(self, event: Any) -> None:
        """Scale the cells so that a whole number of them fills each row."""
        row_width = self.viewport().width() - 2 * _MARGIN_PX
        width = row_width // max(1, round(row_width / _CELL_WIDTH_PX))
        self.setGridSize(QSize(width, width + _CAPTION_PX))
        super().resizeEvent(event)

    def focusInEvent(self, event: Any) -> None:
        """Qt makes the first item current on focus, which must not move the viewer."""
        self._is_syncing = True
        super().focusInEvent(event)
        self._is_syncing = False

    def _repaint(self) -> None:
        self.viewport().update()

    def _emit_frame_selected(self, index: QModelIndex, *_: Any) -> None:
        if index.isValid() and not self._is_syncing:
            self.frame_selected.emit(int(self._model.columns["peak_frame"][index.row()]))
