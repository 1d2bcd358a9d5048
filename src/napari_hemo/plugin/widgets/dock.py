"""The magicgui container that all widgets extend: layout, background tasks and error display."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from magicgui.widgets import Container, Widget
from qtpy.QtCore import Qt
from qtpy.QtWidgets import (
    QApplication,
    QDockWidget,
    QFileDialog,
    QOpenGLWidget,
    QProgressBar,
    QWidget,
)
from superqt.utils import create_worker

from napari_hemo.core.errors import HemoError
from napari_hemo.core.progress import Progress
from napari_hemo.io.formats import build_dialog_filter
from napari_hemo.plugin.widgets.controls import (
    create_button,
    create_debounce_timer,
    create_label,
    create_row,
    get_native,
    set_label_text,
)
from napari_hemo.plugin.widgets.frame import (
    ContentArea,
    StatusArea,
    preserve_layout_position,
    preserve_visible_extent,
    tabify_dock,
)
from napari_hemo.plugin.widgets.tasks import Task

if TYPE_CHECKING:
    from napari import Viewer

Result = TypeVar("Result")
_ERROR_STYLE = "color: #ff6b6b"
# Task signals are emitted on a worker thread, and their slots must run on the main thread.
_QUEUED = Qt.ConnectionType.QueuedConnection
_CLICK_TOLERANCE_PX = 3


class Dock(Container[Any]):
    """A container whose magicgui controls and Qt views share one scrolling column."""

    # Replaces magicgui's read-only property, so that subclasses can assign their option form.
    options: Any = None
    status_line_count = 5

    def __init__(self, napari_viewer: "Viewer") -> None:
        super().__init__(labels=False)
        # Unwrap napari's proxy, which wraps each layer on every access and so breaks identity.
        self.viewer = getattr(napari_viewer, "__wrapped__", napari_viewer)
        self._task: Task | None = None
        self._concurrent_tasks: list[Task] = []
        self.status = create_label()
        self._bar = QProgressBar()
        self.cancel_button = create_button("Cancel", self.cancel)
        self._busy_row = create_row(self._bar, self.cancel_button)
        self._busy_row.hide()
        self.status_area = StatusArea(self._busy_row, self.status, self.status_line_count)
        self.content_area = ContentArea()
        self.margins = (0, 0, 0, 0)
        self.native.layout().addWidget(self.content_area)
        self._initial_canvas_size = self.viewer.canvas.size
        self._arrange_timer = create_debounce_timer(self, 0, self._arrange_window)
        self.native_parent_changed.connect(self._handle_parent_change)
        self.viewer.layers.events.removing.connect(self._make_canvas_current)

    def _make_canvas_current(self) -> None:
        """Make the canvas's OpenGL context current. Freeing a layer in another can crash Mesa."""
        for canvas in self.native.window().findChildren(QOpenGLWidget):
            canvas.makeCurrent()

    def _handle_parent_change(self) -> None:
        if self.native.parent() is None:
            self.cancel()  # napari has closed the dock.
        else:
            # napari has not yet added the QDockWidget to its window.
            self._arrange_timer.start()

    def _arrange_window(self) -> None:
        if isinstance(dock_widget := self.native.parent(), QDockWidget):
            tabify_dock(dock_widget, lambda other: other.findChild(ContentArea) is not None)
            preserve_visible_extent(self.viewer, self._initial_canvas_size)

    def build_layout(self, above: list[QWidget | Widget], below: list[QWidget | Widget]) -> None:
        """Stack the parts around the status area, and register the magicgui attributes."""
        for part in (*above, self.status_area, *below):
            self.content_area.column.addWidget(get_native(part))
        self.content_area.column.addStretch()
        controls = {name: value for name, value in vars(self).items() if isinstance(value, Widget)}
        # `append` moves a control into the top-level layout, so each is put back afterwards.
        with ExitStack() as stack:
            for name, control in controls.items():
                stack.enter_context(preserve_layout_position(control.native))
                control.name = name
                self.append(control)

    @property
    def is_exposed(self) -> bool:
        """Whether the widget is on screen. Qt counts a dock behind another tab as visible."""
        return not self.native.visibleRegion().isEmpty()

    @property
    def is_running(self) -> bool:
        """Whether a task is running that the next `start` would cancel."""
        return self._task is not None

    @property
    def is_busy(self) -> bool:
        return self._task is not None or bool(self._concurrent_tasks)

    def set_status(self, text: str, *, is_error: bool = False) -> None:
        set_label_text(self.status, text)
        self.status.setStyleSheet(_ERROR_STYLE if is_error else "")
        if is_error:
            self.content_area.ensureWidgetVisible(self.status_area)

    def on_click(self, action: Callable[[Any], None]) -> None:
        """Call `action` with the world position of each click on the canvas, but not of a drag."""

        def handle_drag(viewer: Any, event: Any) -> Iterator[None]:
            x, y = event.pos
            yield
            while event.type == "mouse_move":
                yield
            if (
                self.is_exposed
                and max(abs(event.pos[0] - x), abs(event.pos[1] - y)) <= _CLICK_TOLERANCE_PX
            ):
                self.wrap_slot_errors(lambda: action(event.position))()

        self.viewer.mouse_drag_callbacks.append(handle_drag)

    def wrap_slot_errors(self, action: Callable[[], object]) -> Callable[..., None]:
        """Return a slot that calls `action` and shows any exception in the status area."""

        def call_action(*_: object) -> None:
            try:
                action()
            except Exception as error:
                self._show_error(error)

        return call_action

    def start(self, work: Callable[[Progress], Result], done: Callable[[Result], None]) -> None:
        """Run `work` in the background, replacing any running task, then pass its result on."""
        self._launch(Task(work, done))

    def start_training(
        self, work: Callable[[Progress], Result], done: Callable[[Result], None]
    ) -> None:
        """Like `start`, but the task cannot be replaced by another, only cancelled."""
        task = Task(work, done)
        task.is_training = True
        self._launch(task)

    def start_with_partial_results(
        self,
        work: Callable[[Progress, Callable[[Result], None]], Result],
        done: Callable[[Result], None],
        so_far: Callable[[Result], None],
    ) -> None:
        """Like `start`, but pass each partial result that `work` reports to `so_far`."""
        task: Task = Task(lambda progress: work(progress, task.report_partial_result), done)
        task.on_partial_result = so_far
        task.partial_result_ready.connect(self._show_partial_result, _QUEUED)
        self._launch(task)

    def start_save(
        self, work: Callable[[Progress], Result], done: Callable[[Result], None]
    ) -> None:
        """Run a save concurrently with any other task. Neither cancels the other."""
        self.set_status("Saving…")
        self.start_concurrent(work, done)

    def start_concurrent(
        self, work: Callable[[Progress], Result], done: Callable[[Result], None]
    ) -> Task:
        """Run `work` concurrently with other tasks. Setting the task's `stop` discards it."""
        task = Task(work, done)
        self._concurrent_tasks.append(task)
        task.ended.connect(self._finish, _QUEUED)
        create_worker(task.run, _start_thread=True)
        return task

    def _launch(self, task: Task) -> None:
        if self._task is not None and self._task.is_training:
            raise HemoError("Training is still running; wait for it, or press Cancel.")
        self._cancel_task()
        self._task = task
        task.progressed.connect(self._show_progress, _QUEUED)
        task.ended.connect(self._finish, _QUEUED)
        self._show_progress("Starting", 0)
        self._busy_row.show()
        create_worker(task.run, _start_thread=True)

    def _show_partial_result(self, task: Task) -> None:
        if task is self._task:
            try:
                task.on_partial_result(task.partial_result)
            except Exception as error:
                self._cancel_task()
                self._show_error(error)

    def wait(self) -> None:
        """Process Qt events until this widget's background tasks have finished."""
        while self.is_busy:
            QApplication.processEvents()
            time.sleep(0.005)

    def cancel(self) -> None:
        if self._task is not None:
            self._cancel_task()
            self.set_status("Cancelled.")

    def ask_for_table(self, title: str) -> Path | None:
        return self.ask_to_open(title, build_dialog_filter("Tables", "table"))

    def ask_to_open(self, title: str, kinds: str) -> Path | None:
        name, _ = QFileDialog.getOpenFileName(self.native, title, "", f"{kinds};;All files (*)")
        return Path(name) if name else None

    def select_directory(self, title: str) -> Path | None:
        name = QFileDialog.getExistingDirectory(self.native, title)
        return Path(name) if name else None

    def ask_to_save(self, title: str, suggestion: str, kinds: str = "") -> Path | None:
        """Return a path from a save dialog, which confirms before overwriting, or None."""
        name, kind = QFileDialog.getSaveFileName(self.native, title, suggestion, kinds)
        suffix = kind.partition("*")[2].rstrip(")")
        if name and suffix and not Path(name).suffix:
            name += suffix
            if Path(name).exists():
                raise HemoError(f"{name} already exists; select it in the dialog to replace it.")
        return Path(name) if name else None

    def _cancel_task(self) -> None:
        if self._task is not None:
            self._task.stop.set()
        self._task = None
        self._busy_row.hide()

    def _show_progress(self, step: str, done: float) -> None:
        self._bar.setFormat(f"{step} %p%")
        self._bar.setValue(round(100 * done))

    def _finish(self, task: Task) -> None:
        if task in self._concurrent_tasks:
            self._concurrent_tasks.remove(task)
            if task.stop.is_set():
                return
        elif task is self._task:
            self._cancel_task()
        else:
            return
        if task.error is not None:
            self._show_error(task.error)
        else:
            self.wrap_slot_errors(lambda: task.done(task.result))()

    def _show_error(self, error: BaseException) -> None:
        if isinstance(error, HemoError):
            self.set_status(str(error), is_error=True)
            return
        logging.getLogger("napari_hemo").error("Unexpected failure", exc_info=error)
        self.set_status(f"Unexpected failure ({error!r}); the log has the details.", is_error=True)
