"""Opening an image file. Its metadata selects the decoder, whatever the image is used for."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from napari_hemo.core.errors import HemoError, wrap_os_error
from napari_hemo.core.spectrum import Array
from napari_hemo.io import formats
from napari_hemo.io.formats import JPEG, PNG, TIFF, Content, Format, require_format
from napari_hemo.io.images import tiff
from napari_hemo.io.images.header import MAX_IMAGE_CHANNELS, ImageHeader, read_pillow_header

MAX_PIXELS = 4 * 10**9
# The limit for formats that cannot be streamed, and for frames and masks.
MAX_IN_MEMORY_PIXELS = 150_000_000
# Larger JPEG, PNG and TIFF images are streamed by libvips.
_STREAMING_PIXELS = 4_200_000
_MAX_PIXEL_ASPECT = 10
# Pillow's classes are used directly, because `Image.open` refuses gigapixel scans.
_PILLOW_CLASSES = {
    JPEG: "PIL.JpegImagePlugin:JpegImageFile",
    PNG: "PIL.PngImagePlugin:PngImageFile",
    formats.BMP: "PIL.BmpImagePlugin:BmpImageFile",
    formats.GIF: "PIL.GifImagePlugin:GifImageFile",
    formats.WEBP: "PIL.WebPImagePlugin:WebPImageFile",
    formats.NETPBM: "PIL.PpmImagePlugin:PpmImageFile",
    formats.HEIC: "pillow_heif:HeifImageFile",
}
# libjpeg only warns of corrupt data, and fills the rest of the image with grey.
_VIPS_LOADERS = {
    JPEG: ("jpegload_source", "warning"),
    PNG: ("pngload_source", "error"),
    TIFF: ("tiffload_source", "error"),
}


@contextmanager
def wrap_decoding_error(label: str | Path) -> Iterator[None]:
    """Convert a decoder's exception, of whichever type, to a `HemoError` that names the file."""
    try:
        yield
    except (HemoError, MemoryError):
        raise
    except Exception as error:
        detail = (getattr(error, "detail", "") or str(error) or repr(error)).strip()
        cause = detail.splitlines()[0].rpartition(": ")[2]
        raise HemoError(f"{label} is truncated or damaged ({cause}); copy it again.") from error


@dataclass(frozen=True, eq=False)
class ImageFile:
    """One page of an image file, of which only the metadata has been read.

    `page_count` counts TIFF pages or the frames of an animation.
    """

    path: Path
    file_format: Format
    header: ImageHeader
    uses_libvips: bool
    file_version: tuple[int, int]
    page_count: int = 1
    page: int = 0
    page_table: tiff.PageTable | None = None
    preloaded: Array | None = None

    def select_page(self, page: int, *, preload: bool = False) -> "ImageFile":
        """Return another page of a TIFF, counted from 0. `preload` is as for `open_image`."""
        if isinstance(page, bool) or not isinstance(page, int | np.integer):
            raise HemoError(f"page must be an integer, got {page!r}.")
        if page == self.page and not preload:
            return self
        if self.page_table is None or page not in range(self.page_count):
            last_page = self.page_count - 1 if self.page_table else 0
            raise HemoError(f"page must be from 0 to {last_page} for {self.path}, got {page!r}.")
        self._check_unchanged()
        with wrap_decoding_error(self.path):
            fields = _read_tiff_page(self.path, self.page_table.pages[page], preload)
        return replace(self, page=page, **fields)

    def load(self, **vips_options: Any) -> Any:
        """Return the page as a libvips image, with its palette and polarity applied."""
        if not self.uses_libvips or self.preloaded is not None:
            return convert_to_vips(self._samples)
        import pyvips

        self._check_unchanged()
        loader, fail_on = _VIPS_LOADERS[self.file_format]
        if self.page_table is not None:
            vips_options["page"] = self.page_table.pages[self.page][0]
        # A source, because libvips would parse brackets in a file name as options.
        source = pyvips.Source.new_from_file(os.fsencode(self.path))
        return pyvips.Operation.call(loader, source, fail_on=fail_on, **vips_options)

    def read_samples(self) -> Array:
        """Return the samples that `load` gives, as (rows, columns, channels)."""
        if not self.uses_libvips or self.preloaded is not None:
            return self._samples
        return np.atleast_3d(convert_colour_space(self.load(access="sequential")).numpy())

    def read_palette_indices(self) -> Array:
        """Return the stored indices of a palette image, as (rows, columns, 1)."""
        if self.page_table is None:
            with _open_with_pillow(self.path, self.file_format) as image:
                return np.atleast_3d(np.asarray(image))
        with self._open_tiff_page() as page:
            return tiff.read_stored_samples(page)[..., :1]

    @cached_property
    def _samples(self) -> Array:
        if self.preloaded is not None:
            return self.preloaded
        self._check_unchanged()
        if self.page_table is not None:
            with self._open_tiff_page() as page:
                return tiff.read_displayed_samples(page)
        with _open_with_pillow(self.path, self.file_format) as image:
            return _decode_with_pillow(image, self.header)

    @contextmanager
    def _open_tiff_page(self) -> Iterator[Any]:
        assert self.page_table is not None
        with tiff.open_tiff(self.path) as file:
            yield tiff.read_page(file, *self.page_table.pages[self.page])

    def _check_unchanged(self) -> None:
        if get_file_version(self.path) != self.file_version:
            raise HemoError(f"{self.path} has changed since it was opened; open it again.")


def get_file_version(path: Path) -> tuple[int, int]:
    """Return the size and modification time of a file."""
    with wrap_os_error(path):
        status = path.stat()
    return status.st_size, status.st_mtime_ns


