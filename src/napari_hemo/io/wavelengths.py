"""Parsing wavelengths to nanometres, with the unit checked against their magnitude."""

import os
import re
from collections.abc import Sequence
from dataclasses import astuple, dataclass
from os import PathLike
from pathlib import Path
from typing import Annotated

import numpy as np

from napari_hemo.core.errors import HemoError
from napari_hemo.core.options import Option
from napari_hemo.core.paths import FilePath
from napari_hemo.core.spectrum import Array
from napari_hemo.io import tables

WavelengthChoice = str | PathLike[str] | Sequence[float] | Array | None
WavelengthsOption = Annotated[
    WavelengthChoice,
    Option(
        'For a cube that states none: "400:10:700" (first, step, last), "400-700" (evenly '
        "spaced), a number for each band, or a text file of those numbers.",
        "Wavelengths (nm)",
        is_recorded=False,
    ),
]

_NM_PER_UNIT = {
    "nm": 1.0,
    "nanometer": 1.0,
    "nanometre": 1.0,
    "um": 1e3,
    "\u00b5m": 1e3,
    "\u03bcm": 1e3,
    "\ufffdm": 1e3,  # The micro sign of a Latin-1 file.
    "micron": 1e3,
    "micrometer": 1e3,
    "micrometre": 1e3,
    "mm": 1e6,
    "millimeter": 1e6,
    "cm": 1e7,
    "centimeter": 1e7,
    "m": 1e9,
    "meter": 1e9,
    "angstrom": 0.1,
}
_NAMED_WAVELENGTH = re.compile(
    r"(\d+(?:\.\d+)?)[ _-]?"
    r"(nm|nanomet(?:er|re)|[u\u00b5\u03bc]m|micron|micromet(?:er|re))s?(?![a-z])",
    re.IGNORECASE,
)
WAVELENGTH_TITLE = re.compile(
    r"wave|wellenl|longueur|lambda|\u03bb|^(wl|wvl|nm|[u\u00b5\u03bc]m)(?![a-z])", re.I
)
_OPTICAL_NM = (100, 30_000)
_SPECTRAL_AXIS = re.compile(r"wave|band|lambda|spectr|channel|(c|nm|wl|wvl|\u03bb)(?![a-z])", re.I)
_SPATIAL_AXIS = re.compile(r"line|sample|row|col|height|width|[xy](?![a-z])", re.I)
_MAX_BAND_COUNT = 100_000
# Cameras that omit the unit stop near 2500 nm; FTIR wavenumbers run on to 4000.
_LONGEST_UNLABELLED_NM = 2700


