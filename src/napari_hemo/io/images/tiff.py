"""TIFF pages: their offsets, their metadata and their samples."""

import re
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from napari_hemo.core.spectrum import Array
from napari_hemo.io.formats import DNG, check_supported
from napari_hemo.io.images.header import (
    DEVICE_TAGS,
    TIFF_UNITS_PER_INCH,
    ImageHeader,
    compute_pixel_aspect,
    read_device_tags,
    validate_orientation,
)

_WHITE_IS_ZERO, _BLACK_IS_ZERO, _RGB, _PALETTE, _CMYK, _YCBCR = 0, 1, 2, 3, 5, 6
_ASSOCIATED_ALPHA, _UNASSOCIATED_ALPHA = 1, 2
_DNG_VERSION_TAG = 50706
# Fax and old-style JPEG compression.
_LIBTIFF_ONLY_COMPRESSIONS = (2, 3, 4, 6)
_LOSSY_COMPRESSIONS = (6, 7)
# None, LZW, JPEG, Deflate (two codes) and PackBits.
_STREAMABLE_COMPRESSIONS = (1, 5, 7, 8, 32946, 32773)
# Thumbnails and pyramid levels accompany a few scanned pages, not a long sequence of frames.
_MAX_INSPECTED_PAGES = 256
_UNITS_PER_INCH = {"nm": 25.4e6, "mm": 25.4, "cm": 2.54, "m": 0.0254, "meter": 0.0254}
_UNITS_PER_INCH |= dict.fromkeys(("um", "µm", "\\u00b5m", "micron", "microns"), 25.4e3)
_UNITS_PER_INCH |= dict.fromkeys(("inch", "inches", "in"), 1.0)


@dataclass(frozen=True)
class PageTable:
    """The (index in the file, byte offset) of each full-resolution page.

    `is_truncated` is set if the file refers to more pages than it holds.
    """

    pages: tuple[tuple[int, int], ...]
    is_truncated: bool


def read_page_table(path: Path) -> PageTable:
    """List the pages, without thumbnails, pyramid levels and transparency masks."""
    offsets, is_truncated = _read_ifd_offsets(path)
    pages = list(enumerate(offsets))
    if 1 < len(pages) <= _MAX_INSPECTED_PAGES:
        with open_tiff(path) as tiff:
            subfile_types = [read_page(tiff, *page).subfiletype for page in pages]
        # Bit 0 marks a reduced resolution, and bit 2 a transparency mask.
        pages = [page for page in pages if not subfile_types[page[0]] & 0b101] or pages[:1]
    if not pages:
        raise ValueError("it has no complete page")
    return PageTable(tuple(pages), is_truncated)


def _read_ifd_offsets(path: Path) -> tuple[list[int], bool]:
    """Follow the chain of directories. tifffile only logs a broken chain, and is slower."""
    offsets: dict[int, None] = {}
    with path.open("rb") as file:
        first_bytes = file.read(4)
        byte_order = "<" if first_bytes[:2] == b"II" else ">"
        is_big = b"+" in first_bytes
        count_format, offset_format, entry_bytes = ("Q", "Q", 20) if is_big else ("H", "I", 12)

        def read_integer(code: str) -> int:
            return struct.unpack(byte_order + code, file.read(struct.calcsize(f"={code}")))[0]

        try:
            file.seek(8 if is_big else 4)
            offset = read_integer(offset_format)
            while offset and offset not in offsets:
                file.seek(offset)
                file.seek(read_integer(count_format) * entry_bytes, 1)
                next_offset = read_integer(offset_format)
                offsets[offset], offset = None, next_offset
        except struct.error:
            return list(offsets), True
    return list(offsets), False


@contextmanager
def open_tiff(path: Path) -> Iterator[Any]:
    import tifffile

    with tifffile.TiffFile(path) as tiff:
        if _DNG_VERSION_TAG in tiff.pages.first.tags:
            check_supported(path, DNG)
        yield tiff


def read_page(tiff: Any, index: int, offset: int) -> Any:
    import tifffile

    if index == 0:
        return tiff.pages.first
    tiff.filehandle.seek(offset)
    return tifffile.TiffPage(tiff, index)


def read_tiff_header(page: Any) -> ImageHeader:
    tags = page.tags
    extra_samples = tuple(page.extrasamples)
    base_count = page.samplesperpixel - len(extra_samples)
    alpha_channels = [
        base_count + index
        for index, meaning in enumerate(extra_samples)
        if meaning in (_ASSOCIATED_ALPHA, _UNASSOCIATED_ALPHA)
    ]
    # Expanding a palette adds two channels, and converting CMYK removes one.
    shift = {_PALETTE: 2, _CMYK: -1}.get(page.photometric, 0)
    x_density, y_density = (
        _convert_rational(tags.valueof(name, (0, 1))) for name in ("XResolution", "YResolution")
    )
    units_per_inch = TIFF_UNITS_PER_INCH.get(tags.valueof("ResolutionUnit", 2))
    imagej_unit = None
    if (description := page.parent.pages.first.description).startswith("ImageJ="):
        unit = re.search(r"^unit=(.*)$", description, re.MULTILINE)
        imagej_unit = unit[1].strip().lower() if unit else ""
        units_per_inch = _UNITS_PER_INCH.get(imagej_unit) if unit else units_per_inch
    device_tags = read_device_tags({code: tags[code].value for code in DEVICE_TAGS if code in tags})
    exif = tags.valueof("ExifTag")
    device_tags["has_exposure"] |= isinstance(exif, dict) and not exif.keys().isdisjoint(
        ("ExposureTime", "FNumber", "FocalLength")
    )
    return ImageHeader(
        (page.imagelength, page.imagewidth),
        page.samplesperpixel + shift - bool(alpha_channels),
        alpha_channels[0] + shift if alpha_channels else None,
        int(np.max(page.bitspersample)),
        is_palette=page.photometric == _PALETTE,
        is_white_zero=page.photometric == _WHITE_IS_ZERO,
        is_lossy=page.compression in _LOSSY_COMPRESSIONS,
        orientation=validate_orientation(tags.valueof("Orientation")),
        pixel_aspect=compute_pixel_aspect(x_density, y_density),
        icc_profile=tags.valueof("InterColorProfile"),
        dpi=x_density * units_per_inch if units_per_inch and x_density > 0 else None,
        imagej_unit=imagej_unit,
        **device_tags,
    )


