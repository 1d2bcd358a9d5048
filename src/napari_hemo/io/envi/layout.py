"""The byte layout of a raw data file, by the rules of ENVI and of ESRI."""

import gzip
import math
import zlib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Any

import numpy as np

from napari_hemo.core.errors import HemoError, wrap_os_error
from napari_hemo.core.spectrum import Array
from napari_hemo.io.envi.header import Header

ENVI_TYPES = {1: "u1", 2: "i2", 3: "i4", 4: "f4", 5: "f8", 12: "u2", 13: "u4", 14: "i8", 15: "u8"}
# The cube's (line, sample, band) axes in the file's order, slowest first.
STORED_AXES = {"bsq": (2, 0, 1), "bil": (0, 2, 1), "bip": (0, 1, 2)}
# An upper bound on the compression ratio of Deflate.
_MAX_GZIP_RATIO = 1040


@dataclass(frozen=True)
class Layout:
    """A raw file's layout. `padding` is the bytes after each step of the two slowest axes."""

    shape: tuple[int, int, int]
    dtype: np.dtype[Any]
    interleave: str
    offset: int = 0
    padding: tuple[int, int] = (0, 0)
    compressed: bool = False

    @property
    def stored_shape(self) -> tuple[int, ...]:
        return tuple(self.shape[axis] for axis in STORED_AXES[self.interleave])

    @property
    def stored_strides(self) -> tuple[int, int, int]:
        _, middle, fastest = self.stored_shape
        row = fastest * self.dtype.itemsize + self.padding[1]
        return middle * row + self.padding[0], row, self.dtype.itemsize

    @property
    def n_bytes(self) -> int:
        """The size of the shortest file that holds every value."""
        steps = zip(self.stored_shape, self.stored_strides, strict=True)
        return self.offset + self.dtype.itemsize + sum((n - 1) * stride for n, stride in steps)


def read_layout(header: Header, data: Path) -> Layout:
    """Return the layout that `header` specifies for the file `data`."""
    return _read_envi_layout(header, data) if header.is_envi else _read_esri_layout(header, data)


def map_values(layout: Layout, path: Path) -> Array:
    """Return the stored values as a read-only, memory-mapped (lines, samples, bands) array."""
    with (
        wrap_os_error(path),
        _decompress_data(layout, path) if layout.compressed else path.open("rb") as file,
    ):
        if any(layout.padding):
            raw = np.memmap(file, np.uint8, "r", 0, layout.n_bytes)
            stored: Array = np.ndarray(
                layout.stored_shape, layout.dtype, raw, layout.offset, layout.stored_strides
            )
        else:
            stored = np.memmap(file, layout.dtype, "r", layout.offset, layout.stored_shape)
    return stored.transpose(np.argsort(STORED_AXES[layout.interleave]))


def _decompress_data(layout: Layout, path: Path) -> IO[bytes]:
    """Decompress gzip data into an anonymous temporary file, which can be memory-mapped."""
    truncation_error = HemoError(
        f"{path} unpacks to fewer than the {layout.n_bytes:,} bytes that its header describes; "
        "copy it again."
    )
    if layout.n_bytes > _MAX_GZIP_RATIO * path.stat().st_size:
        raise truncation_error
    import tempfile

    file = tempfile.TemporaryFile()  # noqa: SIM115 (the caller closes it)
    try:
        with gzip.open(path) as compressed_file:
            while file.tell() < layout.n_bytes and (chunk := compressed_file.read(2**22)):
                file.write(chunk)
            compressed_file.read(1)  # Reading to the end verifies the checksum.
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        file.close()
        raise HemoError(f"{path} is not valid gzip data ({error}); copy it again.") from error
    if file.tell() < layout.n_bytes:
        file.close()
        raise truncation_error
    file.flush()
    return file


