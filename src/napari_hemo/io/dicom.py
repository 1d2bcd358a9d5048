"""The frames of a DICOM file. No attribute that identifies a patient is read."""

import io
import struct
import weakref
from collections.abc import Collection, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from shutil import rmtree
from tempfile import mkdtemp
from typing import Any

import numpy as np

from napari_hemo.core.errors import HemoError
from napari_hemo.core.spectrum import Array
from napari_hemo.core.study import create_frame_names
from napari_hemo.io.dicom_times import get_acquisition_time, get_frame_times
from napari_hemo.io.images.decoder import (
    MAX_IN_MEMORY_PIXELS,
    check_pixel_count,
    convert_to_vips,
    get_file_version,
    wrap_decoding_error,
)
from napari_hemo.io.images.header import ImageHeader, compute_pixel_aspect
from napari_hemo.io.images.normalisation import convert_to_array, is_normalised, normalise_image
from napari_hemo.io.video import MAX_FRAMES, Video

# An element's tag, value representation and length, in explicit little-endian encoding.
_ELEMENT_HEADER_BYTES = 12
_ITEM_HEADER_BYTES = 8
_ITEM_TAG = b"\xfe\xff\x00\xe0"


@dataclass(frozen=True)
class DicomPosition:
    """A file's position among others. A number that is missing or malformed is None."""

    study_uid: str
    series_uid: str
    series_number: int | None
    instance_number: int | None
    acquisition_time_s: float | None

    @property
    def sort_key(self) -> tuple[int, int]:
        return self.series_number or 0, self.instance_number or 0


class DicomFrames:
    """Uncompressed frames, or frames that are compressed one by one."""

    def __init__(self, path: Path) -> None:
        self._path, self._file_version = path, get_file_version(path)
        self._dataset, self._pixel_offset = _read_attributes(path)
        frame_count = count_dicom_frames(self._dataset)
        if frame_count > MAX_FRAMES:
            raise HemoError(f"{path} has over {MAX_FRAMES:,} frames; cut it into parts.")
        self.names, self.entry_points = create_frame_names(frame_count), range(frame_count)
        self._header = _describe_frame(self._dataset)
        check_pixel_count(path, self._header, MAX_IN_MEMORY_PIXELS)
        self._decoding_options = self._locate_frames()

    def read(self, start: int, stop: int) -> Iterator[Array | None]:
        from pydicom.pixels import iter_pixels

        if get_file_version(self._path) != self._file_version:
            raise HemoError(f"{self._path} has changed since it was opened; open it again.")
        index = start
        while index < stop:
            frames = iter_pixels(self._source, indices=range(index, stop), **self._decoding_options)
            # A damaged frame ends pydicom's iterator, which is then restarted after it.
            with suppress(HemoError), wrap_decoding_error(self._path), closing(frames):
                for samples in frames:
                    frame = self._normalise_frame(samples)
                    index += 1
                    yield frame
            if index < stop:
                index += 1
                yield None

    @cached_property
    def _source(self) -> Any:
        """The path or, because a deflated file is not seekable, its whole data set."""
        import pydicom
        from pydicom.uid import DeflatedExplicitVRLittleEndian

        if self._dataset.file_meta.TransferSyntaxUID != DeflatedExplicitVRLittleEndian:
            return self._path
        with wrap_decoding_error(self._path):
            return pydicom.dcmread(self._path)

    def _locate_frames(self) -> dict[str, Any]:
        """Return pydicom's options for reaching any compressed frame in constant time."""
        from pydicom.pixels import get_decoder

        syntax = self._dataset.file_meta.TransferSyntaxUID
        with suppress(NotImplementedError):
            if not syntax.is_encapsulated:
                return {}
            if get_decoder(syntax).is_available:
                positions, lengths = _list_fragments(self._path, self._pixel_offset)
                offsets = [position - positions[0] for position in positions]
                has_one_fragment_per_frame = len(offsets) == len(self.names)
                return (
                    {"extended_offsets": (offsets, lengths)} if has_one_fragment_per_frame else {}
                )
        raise HemoError(
            f"{self._path} is DICOM compressed as {syntax.name}, which is not supported; export "
            "it uncompressed or as JPEG baseline."
        )

    def _normalise_frame(self, samples: Array) -> Array:
        from pydicom.pixels import apply_color_lut

        dataset = self._dataset
        white_level = 2**dataset.BitsStored - 1
        if dataset.PhotometricInterpretation == "PALETTE COLOR":
            samples = apply_color_lut(samples, dataset)
            white_level = np.iinfo(samples.dtype).max
        elif dataset.PhotometricInterpretation == "MONOCHROME1":
            samples = white_level - samples
        samples = np.atleast_3d(samples)
        if samples.dtype != np.uint8 or not is_normalised(self._header):
            image = normalise_image(convert_to_vips(samples), self._header, white_level)
            samples = convert_to_array(image)
        return samples if samples.shape[2] == 3 else samples.repeat(3, axis=2)


