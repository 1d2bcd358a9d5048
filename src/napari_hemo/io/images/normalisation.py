"""From decoded samples to an upright sRGB or grey image with square pixels."""

from functools import lru_cache
from typing import Any

import numpy as np

from napari_hemo.core.spectrum import Array
from napari_hemo.io.images.decoder import ImageFile, convert_colour_space, convert_to_vips
from napari_hemo.io.images.header import ImageHeader

# Cameras store 10, 12 or 14 bits in 16-bit files, and few of them record the bit depth.
_FULL_SCALES = (2**8 - 1, 2**10 - 1, 2**12 - 1, 2**14 - 1, 2**16 - 1)
# Resampling can leave floating-point values a little above their nominal range.
_FLOAT_OVERSHOOT = 1.25
_PEAK_WINDOW_PX = 8
_SRGB_TOLERANCE = 2


def orient_image(image: Any, header: ImageHeader, kernel: str = "linear") -> Any:
    """Resample a libvips image to square pixels, and apply its EXIF orientation."""
    import pyvips

    if header.pixel_aspect != 1:
        image = image.resize(header.square_shape[1] / image.width, vscale=1, kernel=kernel)
    if header.orientation == 1:
        return image
    image = image.copy()
    image.set_type(pyvips.GValue.gint_type, "orientation", header.orientation)
    return image.autorot()


def orient_samples(samples: Array, header: ImageHeader) -> Array:
    """Orient a (rows, columns, channels) array without interpolating its values."""
    if header.orientation == 1 and header.pixel_aspect == 1:
        return samples
    image = convert_to_vips(samples.astype(np.uint8) if samples.dtype == bool else samples)
    return np.atleast_3d(orient_image(image, header, "nearest").numpy())


def measure_white_level(image: Any, header: ImageHeader) -> float:
    """Return the sample value that is white: the smallest full scale that holds the image."""
    image = convert_colour_space(image)
    if image.format == "uchar":
        return 255
    # Averaging keeps one hot pixel from darkening the image.
    window = min(_PEAK_WINDOW_PX, image.width, image.height)
    peak = image[: header.colour_count].shrink(window, window).max()
    if image.format in ("float", "double") and peak <= _FLOAT_OVERSHOOT:
        return 1
    return next((full_scale for full_scale in _FULL_SCALES if peak <= full_scale), peak)


def extract_colour(image: Any, header: ImageHeader) -> Any:
    """Return the grey or sRGB channels of a libvips image, at their own bit depth."""
    converted = convert_colour_space(image)
    colour = (
        converted if converted.bands == header.colour_count else converted[: header.colour_count]
    )
    if (
        converted is image
        and needs_colour_transform(header)
        and image.format in ("uchar", "ushort")
    ):
        assert header.icc_profile is not None
        return _apply_icc_profile(colour, header.icc_profile)
    return colour


def normalise_image(image: Any, header: ImageHeader, white_level: float) -> Any:
    """Return a libvips image as upright 8-bit grey or sRGB, with transparency on white."""
    colour = extract_colour(image, header)
    if colour.format != "uchar":
        colour = (colour * (255 / white_level) + 0.5).cast("uchar")
    if header.alpha_channel is not None:
        image = convert_colour_space(image)
        opaque = {"uchar": 255, "ushort": 65535}.get(image.format, 1)
        alpha = (image[header.alpha_channel] * (255 / opaque)).cast("uchar")
        colour = alpha.ifthenelse(colour, 255, blend=True)
    return orient_image(colour, header)


def is_normalised(header: ImageHeader) -> bool:
    """Return whether `normalise_image` would leave unsigned 8-bit samples unchanged."""
    return (
        header.bit_depth <= 8
        and header.alpha_channel is None
        and header.channel_count == header.colour_count
        and (header.orientation, header.pixel_aspect) == (1, 1)
        and not needs_colour_transform(header)
    )


def read_normalised(file: ImageFile, min_white_level: float = 0) -> Array:
    """Return `normalise_image` of a file as (rows, columns, channels).

    Frames pass the `min_white_level` of their study, so that a dark frame stays dark.
    """
    header = file.header
    if is_normalised(header) and (samples := file.read_samples()).dtype == np.uint8:
        return samples
    image = file.load()
    white_level = max(min_white_level, measure_white_level(image, header))
    return convert_to_array(normalise_image(image, header, white_level))


def convert_to_array(image: Any) -> Array:
    shape = image.height, image.width, image.bands
    return np.frombuffer(image.write_to_memory(), np.uint8).reshape(shape)


def needs_colour_transform(header: ImageHeader) -> bool:
    """Return whether a colour image has a valid RGB profile that differs from sRGB."""
    profile = header.icc_profile
    return header.colour_count == 3 and bool(profile) and _differs_from_srgb(profile)


@lru_cache(16)
def _differs_from_srgb(profile: bytes) -> bool:
    import pyvips

    if profile[16:20] != b"RGB ":
        return False
    probes = np.moveaxis(np.mgrid[48:256:64, 48:256:64, 48:256:64], 0, -1).reshape(1, -1, 3)
    try:
        transformed = _apply_icc_profile(convert_to_vips(probes.astype(np.uint8)), profile).numpy()
    except pyvips.Error:  # Viewers treat an image with a corrupt profile as sRGB.
        return False
    return bool(np.abs(transformed - probes).max() > _SRGB_TOLERANCE)


def _apply_icc_profile(colour: Any, profile: bytes) -> Any:
    import pyvips

    is_deep = colour.format == "ushort"
    colour = colour.copy(interpretation="rgb16" if is_deep else "srgb")
    colour.set_type(pyvips.GValue.blob_type, "icc-profile-data", profile)
    return colour.icc_transform(
        "srgb", embedded=True, intent="relative", depth=16 if is_deep else 8
    )