def open_image(path: Path, content: Content = "image", *, preload: bool = False) -> ImageFile:
    """Read the metadata of an image's first page. `content` names its purpose in errors.

    With `preload`, a small image is decoded while its file is open, which suits many frames.
    """
    file_format = require_format(path, content)
    if file_format is not TIFF and file_format not in _PILLOW_CLASSES:
        raise HemoError(f"{path} is {file_format.description}, not a still image.")
    file_version = get_file_version(path)
    with wrap_decoding_error(path):
        if file_format is TIFF:
            page_table = tiff.read_page_table(path)
            fields = _read_tiff_page(path, page_table.pages[0], preload)
            fields |= {"page_table": page_table, "page_count": len(page_table.pages)}
        else:
            fields = _read_with_pillow(path, file_format, preload)
    return ImageFile(path, file_format, file_version=file_version, **fields)


def check_pixel_count(path: Path, header: ImageHeader, limit: int) -> None:
    if max(header.pixel_count, header.shape[0] * header.shape[1]) > limit:
        height, width = header.shape
        raise HemoError(
            f"{path} has {width:,} x {height:,} pixels, over the limit of {limit // 10**6:,} "
            "megapixels; crop it."
        )


def _check_header(path: Path, header: ImageHeader, uses_libvips: bool) -> None:
    if not 1 / _MAX_PIXEL_ASPECT <= header.pixel_aspect <= _MAX_PIXEL_ASPECT:
        raise HemoError(
            f"{path} declares pixels {header.pixel_aspect:.3g} times as wide as tall; correct its "
            "resolution tags, or resample it to square pixels."
        )
    check_pixel_count(path, header, MAX_PIXELS if uses_libvips else MAX_IN_MEMORY_PIXELS)


def _is_small(header: ImageHeader) -> bool:
    return header.pixel_count <= _STREAMING_PIXELS and header.channel_count <= MAX_IMAGE_CHANNELS


def _read_tiff_page(path: Path, location: tuple[int, int], preload: bool) -> dict[str, Any]:
    """Return the fields of `ImageFile` that describe one page."""
    with tiff.open_tiff(path) as file:
        page = tiff.read_page(file, *location)
        header = tiff.read_tiff_header(page)
        uses_libvips = tiff.requires_libvips(page, header.pixel_count > _STREAMING_PIXELS)
        _check_header(path, header, uses_libvips)
        can_preload = preload and _is_small(header) and not uses_libvips
        samples = tiff.read_displayed_samples(page) if can_preload else None
    return {"header": header, "uses_libvips": uses_libvips, "preloaded": samples}


def _read_with_pillow(path: Path, file_format: Format, preload: bool) -> dict[str, Any]:
    """Return the fields of `ImageFile` that describe an image in any other format."""
    with _open_with_pillow(path, file_format) as image:
        header, uses_libvips = read_pillow_header(image), file_format in _VIPS_LOADERS
        _check_header(path, header, uses_libvips)
        fields = {"page_count": getattr(image, "n_frames", 1), "uses_libvips": uses_libvips}
        if preload and _is_small(header):
            decode = _decode_without_libvips if uses_libvips else _decode_with_pillow
            fields["preloaded"] = decode(image, header)
    return fields | {"header": header}


def _decode_with_pillow(image: Any, header: ImageHeader) -> Array:
    if header.bit_depth <= 8:
        mode = "L" if header.channel_count == 1 else "RGB"
        mode += "" if header.alpha_channel is None else "A"
        image = image if image.mode == mode else image.convert(mode)
    return np.atleast_3d(np.asarray(image))


def _decode_without_libvips(image: Any, header: ImageHeader) -> Array | None:
    """Return the samples that libvips would give for a flawless 8-bit JPEG or PNG, or else None.

    Setting up libvips takes longer than decoding a small frame.
    """
    if header.bit_depth > 8 or image.mode == "CMYK":
        return None
    with suppress(ValueError, OSError, SyntaxError):
        if image.format == "PNG":
            return _decode_with_pillow(image, header)
        import simplejpeg

        image.fp.seek(0)
        colour_space = "RGB" if header.channel_count == 3 else "GRAY"
        return simplejpeg.decode_jpeg(image.fp.read(), colour_space, strict=True)
    return None


@contextmanager
def _open_with_pillow(path: Path, file_format: Format) -> Iterator[Any]:
    module_name, class_name = _PILLOW_CLASSES[file_format].split(":")
    with path.open("rb") as file:
        yield getattr(import_module(module_name), class_name)(file)


def convert_to_vips(samples: Array) -> Any:
    """Wrap a (rows, columns, channels) array, converting the sample types that libvips lacks."""
    import pyvips

    dtype = samples.dtype.newbyteorder("=")
    if dtype.itemsize == 8 and dtype.kind in "ui" and np.abs(samples).max() < 2**31:
        dtype = np.dtype(np.int32)
    elif dtype.itemsize == 8 or dtype == np.float16:
        dtype = np.dtype(np.float32)
    samples = np.ascontiguousarray(samples, dtype)
    height, width, channel_count = samples.shape
    sample_format = pyvips.vimage.TYPESTR_TO_FORMAT[dtype.str]
    return pyvips.Image.new_from_memory(samples.data, width, height, channel_count, sample_format)


def convert_colour_space(image: Any) -> Any:
    """Convert CMYK, through its embedded profile, and CIELAB to sRGB."""
    is_converted = image.interpretation in ("cmyk", "lab", "labq", "labs")
    return image.colourspace("srgb") if is_converted else image