def _read_envi_layout(header: Header, data: Path) -> Layout:
    file_type = header.get_text("file type")
    if any(word in file_type.lower() for word in ("meta", "virtual", "tiff", "png", "jpeg", "hdf")):
        raise header.create_error(
            f'its file type is "{file_type}", not raw data; export it as plain ENVI'
        )
    lines, samples, bands = (
        header.get_integer(key, minimum=1) for key in ("lines", "samples", "bands")
    )
    code = header.get_integer("data type")
    if code in (6, 9):
        raise header.create_error("complex data cannot be shown or analysed; export its magnitude")
    if code not in ENVI_TYPES:
        raise header.create_error(
            f"data type {code} is not one that ENVI defines; correct the header"
        )
    dtype = np.dtype(ENVI_TYPES[code])
    if "byte order" not in header and dtype.itemsize > 1:
        header.notes.append("The header gives no byte order; little-endian is assumed.")
    if (byte_order := header.get_integer("byte order", 0)) > 1:
        raise header.create_error(f"byte order must be 0 or 1, not {byte_order}")
    layout = Layout(
        (lines, samples, bands),
        dtype.newbyteorder(">") if byte_order else dtype,
        _read_interleave(header, "interleave", data, "bsq" if bands == 1 else None),
        header.get_integer("header offset", 0),
        compressed=bool(header.get_integer("file compression", 0)),
    )
    if header.get_numbers("minor frame offsets").any():
        raise header.create_error(
            "minor frame offsets are not supported; export the cube without them"
        )
    if not (frame := header.get_numbers("major frame offsets")).any():
        return layout
    is_valid = frame.size == 2 and all(value >= 0 and value.is_integer() for value in frame)
    if not is_valid or (layout.interleave == "bsq" and bands > 1):
        raise header.create_error(
            "major frame offsets are supported only as two counts, in BIL or BIP"
        )
    interleave = "bil" if bands == 1 else layout.interleave
    offset, padding = layout.offset + int(frame[0]), (int(frame.sum()), 0)
    return replace(layout, interleave=interleave, offset=offset, padding=padding)


def _read_interleave(header: Header, key: str, data: Path, default: str | None) -> str:
    if stated := header.get_text(key).lower():
        if stated not in STORED_AXES:
            raise header.create_error(f'{key} must be BIL, BSQ or BIP, not "{stated[:40]}"')
        return stated
    if (suffix := data.suffix[1:].lower()) in STORED_AXES:
        header.notes.append(f"The header gives no {key}; it is taken from the name .{suffix}.")
        return suffix
    if default is None:
        raise header.create_error(
            f'the header lacks "{key}"; add BIL, BSQ or BIP as the camera wrote it'
        )
    return default


def _read_esri_layout(header: Header, data: Path) -> Layout:
    lines, samples = header.get_integer("nrows", minimum=1), header.get_integer("ncols", minimum=1)
    shape = (lines, samples, header.get_integer("nbands", 1, minimum=1))
    offset = header.get_integer("skipbytes", 0)
    size = data.stat().st_size
    dtype = _read_esri_dtype(header, data, (size - offset) // math.prod(shape))
    if "byteorder" not in header and dtype.itemsize > 1:
        header.notes.append("The header gives no BYTEORDER; big-endian is assumed.")
    little = header.get_text("byteorder").upper().startswith(("I", "L"))
    dtype = dtype.newbyteorder("<" if little else ">")
    unpadded = Layout(shape, dtype, _read_interleave(header, "layout", data, "bil"), offset)
    padded = replace(unpadded, padding=_read_esri_padding(header, unpadded))
    # These fields are often stale, so they apply only if the file size matches them.
    if min(padded.padding) >= 0 and 0 <= size - padded.n_bytes <= sum(padded.padding):
        return padded
    return unpadded


def _read_esri_padding(header: Header, unpadded: Layout) -> tuple[int, int]:
    frame, row, _ = unpadded.stored_strides
    if unpadded.interleave == "bip":
        return header.get_integer("totalrowbytes", frame) - frame, 0
    row_padding = header.get_integer("bandrowbytes", row) - row
    if unpadded.interleave == "bsq":
        return header.get_integer("bandgapbytes", 0), row_padding
    frame += row_padding * unpadded.shape[2]
    return header.get_integer("totalrowbytes", frame) - frame, row_padding


def _read_esri_dtype(header: Header, data: Path, item_size: int) -> np.dtype[Any]:
    datatype = header.get_text("datatype").upper()
    stated = header.get_text("pixeltype").upper()[:1] or datatype[:1]
    kind = {"F": "f", "R": "f", "S": "i", "I": "i", "U": "u"}.get(stated)
    if "nbits" in header:
        bits = header.get_integer("nbits")
    elif datatype[1:] in ("8", "16", "32", "64"):
        bits = int(datatype[1:])
    else:
        bits = 8 * item_size if item_size in (1, 2, 4, 8) else 8
        header.notes.append(f"The header gives no NBITS; {bits} is inferred from the file's size.")
    if kind is None:
        kind = "u"
        if bits == 32 and (data.suffix.lower() == ".flt" or "nbits" not in header):
            kind = "f"
        elif (header.get_number("nodata") or 0) < 0:
            kind = "i"
        if kind != "u":
            guess = "floating point" if kind == "f" else "signed integers"
            header.notes.append(f"The header gives no PIXELTYPE; {guess} is inferred.")
    if bits not in ((32, 64) if kind == "f" else (8, 16, 32, 64)):
        raise header.create_error(f"{bits}-bit values are not supported; export as 16-bit or float")
    return np.dtype(f"{kind}{bits // 8}")