def get_nm_per_unit(values: Array, unit: str, notes: list[str]) -> float | None:
    """Return the factor from `values` to nm, or None if they are not wavelengths.

    An inferred or rejected unit is reported in `notes`.

    >>> get_nm_per_unit(np.array([0.4, 0.9]), "", [])
    1000.0
    """
    name = unit.strip().lower().removesuffix("s")
    stated = _NM_PER_UNIT.get(name)
    unstated = name in ("", "unknown", "<unspecified>")
    # `np.median` imports `numpy.ma`, which would add 5% to the time of `hemo info`.
    middle = np.sort(values, axis=None)[(values.size - 1) // 2 : values.size // 2 + 1]
    median = np.nan if np.isnan(values).any() else float(middle.mean())

    def is_optical(factor: float) -> bool:
        return _OPTICAL_NM[0] <= median * factor <= _OPTICAL_NM[1]

    if stated and is_optical(stated):
        return stated
    is_numbering = values.size > 1 and values[0] in (0, 1) and (np.diff(values) == 1).all()
    if not (stated or unstated):
        notes.append(f'The band positions are in "{unit}", not a length; band numbers are used.')
    elif is_numbering or not (is_optical(1) or is_optical(1e3)):
        notes.append("The band positions are not optical wavelengths; band numbers are used.")
    elif unstated and values.max() > _LONGEST_UNLABELLED_NM:
        notes.append(
            "The band positions have no unit and may be wavenumbers; band numbers are used until "
            "the unit is stated."
        )
    else:
        factor, guess = (1.0, "nm") if is_optical(1) else (1e3, "micrometres")
        unit_description = f'are stated in "{unit}"' if stated else "have no unit"
        notes.append(
            f"The wavelengths {unit_description}; from their size they are read as {guess}."
        )
        return factor
    return None


def find_band_axis(axis_labels: Sequence[str]) -> int | None:
    """Return the index of the spectral axis, if three labels identify it.

    >>> find_band_axis(("y", "x", "wavelength")), find_band_axis(("-3", "-2", "-1"))
    (2, None)
    """
    spectral = [axis for axis, label in enumerate(axis_labels) if _SPECTRAL_AXIS.match(label)]
    other = [axis for axis, label in enumerate(axis_labels) if not _SPATIAL_AXIS.match(label)]
    return next((axes[0] for axes in (spectral, other) if len(axes) == 1), None)


def parse_band_names(names: Sequence[str]) -> Array | None:
    """Return wavelengths in nm if every name states a distinct one with its unit.

    >>> parse_band_names(["Band 1 (0.45 Micrometers)", "scene_500nm"])
    array([450., 500.])
    """
    matches = [_NAMED_WAVELENGTH.findall(name) for name in names]
    if not all(matches):
        return None
    pairs = (match[-1] for match in matches)
    values = np.array([float(number) * _NM_PER_UNIT[unit.lower()] for number, unit in pairs])
    is_optical = (values >= _OPTICAL_NM[0]).all() and (values <= _OPTICAL_NM[1]).all()
    return values if is_optical and len(set(values)) == len(values) else None


@dataclass(frozen=True)
class WavelengthRange:
    """The first and the last of evenly spaced bands, whose number is the cube's."""

    first_nm: float
    last_nm: float


def parse_wavelengths(choice: WavelengthChoice) -> Array | WavelengthRange | None:
    """Parse the `wavelengths_nm` option.

    >>> parse_wavelengths("400:150:700")
    array([400., 550., 700.])
    >>> parse_wavelengths("400-700 nm")
    WavelengthRange(first_nm=400.0, last_nm=700.0)
    """
    if choice is None:
        return None
    try:
        parsed = _parse_text(choice) if isinstance(choice, str | PathLike) else np.ravel(choice)
        values = np.array(astuple(parsed) if isinstance(parsed, WavelengthRange) else parsed, float)
    except (ValueError, TypeError, ZeroDivisionError, OverflowError):
        raise HemoError(
            'wavelengths_nm must be "400:10:700" (first, step, last), "400-700" (evenly spaced), '
            f"a number for each band, or a text file of those numbers; got {str(choice)[:60]!r}."
        ) from None
    is_optical = (values >= _OPTICAL_NM[0]) & (values <= _OPTICAL_NM[1])
    if not (values.size and is_optical.all() and len(set(values)) == len(values)):
        raise HemoError(
            f"wavelengths_nm must be distinct values from {_OPTICAL_NM[0]} to {_OPTICAL_NM[1]:,} "
            f"nm, got {str(choice)[:60]!r}."
        )
    return parsed if isinstance(parsed, WavelengthRange) else values


def _parse_text(choice: FilePath) -> Sequence[float] | Array | WavelengthRange:
    if isinstance(choice, PathLike) or os.path.isfile(choice):  # noqa: PTH113 (tolerates any text)
        return _read_wavelength_file(Path(choice))
    text = choice.lower().replace("nm", "").strip(" []{}()")
    if match := re.fullmatch(r"([\d.]+) *[-\u2013] *([\d.]+)", text):
        return WavelengthRange(float(match[1]), float(match[2]))
    if ":" not in text:
        return [float(word) for word in re.split(r"[,;\s]+", text)]
    first, step, last = map(float, text.split(":"))
    if not 0 < (count := round((last - first) / step) + 1) <= _MAX_BAND_COUNT:
        raise ValueError(text)
    return first + step * np.arange(count)


def _read_wavelength_file(path: Path) -> list[float]:
    """Read one row or one column of numbers, or the column whose title names wavelengths."""
    rows = tables.read_rows(path)
    columns = [
        (row.line, index)
        for row in rows
        for index, cell in enumerate(row.cells)
        if WAVELENGTH_TITLE.search(cell)
    ]
    title_line, column = columns[-1] if columns else (0, 0)
    body = [row for row in rows if row.line > title_line and not row.cells[0].startswith("# ")]
    if len(body) == 1:
        cells = [(body[0].line, cell) for cell in body[0].cells if cell]
    else:
        cells = [(row.line, "".join(row.cells[column : column + 1])) for row in body]
    for line, cell in cells:
        if not tables.is_number(cell):
            raise HemoError(f'{path}, line {line}: "{cell[:40]}" is not a wavelength.')
    decimal = tables.detect_decimal_mark(cell for _, cell in cells) or "."
    return [tables.to_number(cell, decimal) for _, cell in cells]
