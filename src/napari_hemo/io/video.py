"""Video decoding through FFmpeg. A frame has the same index after a seek as in sequence."""

import zlib
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np

from napari_hemo.core.errors import HemoError
from napari_hemo.core.spectrum import Array
from napari_hemo.core.study import create_frame_names
from napari_hemo.io.atomic import write_atomically
from napari_hemo.io.images.decoder import get_file_version
from napari_hemo.io.images.header import compute_pixel_aspect

MAX_FRAMES = 2_000_000
# Other formats, such as playlists, could make FFmpeg open further files or the network.
_FORMATS = "mov,mp4,m4a,avi,mpeg,mpegts,mpegvideo,matroska,webm,asf,flv,h264,hevc"
_MUXERS = {".mpg": "mpeg", ".mkv": "matroska", ".ts": "mpegts", ".wmv": "asf"}
_MAX_IDLE_CURSORS = 10
_B_PICTURE = 3


@dataclass
class _Cursor:
    """A decoder part-way through the file. `pending` is its next (index, frame) pair."""

    frames: Iterator[tuple[int, Any]]
    pending: tuple[int, Any]
    position: int
    converter: Any


class Video:
    """Frames are numbered by the order of their timestamps, read once from all the packets."""

    def __init__(self, path: Path) -> None:
        self._path, self._file_version = path, get_file_version(path)
        self._display_matrix: Array | None = None
        self._idle_cursors: list[_Cursor] = []
        self._lock = Lock()
        with self._open_stream() as (container, stream):
            declared, kind = stream.frames, container.format.name
            if kind.startswith("mov"):
                # An edit list removes frames from the index, and leaves the header's count as is.
                declared = declared and len(stream.index_entries)
            self._pixel_aspect = compute_pixel_aspect(1, float(stream.sample_aspect_ratio or 1))
            self._is_mpeg_stream = kind.startswith("mpeg")
            is_reordered = bool(stream.cctx.has_b_frames)
            declared_end = (
                _get_declared_end(container, stream) if kind.startswith("matroska") else None
            )
            rows = [
                (
                    item.pts,
                    item.dts,
                    item.is_discard,
                    item.is_keyframe and self._get_packet_key(item),
                )
                for item in islice(_read_packets(container, stream), MAX_FRAMES + 1)
            ]
        if not rows:
            raise HemoError(f"{path} holds no frames; export it again.")
        presentation_times, self._decode_times, is_hidden, keys = zip(*rows, strict=True)
        # An AVI states the order in which frames are stored, not that in which they are shown.
        self._is_indexed_by_time = _are_distinct(presentation_times) and not (
            kind == "avi" and is_reordered
        )
        self._timestamps: Sequence[int] = (
            presentation_times if self._is_indexed_by_time else range(len(rows))
        )
        visible_timestamps = sorted(
            item
            for item, is_discarded in zip(self._timestamps, is_hidden, strict=True)
            if not is_discarded
        )
        self._frame_indices = {
            timestamp: number for number, timestamp in enumerate(visible_timestamps)
        }
        key_counts: Counter[Any] = Counter(keys)
        self._packet_indices = {
            key: index for index, key in enumerate(keys) if key and key_counts[key] == 1
        }
        self._entry_packets = {
            self._frame_indices.get(self._timestamps[index], 0): index
            for index in self._packet_indices.values()
        }
        self.entry_points = sorted({0, *self._entry_packets})
        lost = (
            _count_avi_losses(self._decode_times, declared)
            if kind == "avi"
            else declared - len(rows)
        )
        self._gaps: list[int] = []
        if not declared:
            lost, self._gaps = _find_losses_by_time(presentation_times, declared_end)
        self._lost_count, self._is_loss_at_end = max(0, lost), kind != "avi"
        if len(visible_timestamps) + self._lost_count > MAX_FRAMES:
            raise HemoError(f"{path} has over {MAX_FRAMES:,} frames; cut it into parts.")
        self.names = create_frame_names(len(visible_timestamps) + self._lost_count)

    def read(self, start: int, stop: int) -> Iterator[Array | None]:
        if get_file_version(self._path) != self._file_version:
            raise HemoError(f"{self._path} has changed since it was opened; open it again.")
        cursor = self._acquire_cursor(start)
        for frame_index in range(start, stop):
            while cursor.pending[0] < frame_index:
                cursor.pending = next(cursor.frames, (MAX_FRAMES, None))
            number, frame = cursor.pending
            is_valid = number == frame_index and frame is not None
            yield self._convert_frame(frame, cursor.converter) if is_valid else None
        cursor.position = stop - 1
        with self._lock:
            self._idle_cursors = [*self._idle_cursors[-_MAX_IDLE_CURSORS:], cursor]

    @property
    def losses(self) -> tuple[str, ...]:
        """A sentence for each sign that frames are missing."""
        gap_list = ", ".join(map(str, self._gaps[:5])) + " and elsewhere" * bool(self._gaps[5:])
        gap_text = f"Its times jump after frame {gap_list}, so frames may be missing there."
        lost = f"The file is cut short: about {self._lost_count:,} frames are missing from its end."
        if not self._is_loss_at_end:
            lost = (
                f"The file is cut short or damaged: about {self._lost_count:,} frames are missing. "
                "They are listed last; if the damage is in the middle, later numbers are too low."
            )
        return (*[lost] * bool(self._lost_count), *[gap_text] * bool(self._gaps))

    def _convert_frame(self, frame: Any, converter: Any) -> Array:
        """Return a frame as it is displayed: RGB, with square pixels, rotated and mirrored."""
        if self._display_matrix is None:
            self._display_matrix = _read_display_matrix(frame)
        width = round(frame.width * self._pixel_aspect)
        pixels = converter.reformat(frame, width, format="rgb24", threads=1).to_ndarray()
        # The matrix maps a stored (x, y) row vector to its displayed position.
        (x_from_x, y_from_x), (x_from_y, y_from_y) = self._display_matrix
        if abs(y_from_x) > abs(x_from_x):
            pixels, x_sign, y_sign = pixels.transpose(1, 0, 2), x_from_y, y_from_x
        else:
            x_sign, y_sign = x_from_x, y_from_y
        if (x_sign, y_sign, y_from_x) == (1, 1, 0):
            return pixels
        return np.ascontiguousarray(pixels[:: -1 if y_sign < 0 else 1, :: -1 if x_sign < 0 else 1])

    def _get_packet_key(self, packet: Any) -> tuple[int, int]:
        """Identify a packet. In MPEG streams only its bytes are reliable after a seek."""
        return packet.size, zlib.crc32(packet) if self._is_mpeg_stream else packet.pos

    def _acquire_cursor(self, start: int) -> _Cursor:
        from av.video.reformatter import VideoReformatter

        key = bisect_right(self.entry_points, start) - 1
        with self._lock:
            candidates = [
                idle_cursor
                for idle_cursor in self._idle_cursors
                if self.entry_points[key] - 2 <= idle_cursor.position <= start
            ]
            if candidates:
                nearest = max(candidates, key=lambda idle_cursor: idle_cursor.position)
                self._idle_cursors = [
                    idle_cursor for idle_cursor in self._idle_cursors if idle_cursor is not nearest
                ]
                return nearest
        # Some formats seek inexactly, so earlier keyframes are tried until one precedes `start`.
        backoff = 0 if self._is_indexed_by_time else 1
        while True:
            entry = self.entry_points[max(0, key - backoff)]
            frames = self._decode(entry)
            first = next(frames, (MAX_FRAMES, None))
            if first[0] <= start or entry == 0:
                return _Cursor(frames, first, start, VideoReformatter())
            backoff = 2 * backoff + 1

    def _decode(self, entry: int) -> Iterator[tuple[int, Any]]:
        """Yield (index, frame) from about `entry`, with None for a frame with corrupt data."""
        import av

        with self._open_stream() as (container, stream):
            decoder = stream.cctx
            decoder.options = {"err_detect": "explode"}
            # Threaded decoding reports errors late, on the wrong frame.
            decoder.thread_count = 1
            is_damaged, number, max_index = False, -1, -1
            is_counting = self._is_indexed_by_time or entry == 0
            for packet in chain(self._read_timestamped_packets(container, stream, entry), [None]):
                try:
                    frames = decoder.decode(packet)
                    is_damaged |= packet is not None and packet.is_corrupt
                except av.FFmpegError:
                    frames, is_damaged = [], True
                for frame in frames:
                    is_damaged = frame.is_corrupt or (is_damaged and not frame.key_frame)
                    if (index := self._frame_indices.get(frame.pts)) is None:
                        continue
                    if self._is_indexed_by_time:
                        number = index
                    else:
                        # Once an I or P picture is shown, so are all that were stored before it.
                        is_anchor = frame.pict_type != _B_PICTURE
                        is_counting |= is_anchor and max_index >= 0
                        max_index = max(max_index, index)
                        number = max_index if is_anchor else number + 1
                    if is_counting:
                        yield number, None if is_damaged else frame

    def _read_timestamped_packets(self, container: Any, stream: Any, entry: int) -> Iterator[Any]:
        """Yield the packets from keyframe `entry` on, with their indexed timestamps."""
        import av

        index = None if entry else 0
        if entry:
            with suppress(av.FFmpegError):
                stored = self._entry_packets[entry]
                time = (
                    self._timestamps[stored]
                    if self._is_indexed_by_time
                    else self._decode_times[stored]
                )
                container.seek(time or 0, stream=stream)
        for packet in _read_packets(container, stream):
            if index is None and packet.is_keyframe:
                index = self._packet_indices.get(self._get_packet_key(packet))
            if index is not None and index < len(self._timestamps):
                packet.pts = self._timestamps[index]
                index += 1
                yield packet

    @contextmanager
    def _open_stream(self) -> Iterator[tuple[Any, Any]]:
        import av

        options = {"fflags": "+genpts", "format_whitelist": _FORMATS, "protocol_whitelist": "file"}
        try:
            container = av.open(str(self._path), container_options=options)
        except av.FFmpegError as error:
            raise HemoError(
                f"{self._path} is not a video, or was cut short before its index was written "
                f"({error.strerror}); copy or export it again."
            ) from error
        with container:
            stream = container.streams.best("video")
            if stream is None or stream.cctx is None:
                raise HemoError(
                    f"{self._path} holds no video that can be decoded; export it again."
                )
            yield container, stream


