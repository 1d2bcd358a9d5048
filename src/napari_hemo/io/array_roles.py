"""Identification of the scene array and its wavelengths among a file's arrays."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from math import prod
from pathlib import Path

import numpy as np

from napari_hemo.core.errors import HemoError
from napari_hemo.core.spectrum import Array
from napari_hemo.io.arrays import StoredArray
from napari_hemo.io.captures import parse_reference_role
from napari_hemo.io.images.header import MAX_IMAGE_CHANNELS
from napari_hemo.io.wavelengths import get_nm_per_unit

WAVELENGTH_NAME = re.compile(
    r"((cent(er|re|ral)|band)_?)?(wave_?lengths?|wls?|wvl|wav|wave|lambdas?)(_?nm)?"
    r"|bands?(_?cent(er|re)s?)?",
    re.IGNORECASE,
)
_PREVIEW_NAME = re.compile(r"rgb|preview|thumb|mask|label", re.IGNORECASE)
_MAX_WAVELENGTH_COUNT = 100_000
# Arrays with fewer values in total are parameters, and not a flattened cube.
_MIN_FLATTENED_SIZE = 2000
_MAX_LABEL_PIXELS = 10**8
# A label image has few classes, or mostly equal neighbours.
_MAX_CLASS_COUNT, _MIN_EQUAL_FRACTION = 32, 0.8


class AmbiguousWavelengthsError(HemoError):
    """A file holds several different wavelength vectors for one cube."""


def select_variable(
    path: Path, arrays: Mapping[str, StoredArray], variable: str | None, notes: list[str]
) -> str:
    """Return `variable`, or the name of the only cube that is not a reference or a preview."""
    names = [name for name, array in arrays.items() if array.is_cube_shaped]
    if not names:
        shapes = ", ".join(f"{name} {array.shape}" for name, array in list(arrays.items())[:6])
        raise HemoError(f"{path} holds no 3-D array of real numbers; it holds {shapes or 'none'}.")
    candidates = [
        name for name in names if not (_is_reference(name) or _is_preview(name, arrays[name]))
    ]
    if not candidates and variable is None:
        if unreadable := find_unreadable_cube(arrays):
            raise HemoError(
                f"{path} holds {unreadable} {arrays[unreadable].shape}, which is not a 3-D array "
                f"of real numbers, and only references or previews ({', '.join(names)}); save the "
                "scene as (lines, samples, bands), or choose one with variable= in hemo.open_cube."
            )
        # A reference or a colour image in a file of its own is opened as it is.
        candidates = names
    if variable not in names and (variable is not None or len(candidates) > 1):
        raise HemoError(
            f"{path} holds the cubes {', '.join(names)}; choose one with variable= in "
            "hemo.open_cube, or save it in a file of its own."
        )
    name = variable or candidates[0]
    if others := [other for other in names if other != name]:
        notes.append(f"The cube is the array {name}. Not analysed: {', '.join(others)}.")
    return name


def _is_reference(name: str) -> bool:
    return any(map(parse_reference_role, name.split("/")))


def _is_preview(name: str, array: StoredArray) -> bool:
    # A short first axis may be the lines of a scene, so the name must agree.
    is_planar = array.shape[0] <= MAX_IMAGE_CHANNELS and bool(_PREVIEW_NAME.search(name))
    return is_planar or array.shape[2] <= MAX_IMAGE_CHANNELS


def find_unreadable_cube(arrays: Mapping[str, StoredArray]) -> str | None:
    """Return the name of an array that may hold a cube, but is not three axes of real numbers."""
    sizes = {
        name: prod(array.shape)
        for name, array in arrays.items()
        if not array.is_cube_shaped
        and array.dtype.kind in "uifcV"
        and (len(array.shape) != 2 or not 1 < min(array.shape) <= MAX_IMAGE_CHANNELS)
        and not is_label_image(array)
    }
    return max(sizes, key=sizes.__getitem__) if sum(sizes.values()) >= _MIN_FLATTENED_SIZE else None


def is_label_image(array: StoredArray) -> bool:
    """Return whether a 2-D array holds class numbers, and not measurements."""
    if not array.is_mask_shaped or prod(array.shape) > _MAX_LABEL_PIXELS:
        return False
    values = np.nan_to_num(array.load())
    if values.dtype.kind == "f" and (values != np.rint(values)).any():
        return False
    equal_fractions = (np.mean(view[1:] == view[:-1]) for view in (values, values.swapaxes(0, 1)))
    return min(equal_fractions) >= _MIN_EQUAL_FRACTION or len(np.unique(values)) <= _MAX_CLASS_COUNT


def is_index_name(name: str) -> bool:
    """Return whether `name` is used for band indices in some files, and wavelengths in others."""
    return name.rpartition("/")[2].lower() in ("band", "bands")


@dataclass(frozen=True)
class _Candidate:
    """A vector that is named as wavelengths. `distance` is 0 for the cube's own attribute."""

    name: str
    array: StoredArray
    distance: int
    kind: str = "variable"

    @property
    def has_index_name(self) -> bool:
        return is_index_name(self.name)


