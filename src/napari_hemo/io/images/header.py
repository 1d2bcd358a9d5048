"""The metadata that decides what an image's samples mean."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from napari_hemo.core.spectrum import Array

CM_PER_INCH = 2.54
# RGB and one more channel. A file with more is a cube.
MAX_IMAGE_CHANNELS = 4

_MAKE, _MODEL, _ORIENTATION, _SOFTWARE = 271, 272, 274, 305
_X_RESOLUTION, _Y_RESOLUTION, _RESOLUTION_UNIT, _EXIF_IFD = 282, 283, 296, 34665
# ExposureTime, FNumber and FocalLength.
_EXPOSURE_TAGS = (33434, 33437, 37386)
DEVICE_TAGS = (_MAKE, _MODEL, _SOFTWARE, *_EXPOSURE_TAGS)
# The number of each TIFF ResolutionUnit in one inch. Unit 1 gives an aspect ratio alone.
TIFF_UNITS_PER_INCH = {2: 1.0, 3: CM_PER_INCH}
_ASPECT_TOLERANCE = 0.005
_PILLOW_BIT_DEPTHS = {"1": 1, "I;16": 16, "I": 32, "F": 32}
_PNG_BIT_DEPTH_OFFSET, _PNG_COLOUR_FLAG = 24, 2
# Enough to reach the bitstream's chunk after a colour profile.
_WEBP_HEADER_BYTES = 2**14


@dataclass(frozen=True, eq=False)
class ImageHeader:
    """The metadata of one image or page.

    Attributes
    ----------
    stored_shape
        Rows and columns, before orientation and resampling.
    channel_count
        Channels other than alpha, after a palette is expanded and CMYK is converted.
    alpha_channel
        The index of the alpha channel in the decoded image, if it has one.
    orientation
        The EXIF orientation, from 1 to 8.
    pixel_aspect
        The width of a pixel divided by its height.
    dpi
        The horizontal density tag, if it has a physical unit. It is not yet a scale.
    imagej_unit
        The unit of an ImageJ calibration: "" for an uncalibrated ImageJ file, None for others.
    """

    stored_shape: tuple[int, int]
    channel_count: int
    alpha_channel: int | None = None
    bit_depth: int = 8
    is_palette: bool = False
    is_white_zero: bool = False
    is_lossy: bool = False
    orientation: int = 1
    pixel_aspect: float = 1.0
    icc_profile: bytes | None = None
    dpi: float | None = None
    device: str = ""
    software: str = ""
    has_exposure: bool = False
    imagej_unit: str | None = None

    @classmethod
    def from_array(cls, samples: Array) -> "ImageHeader":
        """Describe a (rows, columns, channels) array. A second or fourth channel is alpha."""
        height, width, count = samples.shape
        has_alpha = count in (2, 4)
        alpha_channel = count - 1 if has_alpha else None
        return cls((height, width), count - has_alpha, alpha_channel, 8 * samples.itemsize)

    @property
    def colour_count(self) -> int:
        """The number of channels that are analysed: 1 for grey and 3 for RGB."""
        return 3 if self.channel_count >= 3 else 1

    @property
    def pixel_count(self) -> int:
        return self.stored_shape[0] * self.stored_shape[1]

    @property
    def square_shape(self) -> tuple[int, int]:
        """Rows and columns after resampling to square pixels, before orientation."""
        height, width = self.stored_shape
        return height, max(1, round(width * self.pixel_aspect))

    @property
    def shape(self) -> tuple[int, int]:
        """Rows and columns as displayed. Orientations 5 to 8 exchange the axes."""
        height, width = self.square_shape
        return (width, height) if self.orientation >= 5 else (height, width)


def compute_pixel_aspect(x_density: float, y_density: float) -> float:
    """Return a pixel's width over its height, or 1 if the densities are missing or equal."""
    if not (0 < x_density < np.inf and 0 < y_density < np.inf):
        return 1.0
    aspect = y_density / x_density
    return 1.0 if abs(aspect - 1) <= _ASPECT_TOLERANCE else aspect


def validate_orientation(value: Any) -> int:
    return int(value) if value in range(1, 9) else 1


def read_device_tags(tags: Mapping[int, Any]) -> dict[str, Any]:
    """Return the `ImageHeader` fields that identify the device, from tags keyed by TIFF code."""
    return {
        "device": " ".join(str(tags[code]) for code in (_MAKE, _MODEL) if tags.get(code)).strip(),
        "software": str(tags.get(_SOFTWARE, "")),
        "has_exposure": any(code in tags for code in _EXPOSURE_TAGS),
    }


def read_pillow_header(image: Any) -> ImageHeader:
    """Describe an image that Pillow has opened and not decoded."""
    tags = _read_exif_tags(image.info.get("exif"))
    x_density, y_density, units_per_inch = _read_density(image, tags)
    colour_count = 1 if image.mode in ("L", "LA", *_PILLOW_BIT_DEPTHS) else 3
    bit_depth = _PILLOW_BIT_DEPTHS.get(image.mode, 8)
    is_lossy = image.format in ("JPEG", "HEIF")
    if image.format == "WEBP":
        image.fp.seek(0)
        is_lossy = b"VP8L" not in image.fp.read(_WEBP_HEADER_BYTES)
    if image.format == "PNG":
        # Pillow's mode does not distinguish 16-bit from 8-bit colour.
        image.fp.seek(_PNG_BIT_DEPTH_OFFSET)
        bit_depth = image.fp.read(1)[0]
        # Pillow's mode for 16-bit grey with alpha is RGBA.
        colour_count = 3 if image.fp.read(1)[0] & _PNG_COLOUR_FLAG else 1
    return ImageHeader(
        (image.height, image.width),
        colour_count,
        colour_count if image.has_transparency_data else None,
        bit_depth,
        is_palette=image.mode == "P",
        is_lossy=is_lossy,
        # libheif has applied a HEIC's own transformations, which supersede its EXIF tag.
        orientation=1 if image.format == "HEIF" else validate_orientation(tags.get(_ORIENTATION)),
        pixel_aspect=compute_pixel_aspect(x_density, y_density),
        icc_profile=image.info.get("icc_profile"),
        dpi=x_density * units_per_inch if units_per_inch and x_density > 0 else None,
        **read_device_tags(tags),
    )


def _read_exif_tags(content: bytes | None) -> dict[int, Any]:
    from PIL import Image

    if not content:
        return {}
    exif = Image.Exif()
    try:
        exif.load(content)
    except SyntaxError:  # The block is not EXIF; viewers ignore it as well.
        return {}
    return dict(exif) | exif.get_ifd(_EXIF_IFD)


def _read_density(image: Any, tags: Mapping[int, Any]) -> tuple[float, float, float | None]:
    """Return the x and y density, and the number of its units in one inch if it has a unit."""
    info = image.info
    # Pillow invents 72 dpi for a JPEG whose EXIF has no density, so JPEG is read from its tags.
    if image.format in ("PNG", "BMP") and "dpi" in info:
        return info["dpi"][0], info["dpi"][1], 1.0
    if _X_RESOLUTION in tags and image.format != "PNG":
        x_density = float(tags[_X_RESOLUTION])
        units_per_inch = TIFF_UNITS_PER_INCH.get(tags.get(_RESOLUTION_UNIT, 2))
        return x_density, float(tags.get(_Y_RESOLUTION, x_density)), units_per_inch
    x_density, y_density = info.get("jfif_density") or info.get("aspect") or (0, 0)
    return x_density, y_density, TIFF_UNITS_PER_INCH.get(info.get("jfif_unit", 0) + 1)