def _read_packets(container: Any, stream: Any) -> Iterator[Any]:
    """Yield the packets of `stream` up to the end of the file or the first demuxing error."""
    import av

    with suppress(av.FFmpegError, IndexError):
        yield from (packet for packet in container.demux(stream) if packet.size)


def _get_declared_end(container: Any, stream: Any) -> float | None:
    """Return the duration in `stream.time_base` units, unless another stream may have set it."""
    if container.duration is None or len(container.streams) > 1:
        return None
    return container.duration / 1e6 / float(stream.time_base)


def _are_distinct(timestamps: Any) -> bool:
    return None not in timestamps and len(set(timestamps)) == len(timestamps)


def _find_losses_by_time(
    presentation_times: Any, declared_end: float | None
) -> tuple[int, list[int]]:
    """Return the number of frames missing at the end, and the indices where timestamps jump."""
    if len(times := sorted(set(presentation_times) - {None})) <= 2:
        return 0, []
    steps = np.diff(times)
    step = np.median(steps)
    if np.mean(np.abs(steps - step) <= 0.1 * step) <= 0.9:
        return 0, []
    lost_count = 0 if declared_end is None else round((declared_end - times[-1]) / step) - 1
    return lost_count * (lost_count > 2), np.flatnonzero(steps > 2.5 * step).tolist()


