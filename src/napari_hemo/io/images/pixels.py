"""The pixels of a scan, streamed through libvips so that a gigapixel image is never in memory."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from napari_hemo.core.spectrum import Array
from napari_hemo.io.images.decoder import wrap_decoding_error
from napari_hemo.io.images.header import ImageHeader
from napari_hemo.io.images.normalisation import (
    convert_to_array,
    extract_colour,
    measure_white_level,
    normalise_image,
    orient_image,
)

_MAX_JPEG_SHRINK = 8


@dataclass(frozen=True, eq=False)
class VipsPixels:
    """A scan's pixels. `load(**options)` returns a new libvips image, which `header` describes."""

    load: Callable[..., Any]
    header: ImageHeader
    label: str
    is_jpeg: bool = False

    @cached_property
    def image(self) -> Any:
        """The image for random access. libvips unpacks a large file to a temporary one."""
        with wrap_decoding_error(self.label):
            return normalise_image(self.load(), self.header, self._white_level)

    @property
    def shape(self) -> tuple[int, int, int]:
        return *self.header.shape, self.header.colour_count

    def create_row_reader(self) -> Callable[[slice], Array]:
        import pyvips

        with wrap_decoding_error(self.label):
            image = self._load_sequential()
        region = pyvips.Region.new(image)
        is_tiff = image.get_typeof("vips-loader") and image.get("vips-loader").startswith("tiff")

        def read_rows(rows: slice) -> Array:
            area = 0, rows.start, image.width, rows.stop - rows.start
            with wrap_decoding_error(self.label):
                # Cropping takes half the time, but makes the TIFF loader read out of order.
                values = region.fetch(*area) if is_tiff else image.crop(*area).write_to_memory()
            return np.frombuffer(values, np.uint8).reshape(-1, image.width, image.bands)

        return read_rows

    def read_full_depth(self) -> Array:
        if self.header.bit_depth <= 8:
            return self.read_downsampled(1)
        with wrap_decoding_error(self.label):
            colour = extract_colour(self.load(), self.header)
            return np.atleast_3d(orient_image(colour, self.header).numpy())

    def read_downsampled(self, factor: int) -> Array:
        # A JPEG is downsampled fastest while it is decoded.
        can_shrink = self.is_jpeg and self.header.pixel_aspect == 1
        load_factor = min(factor, _MAX_JPEG_SHRINK) if can_shrink else 1
        with wrap_decoding_error(self.label):
            image = self._load_sequential(**{"shrink": load_factor} if load_factor > 1 else {})
            return convert_to_array(_shrink_image(image, factor // load_factor))

    def read_window(self, factor: int, rows: slice, columns: slice) -> Array:
        height, width, _ = self.shape
        top, left = rows.start * factor, columns.start * factor
        size = min(columns.stop * factor, width) - left, min(rows.stop * factor, height) - top
        with wrap_decoding_error(self.label):
            return convert_to_array(_shrink_image(self.image.crop(left, top, *size), factor))

    @cached_property
    def _white_level(self) -> float:
        if self.header.bit_depth <= 8:
            return 255
        return measure_white_level(self.load(access="sequential"), self.header)

    def _load_sequential(self, **options: Any) -> Any:
        # Orientations above 2 change the order of the rows.
        access = "random" if self.header.orientation > 2 else "sequential"
        return normalise_image(self.load(access=access, **options), self.header, self._white_level)


def _shrink_image(image: Any, factor: int) -> Any:
    return image.shrink(factor, factor, ceil=True) if factor > 1 else image
