"""A cancellable background task that reports to the main thread through Qt signals."""

import time
from collections.abc import Callable
from importlib import import_module
from threading import Event
from typing import Any

from qtpy.QtCore import QObject, Signal

from napari_hemo.core.progress import Cancelled, Progress

# napari imports these for its first labels layer, which would block the GUI for 0.5 s.
_LABELS_LAYER_MODULES = ("pandas", "skimage.color.colorconv")
_PROGRESS_INTERVAL_S, _PARTIAL_RESULT_INTERVAL_S = 0.2, 0.5


class Task(QObject):
    """A function to run on a worker thread, with its progress, result and error."""

    progressed = Signal(str, float)
    partial_result_ready = Signal(object)
    ended = Signal(object)

    def __init__(self, work: Callable[[Progress], Any], done: Callable[[Any], None]) -> None:
        super().__init__()
        self.work, self.done = work, done
        self.stop = Event()
        self.is_training = False
        self._next_report = self._next_partial_result = 0.0
        self.partial_result: Any = None
        self.on_partial_result: Callable[[Any], None] = lambda _: None
        self.result: Any = None
        self.error: BaseException | None = None

    def run(self) -> None:
        try:
            for module in _LABELS_LAYER_MODULES:
                import_module(module)
            self.result = self.work(self._report)
        except (Exception, Cancelled) as error:
            self.error = error
        self.ended.emit(self)

    def report_partial_result(self, result: Any) -> None:
        self.partial_result = result
        if time.monotonic() > self._next_partial_result:
            self._next_partial_result = time.monotonic() + _PARTIAL_RESULT_INTERVAL_S
            self.partial_result_ready.emit(self)

    def _report(self, step: str, done: float) -> None:
        if self.stop.is_set():
            raise Cancelled
        # Throttle the updates, because repainting the progress bar slows the worker.
        if time.monotonic() > self._next_report:
            self._next_report = time.monotonic() + _PROGRESS_INTERVAL_S
            self.progressed.emit(step, done)