def open_dicom(path: Path) -> DicomFrames | Video:
    """Open a DICOM file's frames, or the MPEG stream that it encapsulates."""
    dataset, pixel_offset = _read_attributes(path)
    with wrap_decoding_error(path):
        if not is_dicom_video(dataset):
            return DicomFrames(path)
        directory = Path(mkdtemp(prefix="hemo-"))
        try:
            with path.open("rb") as source, (directory / path.name).open("wb") as stream:
                for position, length in zip(*_list_fragments(path, pixel_offset), strict=True):
                    source.seek(position + _ITEM_HEADER_BYTES)
                    for offset in range(0, length, 2**24):
                        stream.write(source.read(min(2**24, length - offset)))
            video = Video(directory / path.name)
        except BaseException:
            rmtree(directory)
            raise
    weakref.finalize(video, rmtree, directory, ignore_errors=True)
    return video


def read_dicom_attributes(path: Path) -> Any:
    return _read_attributes(path)[0]


def read_frame_times(path: Path, frame_count: int) -> Array | None:
    """Return the capture time of each frame in seconds from the first, if the file records it."""
    dataset = read_dicom_attributes(path)
    return get_frame_times(dataset, frame_count, is_video=is_dicom_video(dataset))


def get_dicom_position(dataset: Any) -> DicomPosition:
    return DicomPosition(
        str(dataset.get("StudyInstanceUID") or ""),
        str(dataset.get("SeriesInstanceUID") or ""),
        _get_integer(dataset, "SeriesNumber"),
        _get_integer(dataset, "InstanceNumber"),
        get_acquisition_time(dataset),
    )


def check_single_study(directory: Path, positions: Collection[DicomPosition]) -> None:
    """Refuse the files of several studies, or of series that sorting would interleave."""
    study_count = len({position.study_uid for position in positions})
    if study_count > 1:
        raise HemoError(
            f"{directory} holds DICOM files of {study_count:,} studies, which may be of different "
            "patients; move each study to its own directory."
        )
    series = {(position.sort_key, position.series_uid) for position in positions}
    if len(series) > len(dict(series)):
        raise HemoError(
            f"{directory} holds DICOM files of different series with the same series and instance "
            "numbers; move each series to its own directory."
        )


def _get_integer(dataset: Any, keyword: str) -> int | None:
    with suppress(ValueError, TypeError, OverflowError):
        return int(dataset.get(keyword))
    return None


def count_dicom_frames(dataset: Any) -> int:
    return int(dataset.get("NumberOfFrames") or 1)


def is_dicom_video(dataset: Any) -> bool:
    from pydicom.uid import MPEGTransferSyntaxes

    return dataset.file_meta.TransferSyntaxUID in MPEGTransferSyntaxes


def _read_attributes(path: Path) -> tuple[Any, int]:
    """Return the attributes before the pixel data, and the byte offset of the pixel data."""
    import pydicom

    with wrap_decoding_error(path), path.open("rb") as file:
        dataset = pydicom.dcmread(file, stop_before_pixels=True)
        if "Rows" not in dataset:
            raise HemoError(f"{path} is a DICOM file with no image, such as an index or a report.")
        return dataset, file.tell()


def _describe_frame(dataset: Any) -> ImageHeader:
    is_grey = dataset.PhotometricInterpretation.startswith("MONOCHROME")
    pixel_height, pixel_width = dataset.get("PixelAspectRatio") or (1, 1)
    return ImageHeader(
        (dataset.Rows, dataset.Columns),
        1 if is_grey else 3,
        pixel_aspect=compute_pixel_aspect(float(pixel_height), float(pixel_width)),
        icc_profile=dataset.get("ICCProfile"),
    )


def _list_fragments(path: Path, pixel_offset: int) -> tuple[list[int], list[int]]:
    """Return the position and length of each item of encapsulated pixel data (PS3.5, A.4)."""
    positions, lengths = [], []
    with path.open("rb") as file:
        file.seek(pixel_offset + _ELEMENT_HEADER_BYTES)
        while len(item := file.read(_ITEM_HEADER_BYTES)) == _ITEM_HEADER_BYTES:
            tag, length = struct.unpack("<4sI", item)
            if tag != _ITEM_TAG:
                break
            positions.append(file.tell() - _ITEM_HEADER_BYTES)
            lengths.append(length)
            file.seek(length, io.SEEK_CUR)
    # The first item is the Basic Offset Table.
    return positions[1:], lengths[1:]
