"""A sequence of colour frames, which may be far too long to hold in memory."""

from collections import OrderedDict
from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from threading import Lock
from typing import Any, Protocol

import numpy as np

from napari_hemo.core.errors import HemoError
from napari_hemo.core.paths import escape_undecodable
from napari_hemo.core.spectrum import Array

# The rows and the columns of a rectangle in a frame.
Box = tuple[slice, slice]

_CACHE_BYTES = 40 * 2**20
# Without enough keyframes, samples come from the start of a video, which is decoded in order.
_MAX_SEQUENTIAL_SAMPLE_INDEX = 400


class FrameSource(Protocol):
    """Frames as 8-bit RGB. It may be read from several threads at once."""

    @property
    def names(self) -> Sequence[str]: ...

    @property
    def entry_points(self) -> Sequence[int] | None:
        """The indices of the keyframes of a recording, or None for independent stills."""

    def read(self, start: int, stop: int) -> Iterator[Array | None]:
        """Yield frames `start` to `stop`, with None for each that is corrupt or missing."""


@dataclass(frozen=True, eq=False, repr=False)
class Study:
    """A video, a directory of frames or one still. Frames are indexed from 0.

    A study of several camera files has `camera_paths` instead of a `path`. `times_s` holds the
    capture time of each frame from the first, if the file records it.
    """

    footage: FrameSource
    _: KW_ONLY
    name: str = "study"
    path: Path | None = None
    camera_paths: tuple[Path, ...] = ()
    times_s: Array | None = None
    notes: tuple[str, ...] = ()
    simulated: bool = False
    _frame_cache: OrderedDict[int, Any] = field(default_factory=OrderedDict)
    _lock: Any = field(default_factory=Lock)

    def __post_init__(self) -> None:
        object.__setattr__(self, "name", escape_undecodable(self.name))

    def __repr__(self) -> str:
        return f"<Study {self.name!r}: {self.summary}>"

    def __len__(self) -> int:
        return len(self.footage.names)

    @property
    def paths(self) -> tuple[Path, ...]:
        """The files or directories that were opened; none for frames in memory."""
        return (self.path,) if self.path else self.camera_paths

    @property
    def label(self) -> str:
        return escape_undecodable(self.path.name) if self.path else self.name

    @property
    def summary(self) -> str:
        height, width = self.shape
        return f"{len(self):,} frame{'s' * (len(self) != 1)} of {width} x {height} pixels"

    @property
    def shape(self) -> tuple[int, int]:
        """The height and width of the first frame that can be read."""
        return self.sample(1)[0].shape[:2]

    def frame(self, index: int) -> Array | None:
        """Return frame `index`, or None if it is unreadable."""
        if not 0 <= index < len(self):
            raise HemoError(f"{self.label} has frames 0 to {len(self) - 1}, and no frame {index}.")
        with self._lock:
            if index in self._frame_cache:
                return self._frame_cache[index]
        (frame,) = self.footage.read(index, index + 1)
        with self._lock:
            self._frame_cache[index] = frame
            if len(self._frame_cache) > _CACHE_BYTES / (1 if frame is None else frame.nbytes) + 1:
                self._frame_cache.popitem(last=False)
        return frame

    def sample(self, count: int) -> list[Array]:
        """Return up to `count` readable frames, evenly spaced across the study."""
        indices: Sequence[int] = self.footage.entry_points or range(len(self))
        if len(indices) < count:
            indices = range(min(len(self), _MAX_SEQUENTIAL_SAMPLE_INDEX))
        step = -(-len(indices) // count)
        frames = (self.frame(index) for offset in range(step) for index in indices[offset::step])
        sampled_frames = []
        for frame in frames:
            sampled_frames += [] if frame is None else [frame]
            if len(sampled_frames) == count:
                break
        if not sampled_frames:
            raise HemoError(f"No frame of {self.label} can be read; copy or export it again.")
        return sampled_frames


@dataclass(frozen=True, eq=False)
class InMemory:
    """A frame source over a list of frames, or a possibly lazy (n, rows, columns, 3) array."""

    frames: Any
    names: Sequence[str]
    entry_points: Sequence[int] | None = None

    def read(self, start: int, stop: int) -> Iterator[Array]:
        return (np.ascontiguousarray(self.frames[index][..., :3]) for index in range(start, stop))


def create_frame_names(count: int) -> list[str]:
    return [f"frame {index}" for index in range(count)]


def resize_frame(frame: Array | None, shape: tuple[int, ...]) -> Array:
    """Return a frame or a mask as 8 bits of `shape` by nearest neighbour, or zeros for None."""
    if frame is None:
        return np.zeros(shape, np.uint8)
    for axis, length in enumerate(shape[:2]):
        if length != frame.shape[axis]:
            frame = frame.take(np.arange(length) * frame.shape[axis] // length, axis)
    return frame.astype(np.uint8, copy=False)
