"""Cubes in MATLAB, HDF5 and NumPy files, whose axes are not fixed by the format."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from napari_hemo.core.cube import Cube, Source
from napari_hemo.core.errors import HemoError
from napari_hemo.core.spectrum import Array
from napari_hemo.io.array_roles import AmbiguousWavelengthsError, find_wavelengths, select_variable
from napari_hemo.io.arrays import open_arrays
from napari_hemo.io.wavelengths import find_band_axis

_PACKING_FIELDS = {"scale_factor": "gains", "add_offset": "offsets", "_FillValue": "no_data"}


def open_array_cube(path: Path, band_count: int | None, variable: str | None) -> Cube:
    """Open the scene in a MATLAB, HDF5 or NumPy file, or the array named `variable`.

    `band_count` identifies the band axis if the file does not.
    """
    notes: list[str] = []
    with open_arrays(path) as arrays:
        name = select_variable(path, arrays, variable, notes)
        array = arrays[name]
        try:
            wavelengths_nm = find_wavelengths(path, arrays, name, notes)
        except AmbiguousWavelengthsError:
            if band_count is None:
                raise
            wavelengths_nm = None
        values = array.load()
        packing = _read_packing(array.attributes)
    labelled_axis = find_band_axis(array.axis_labels)
    band_count = band_count if wavelengths_nm is None else len(wavelengths_nm)
    axis = (
        find_axis_of_length(path.name, values.shape, band_count)
        if labelled_axis is None
        else labelled_axis
    )
    if axis is None:
        notes.append("The file does not say which axis holds the bands; the last is assumed.")
    values = np.moveaxis(values, 2 if axis is None else axis, 2)
    source = describe_source(path, values, is_band_axis_assumed=axis is None)
    no_data = packing.pop("no_data", None)
    scaling: dict[str, Any] = {
        key: np.full(values.shape[2], value) for key, value in packing.items()
    }
    return Cube(
        values,
        wavelengths_nm,
        name=path.stem,
        source=replace(source, variable=name if variable else None),
        notes=tuple(notes),
        no_data=no_data,
        **scaling,
    )


def find_axis_of_length(label: str, shape: tuple[int, ...], band_count: int | None) -> int | None:
    """Return the only axis that has `band_count` entries, or None if no axis has."""
    axes = [axis for axis, size in enumerate(shape) if size == band_count]
    if len(axes) > 1:
        raise HemoError(
            f"{label} is shaped {shape}, so {len(axes)} axes fit its {band_count} wavelengths, and "
            'it does not say which holds the bands; label that HDF5 dimension "wavelength", or '
            "save it as ENVI with hemo.write_cube(path, hemo.Cube(values, wavelengths_nm)), where "
            "values is shaped (lines, samples, bands)."
        )
    return next(iter(axes), None)


def _read_packing(attributes: Mapping[str, Any]) -> dict[str, Any]:
    """Return the attributes of the CF conventions, by the name of their `Cube` field."""
    values = {field: np.ravel(attributes.get(name, ())) for name, field in _PACKING_FIELDS.items()}
    return {
        field: float(value[0])
        for field, value in values.items()
        if value.size == 1 and value.dtype.kind in "uif"
    }


def describe_source(path: Path, values: Array, *, is_band_axis_assumed: bool) -> Source:
    is_mapped = isinstance(values, np.memmap) and values.mode == "r"
    mapped_bytes = path.stat().st_size if is_mapped else 0
    return Source(path, path, mapped_bytes, is_band_axis_assumed=is_band_axis_assumed)