def find_wavelengths(
    path: Path, arrays: Mapping[str, StoredArray], name: str, notes: list[str]
) -> Array | None:
    """Return the wavelengths that are stored nearest to the cube `name`.

    Raises
    ------
    AmbiguousWavelengthsError
        If two vectors could each be its wavelengths, and they differ.
    """
    candidates = [
        candidate
        for candidate in _list_candidates(arrays, name)
        if candidate.array.dtype.kind in "uif"
        and (length := prod(candidate.array.shape)) in candidate.array.shape
        and length <= _MAX_WAVELENGTH_COUNT
        and (length > 1 or length in arrays[name].shape)
    ]
    explicit = [candidate for candidate in candidates if not candidate.has_index_name]
    distance = min((candidate.distance for candidate in explicit or candidates), default=0)
    wavelengths_by_source = {
        f"the {candidate.kind} {candidate.name}": values
        for candidate in candidates
        if candidate.distance <= distance
        and not (explicit and candidate.has_index_name and candidate.distance == distance)
        and (values := _read_wavelengths(candidate, arrays[name].shape, notes)) is not None
    }
    first = next(iter(wavelengths_by_source.values()), None)
    for values in wavelengths_by_source.values():
        assert first is not None
        if values.shape != first.shape or not np.allclose(values, first):
            raise AmbiguousWavelengthsError(
                f"{path} holds different wavelengths for {name} in "
                f"{', '.join(wavelengths_by_source)}; give "
                "wavelengths_nm with a number for each band, or remove the wrong ones."
            )
    return first


def _list_candidates(arrays: Mapping[str, StoredArray], name: str) -> Iterator[_Candidate]:
    """Yield the cube's attributes, and the attributes and variables of each enclosing group.

    A group's subgroups rank after it, and are left out if they hold another cube.
    """
    cube, groups = arrays[name], name.split("/")[:-1]
    for level, attributes in enumerate(cube.scoped_attributes):
        group_path = "/".join(name.split("/")[: len(groups) + 1 - level])
        for key in filter(WAVELENGTH_NAME.fullmatch, attributes):
            yield _Candidate(
                f"{group_path}/{key}",
                StoredArray.from_values(attributes[key]),
                2 * level,
                "attribute",
            )
    cubes = [key for key, array in arrays.items() if array.is_cube_shaped]
    cubes = [key for key in cubes if not _is_preview(key, arrays[key])]
    for key, array in arrays.items():
        *parents, leaf = key.split("/")
        if not WAVELENGTH_NAME.fullmatch(leaf):
            continue
        depth = max(count for count in range(len(groups) + 1) if parents[:count] == groups[:count])
        is_in_subgroup = len(parents) > depth
        subgroup = "/".join(parents[: depth + 1]) + "/"
        if not (is_in_subgroup and any(other.startswith(subgroup) for other in cubes)):
            yield _Candidate(key, array, 2 * (len(groups) - depth + 1) + is_in_subgroup)


def _read_wavelengths(
    candidate: _Candidate, shape: tuple[int, ...], notes: list[str]
) -> Array | None:
    name, array = candidate.name, candidate.array
    if (length := prod(array.shape)) not in shape:
        notes.append(f"{name} lists {length} numbers, which fits no axis, and is ignored.")
        return None
    values = np.array(array.load(), float).ravel()
    unit = array.attributes.get("units", "nm" if name.lower().endswith("nm") else "")
    unit = unit.decode(errors="replace") if isinstance(unit, bytes) else str(unit)
    if candidate.has_index_name and not unit and (np.diff(values) == 1).all():
        notes.append(f"{name} lists consecutive numbers with no unit, which are band indices.")
        return None
    factor = get_nm_per_unit(values, unit, notes) if np.isfinite(values).all() else None
    return values * factor if factor else None