def _convert_rational(value: tuple[int, int]) -> float:
    return value[0] / value[1] if value[1] else 0.0


def requires_libvips(page: Any, is_large: bool) -> bool:
    """Return whether libvips decodes this page instead of tifffile.

    libvips streams a large page and converts colour spaces. tifffile reads every sample type,
    and reaches any page of a long file in constant time.
    """
    is_jpeg = page.photometric == _YCBCR and page.compression == 7
    is_direct = is_jpeg or page.photometric in (_WHITE_IS_ZERO, _BLACK_IS_ZERO, _RGB, _PALETTE)
    if _has_ycbcr_samples(page):
        return False
    is_streamable = (
        page.compression in _STREAMABLE_COMPRESSIONS
        and page.bitspersample in (1, 8, 16, 32)
        and (page.planarconfig == 1 or page.samplesperpixel == 1)
    )
    return (
        not is_direct
        or page.compression in _LIBTIFF_ONLY_COMPRESSIONS
        or _ASSOCIATED_ALPHA in page.extrasamples
        or (is_large and is_streamable)
    )


def _has_ycbcr_samples(page: Any) -> bool:
    """Return whether a page decodes to YCbCr samples, which neither library converts to RGB.

    The JPEG codec converts interleaved samples, and libtiff converts subsampled ones.
    """
    is_converted = page.compression == 6 or (page.compression == 7 and page.planarconfig == 1)
    return page.photometric == _YCBCR and not is_converted and page.subsampling == (1, 1)


def _convert_ycbcr(samples: Array, page: Any) -> Array:
    """Return YCbCr samples as RGB, by section 21 of the TIFF 6.0 specification."""

    def read_rationals(name: str, default: tuple[float, ...]) -> Array:
        value = page.tags.valueof(name)
        return np.array(default) if value is None else np.divide(value[::2], value[1::2])

    if samples.dtype.kind != "u":
        raise ValueError(f"its YCbCr samples are {samples.dtype}, not unsigned integers")
    full_scale = 2 ** int(np.max(page.bitspersample)) - 1
    midpoint = (full_scale + 1) // 2
    weights = read_rationals("YCbCrCoefficients", (0.299, 0.587, 0.114))
    references = read_rationals("ReferenceBlackWhite", (0, full_scale, *(midpoint, full_scale) * 2))
    black, white = references[::2], references[1::2]
    gains = np.array([full_scale, midpoint - 1, midpoint - 1]) / (white - black)
    converted = samples.copy()
    # Rows are converted one by one, to bound the size of the floating-point copies.
    for row in converted:
        luma, blue_difference, red_difference = ((row[:, :3] - black) * gains).T
        red = luma + red_difference * (2 - 2 * weights[0])
        blue = luma + blue_difference * (2 - 2 * weights[2])
        green = (luma - weights[0] * red - weights[2] * blue) / weights[1]
        row[:, :3] = np.column_stack([red, green, blue]).round().clip(0, full_scale)
    return converted


def check_complete(page: Any) -> None:
    segments = zip(page.dataoffsets, page.databytecounts, strict=False)
    if max(offset + size for offset, size in segments) > page.parent.filehandle.size:
        raise ValueError("its samples extend past the end of the file")


def read_stored_samples(page: Any) -> Array:
    """Return a page's stored samples as (rows, columns, channels)."""
    check_complete(page)
    planes = page.asarray(squeeze=False).reshape(page.shaped)[:, 0]
    return planes[0] if len(planes) == 1 else np.moveaxis(planes[..., 0], 0, -1)


def read_displayed_samples(page: Any) -> Array:
    """Return a page's samples with its palette and polarity applied, and at least 8 bits."""
    samples = read_stored_samples(page)
    if _has_ycbcr_samples(page):
        return _convert_ycbcr(samples, page)
    if page.photometric == _PALETTE:
        colours = page.colormap.T
        # The specification asks for 16-bit entries, and some writers store 8-bit ones.
        colours = (colours >> 8 if colours.max() > 255 else colours).astype(np.uint8)
        return np.dstack([colours[samples[..., 0].astype(np.uint16)], samples[..., 1:]])
    bit_depth = int(np.max(page.bitspersample))
    full_scale = 2**bit_depth - 1 if samples.dtype.kind in "bu" else samples.max()
    if bit_depth < 8:
        samples, full_scale = samples * np.uint8(255 // full_scale), 255
    if page.photometric == _WHITE_IS_ZERO:
        samples = np.dstack([full_scale - samples[..., :1], samples[..., 1:]])
    return samples
