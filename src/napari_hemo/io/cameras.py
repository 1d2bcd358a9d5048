"""The recordings of a capsule's cameras, combined into one study."""

from collections.abc import Iterator, Sequence
from itertools import accumulate, chain, repeat

import numpy as np

from napari_hemo.core.errors import HemoError
from napari_hemo.core.spectrum import Array
from napari_hemo.core.study import Box, Study, create_frame_names

MAX_CAMERAS = 4


class CameraFrames:
    """Frame `n` shows frame `n` of every camera, side by side in `boxes`.

    The box of a camera is zero where its frame is unreadable or its recording has ended.
    """

    def __init__(self, cameras: Sequence[Study]) -> None:
        self.cameras = cameras
        self._longest = max(cameras, key=len)
        self.names = create_frame_names(len(self._longest))
        self.entry_points = self._longest.footage.entry_points or range(len(self._longest))
        heights, widths = zip(*(camera.shape for camera in cameras), strict=True)
        self.boxes: list[Box] = [
            (slice(0, height), slice(right - width, right))
            for height, width, right in zip(heights, widths, accumulate(widths), strict=True)
        ]
        self._shape = max(heights), sum(widths), 3

    def read(self, start: int, stop: int) -> Iterator[Array | None]:
        streams = [
            chain(
                camera.footage.read(start, min(stop, len(camera))) if start < len(camera) else (),
                repeat(None, stop - max(start, len(camera))),
            )
            for camera in self.cameras
        ]
        return map(self._combine_frames, zip(*streams, strict=True))

    def _combine_frames(self, frames: Sequence[Array | None]) -> Array | None:
        import cv2

        if all(frame is None for frame in frames):
            return None
        combined = np.zeros(self._shape, np.uint8)
        for frame, box in zip(frames, self.boxes, strict=True):
            if frame is not None:
                combined[box] = cv2.resize(frame, combined[box].shape[1::-1])
        return combined


def combine_cameras(cameras: Sequence[Study]) -> Study:
    """Return one study whose frames show the frames of `cameras` side by side."""
    paths = tuple(path for camera in cameras for path in camera.paths)
    if not 2 <= len(cameras) <= MAX_CAMERAS:
        raise HemoError(f"A study has 2 to {MAX_CAMERAS} camera files, got {len(cameras)}.")
    if len({path.resolve() for path in paths}) < len(paths):
        raise HemoError("The same file was given for two cameras; give each camera's own file.")
    notes = [
        f"Camera {number}: {note}"
        for number, camera in enumerate(cameras, start=1)
        for note in camera.notes
    ]
    has_equal_lengths = len(set(map(len, cameras))) == 1
    if not has_equal_lengths:
        counts = " and ".join(f"{len(camera):,}" for camera in cameras)
        notes.append(f"The cameras have {counts} frames, so their views may not be simultaneous.")
    return Study(
        CameraFrames(cameras),
        name=" + ".join(camera.name for camera in cameras),
        camera_paths=paths if len(paths) == len(cameras) else (),
        notes=tuple(notes),
        simulated=any(camera.simulated for camera in cameras),
        times_s=cameras[0].times_s if has_equal_lengths else None,
    )