def _count_avi_losses(decode_times: Any, declared: int) -> int:
    """Return the number of missing frames. `declared` is in ticks, not in frames."""
    if None in decode_times or len(decode_times) < 2:
        return 0
    span = decode_times[-1] - decode_times[0]
    return int((declared - span - 1) * (len(decode_times) - 1) / span)


def _read_display_matrix(frame: Any) -> Array:
    """Return the linear part of a frame's display matrix, which FFmpeg stores as 16.16 integers."""
    side_data = frame.side_data.get("DISPLAYMATRIX")
    if side_data is None:
        return np.eye(2)
    return np.frombuffer(bytes(side_data), np.int32).reshape(3, 3)[:2, :2] / 2**16


def write_video(
    path: Path, frames: Iterable[Array], codec: str = "libx264", **options: str
) -> Path:
    """Encode RGB `frames` at 25 frames per second, for sample data and benchmarks."""
    import av

    with write_atomically(path, overwrite=True) as partial:
        kind = _MUXERS.get(path.suffix, path.suffix[1:])
        flags = {"movflags": "+faststart"} if kind in ("mp4", "mov") else {}
        with av.open(str(partial), "w", kind, container_options=flags) as container:
            stream = container.add_stream(codec, 25, options)
            stream.cctx.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
            for index, pixels in enumerate(frames):
                if index == 0:
                    stream.cctx.height, stream.cctx.width = pixels.shape[:2]
                container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")))
            container.mux(stream.encode())
    return path
