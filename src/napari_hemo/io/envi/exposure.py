"""The integration time in an ENVI header, and its unit."""

import re

import numpy as np

from napari_hemo.core.spectrum import Array
from napari_hemo.io.envi.header import Header

# The keys of Specim, Resonon, Senop and others, as `Header` normalises them.
_TIME_KEY = re.compile(r"(tint|shutter|integrationtime|exposure(?:time)?)\W?(.?s|\w*sec\w*)?\W?")
_TIME = re.compile(
    r"(\d{1,12}(?:[.,]\d+)?(?:e[-+]?\d{1,2})?)(?: */ *([1-9]\d{0,11}))?[ (\[]*([^\W\d]*\ufffd?s?)",
    re.IGNORECASE,
)
_SECONDS = re.compile(r"(.*?)(?:s|secs?|seconds?)")
_MS_PER_PREFIXED_SECOND = {
    "": 1e3,
    **dict.fromkeys(("m", "milli"), 1.0),
    **dict.fromkeys(("u", "\u00b5", "\u03bc", "\ufffd", "micro"), 1e-3),
    **dict.fromkeys(("n", "nano"), 1e-6),
}
# Specim and Resonon write milliseconds under these keys, without the unit.
_MILLISECOND_KEYS = ("tint", "shutter")


def read_integration_time(header: Header, band_count: int) -> Array | None:
    """Return each band's exposure, in milliseconds if the header states a unit of time.

    A Specim Fenix has one exposure for each of its two sensors.
    """
    times = np.full(band_count, _read_common_time(header)[0])
    for sensor in (1, 2):
        if band_range := re.fullmatch(r"(\d+)\D+(\d+)", header.get_text(f"vimg{sensor}")):
            bands = slice(int(band_range[1]) - 1, int(band_range[2]))
            times[bands] = _parse_time(header.get_text(f"tint{sensor}"))[0] or times[bands]
    return times if (times > 0).all() else None


def have_comparable_times(first: Header, second: Header) -> bool:
    """Return whether the integration times of two headers can be taken to share a unit."""
    return not _read_common_time(first)[1].isdisjoint(_read_common_time(second)[1])


def _read_common_time(header: Header) -> tuple[float, set[str]]:
    """Return the time of all bands, and the units that it is comparable with. "" is no unit."""
    for key in header.fields:
        if match := _TIME_KEY.fullmatch(key):
            key_unit = (
                match[2] or header.get_text(f"{match[1]} units") or header.get_text(f"{key} unit")
            )
            time, unit = _parse_time(header.get_text(key), key_unit)
            return time, {"", "ms"} if not unit and key in _MILLISECOND_KEYS else {unit}
    # HySpex lists its settings inside the description.
    if described := re.search(r"integration time\s*=\s*(.+)", header.get_text("description"), re.I):
        time, unit = _parse_time(described[1])
        return time, {unit}
    return 0.0, {"", "ms"}


def _parse_time(text: str, default_unit: str = "") -> tuple[float, str]:
    """Return the leading number and its unit. Every unit of time is converted to "ms".

    >>> _parse_time("0,01 s"), _parse_time("1/50 sec"), _parse_time("7")
    ((10.0, 'ms'), (20.0, 'ms'), (7.0, ''))
    """
    if not (match := _TIME.match(text)):
        return 0.0, ""
    time = float(match[1].replace(",", ".")) / float(match[2] or 1)
    unit = (match[3] or default_unit).lower()
    seconds = _SECONDS.fullmatch(unit)
    factor = _MS_PER_PREFIXED_SECOND.get(seconds[1]) if seconds else None
    return (time, unit) if factor is None else (time * factor, "ms")
