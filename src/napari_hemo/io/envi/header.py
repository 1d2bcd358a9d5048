"""The text of ENVI and ESRI headers, as keys and values."""

import re
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from napari_hemo.core.errors import HemoError, wrap_os_error
from napari_hemo.core.spectrum import Array
from napari_hemo.io.tables import check_decoded

MAX_HEADER_BYTES = 16 * 2**20
_LAYOUT_KEYS = ("samples", "lines", "bands", "data type", "interleave", "byte order")


@dataclass(frozen=True)
class Header:
    """A header's fields. Lookups ignore the case and spacing of keys.

    Each assumption that is made while interpreting the fields is appended to `notes`.
    """

    path: Path
    is_envi: bool
    fields: dict[str, str]
    notes: list[str] = field(default_factory=list)

    def __contains__(self, key: str) -> bool:
        return bool(self.get_text(key))

    @property
    def is_library(self) -> bool:
        return "library" in self.get_text("file type").lower() and self.get_integer("bands", 1) == 1

    @property
    def is_single_spectrum(self) -> bool:
        extent = (
            self.get_number("lines") or self.get_number("nrows"),
            self.get_number("samples") or self.get_number("ncols"),
        )
        return extent == (1, 1) and (self.get_number("bands") or self.get_number("nbands") or 1) > 1

    @property
    def is_classification(self) -> bool:
        is_integer = self.get_integer("data type", 1) not in (4, 5)
        is_named = "classification" in self.get_text("file type").lower()
        return is_named and is_integer and self.get_integer("bands", 1) == 1

    def create_error(self, problem: str) -> HemoError:
        return HemoError(f"{self.path}: {problem}.")

    def get_text(self, key: str) -> str:
        return self.fields.get(_normalise_key(key), "")

    def get_items(self, key: str) -> list[str]:
        """Return the items of the list `key`. Commas inside double quotes are not separators."""
        items = re.findall(r'(?:"[^"]*"|[^,])+', self.get_text(key))
        return [item.strip().strip('"') for item in items if item.strip()]

    def get_labels(self, key: str) -> list[str]:
        """Return a list of names, none of which may hold an undecodable byte."""
        return [check_decoded(item, f'{self.path}, "{key}"') for item in self.get_items(key)]

    def get_numbers(self, key: str) -> Array:
        words = re.findall(r"[^,\s]+", self.get_text(key))
        try:
            return np.array([float(word) for word in words])
        except ValueError as error:
            raise self.create_error(f'"{key}" must hold numbers ({str(error)[:80]})') from None

    def get_number(self, key: str) -> float | None:
        values = self.get_numbers(key)
        if values.size > 1:
            raise self.create_error(f'"{key}" must be one number, not "{self.get_text(key)[:40]}"')
        return float(values[0]) if values.size else None

    def get_integer(self, key: str, default: int | None = None, *, minimum: int = 0) -> int:
        value = self.get_number(key)
        if value is None:
            if default is None:
                raise self.create_error(
                    f'the header lacks "{key}"; add it from the camera\'s settings'
                )
            return default
        if not value.is_integer() or value < minimum:
            raise self.create_error(
                f'"{key}" must be an integer of at least {minimum}, not {value:g}'
            )
        return int(value)

    def get_band_values(self, key: str, bands: int) -> Array | None:
        """Return one finite number per band, or None. A list of another length adds a note."""
        values = self.get_numbers(key)
        if values.size == bands and np.isfinite(values).all():
            return values
        if values.size:
            count = np.isfinite(values).sum()
            self.notes.append(f'"{key}" lists {count} numbers for {bands} bands, and is ignored.')
        return None


def read_header(path: Path) -> Header:
    """Parse an ENVI or ESRI header, and refuse any other file."""
    with wrap_os_error(path):
        if path.stat().st_size > MAX_HEADER_BYTES:
            raise HemoError(f"{path} is over {MAX_HEADER_BYTES >> 20} MB, too large for a header.")
        text = path.read_text(encoding="utf-8-sig", errors="replace").lstrip()
    if text[:4].upper() == "ENVI":
        return Header(path, True, _parse_envi_fields(path, text))
    fields = _parse_esri_fields(text)
    if "nrows" not in fields or "ncols" not in fields:
        raise HemoError(
            f"{path} is not a cube's header: it neither starts with ENVI nor gives NROWS and NCOLS."
        )
    return Header(path, False, fields)


def _normalise_key(key: str) -> str:
    return "".join(key.lower().replace("_", "").split())


def _parse_envi_fields(path: Path, text: str) -> dict[str, str]:
    fields: dict[str, str] = {}
    lines = (line.strip() for line in text.split("\n"))
    lines = (line for line in lines if line and not line.startswith(";"))
    key = ""
    for line in lines:
        if line.startswith("{") and fields.get(key) == "":
            value = line
        elif "=" in line:
            name, value = (part.strip() for part in line.split("=", 1))
            key = _normalise_key(name)
        else:
            continue
        if value.startswith("{"):
            parts, depth = [value], value.count("{") - value.count("}")
            while depth > 0:
                if (more := next(lines, None)) is None:
                    raise HemoError(
                        f'{path}: the braces of "{name}" never close; the file may be truncated.'
                    )
                parts.append(more)
                depth += more.count("{") - more.count("}")
            value = "\n".join(parts)[1:].rpartition("}")[0].strip()
        if (
            key in map(_normalise_key, _LAYOUT_KEYS)
            and fields.get(key, value).lower() != value.lower()
        ):
            raise HemoError(f'{path}: "{name}" is given twice, differently; remove the wrong one.')
        fields[key] = value
    return fields


def _parse_esri_fields(text: str) -> dict[str, str]:
    fields: dict[str, str] = {}
    lines = (line.replace("=", " ").split() for line in text.split("\n"))
    rows = (words for words in lines if words)
    for key, *words in rows:
        if key.upper() == "WAVELENGTHS":
            for row in rows:
                if row[0].upper() == "WAVELENGTHS_END":
                    break
                words += row
            key = "wavelength"
        fields[_normalise_key(key)] = " ".join(words)
    return fields
