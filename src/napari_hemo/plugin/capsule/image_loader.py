"""Decoding of frames into Qt images on a background thread."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import TYPE_CHECKING

from qtpy.QtCore import QObject, Qt, Signal
from qtpy.QtGui import QImage

from napari_hemo.plugin.widgets.timeline import convert_to_qimage

if TYPE_CHECKING:
    from napari_hemo.capsule import Screening


class ImageLoader(QObject):
    """Fills `images` by frame. An image is null while it loads, and if its frame is unreadable."""

    loaded = Signal()

    def __init__(self, parent: QObject, height_px: int) -> None:
        super().__init__(parent)
        self.images: dict[int, QImage] = {}
        self._height_px, self._executor = height_px, ThreadPoolExecutor(1)

    def clear(self) -> None:
        """Discard the images, and cancel the requests that are queued."""
        self.images = {}

    def request(
        self, screening: "Screening", frames: Sequence[int], view: int | None = None
    ) -> None:
        """Load those of `frames` that are new, in order, and then emit `loaded`."""
        if new_frames := [frame for frame in frames if frame not in self.images]:
            self.images |= dict.fromkeys(new_frames, QImage())
            self._executor.submit(self._load, screening, new_frames, view, self.images)

    def _load(
        self, screening: "Screening", frames: list[int], view: int | None, images: dict[int, QImage]
    ) -> None:
        for frame in frames:
            if images is not self.images:
                return
            if (pixels := screening.picture(frame, view=view)) is not None:
                images[frame] = convert_to_qimage(pixels).scaledToHeight(
                    self._height_px, Qt.TransformationMode.SmoothTransformation
                )
        # Emitting raises RuntimeError if the widget has been deleted.
        with suppress(RuntimeError):
            if images is self.images:
                self.loaded.emit()
