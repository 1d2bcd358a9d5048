"""The Qt frame of a widget: its scroll area, its status area, and its position in the window."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import numpy as np
from qtpy.QtCore import QSize, Qt
from qtpy.QtWidgets import (
    QDockWidget,
    QFrame,
    QLabel,
    QMainWindow,
    QScrollArea,
    QSizePolicy,
    QVBoxLayout,
    QWidget,
)

if TYPE_CHECKING:
    from napari import Viewer

# The fraction of the canvas that `Viewer.reset_view` leaves free.
_VIEW_MARGIN = 0.05


class _VerticalScrollArea(QScrollArea):
    def __init__(self) -> None:
        super().__init__()
        content = QWidget()
        self.column = QVBoxLayout(content)
        self.setWidget(content)
        self.setWidgetResizable(True)
        self.setFrameShape(QFrame.Shape.NoFrame)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)


class ContentArea(_VerticalScrollArea):
    """The scrolling column that holds all parts of a widget."""

    def __init__(self) -> None:
        super().__init__()
        self.column.setContentsMargins(4, 4, 6, 4)
        self.column.setSpacing(5)
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Expanding)
        self.setMinimumWidth(340)

    def sizeHint(self) -> QSize:
        return QSize(380, 700)


class StatusArea(_VerticalScrollArea):
    """The progress bar and status text at a fixed height, so that neither moves other controls."""

    def __init__(self, progress_row: QWidget, status: QLabel, line_count: int) -> None:
        super().__init__()
        self._status, self._line_count = status, line_count
        self.column.setContentsMargins(0, 0, 0, 0)
        self.column.setSpacing(2)
        self.column.addWidget(progress_row)
        self.column.addWidget(status)
        self.column.addStretch()
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Fixed)

    def sizeHint(self) -> QSize:
        return QSize(0, self._line_count * self._status.fontMetrics().lineSpacing() + 6)

    def minimumSizeHint(self) -> QSize:
        return self.sizeHint()


@contextmanager
def preserve_layout_position(widget: QWidget) -> Iterator[None]:
    """Return `widget` to its layout position, or to having no parent, after it is reparented."""
    if (parent := widget.parentWidget()) is None:
        yield
        widget.setParent(None)
        return
    placeholder = QWidget()
    parent.layout().replaceWidget(widget, placeholder)
    yield
    parent.layout().replaceWidget(placeholder, widget)
    placeholder.setParent(None)


def tabify_dock(dock: QDockWidget, is_sibling: Callable[[QDockWidget], bool]) -> None:
    """Make `dock` the front tab over another dock in its area for which `is_sibling` is true."""
    window = dock.parentWidget()
    if not isinstance(window, QMainWindow) or dock.isFloating():
        return
    for other in window.findChildren(QDockWidget):
        is_docked = other is not dock and not other.isFloating() and not other.isHidden()
        is_same_area = window.dockWidgetArea(other) == window.dockWidgetArea(dock)
        if is_docked and is_same_area and is_sibling(other):
            window.tabifyDockWidget(other, dock)
            dock.show()
            dock.raise_()
            break
    window.layout().activate()


def preserve_visible_extent(viewer: "Viewer", previous_canvas_size: tuple[int, int]) -> None:
    """Zoom out until the data that was visible at `previous_canvas_size` fits the canvas."""
    if not viewer.layers or viewer.dims.ndisplay != 2:
        return
    camera = viewer.scene.camera
    extent = viewer.layers.extent.world[:, list(viewer.dims.displayed)]
    data_size = 2 * np.abs(extent - camera.center[-2:]).max(axis=0)
    visible_size = np.fmin(data_size, np.divide(previous_canvas_size, camera.zoom))
    fitting_zoom = float(np.min(np.divide(viewer.canvas.size, np.maximum(visible_size, 1e-9))))
    if 0 < fitting_zoom < camera.zoom:
        camera.zoom = fitting_zoom * (1 - _VIEW_MARGIN)
