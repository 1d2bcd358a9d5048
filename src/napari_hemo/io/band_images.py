"""Cubes that are stored as one image file for each band."""

import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from napari_hemo.core.cube import Cube, Source
from napari_hemo.core.errors import HemoError
from napari_hemo.core.spectrum import Array
from napari_hemo.core.stream import map_parallel
from napari_hemo.io.array_roles import is_label_image
from napari_hemo.io.arrays import StoredArray, allocate_array
from napari_hemo.io.formats import get_suffixes, list_files
from napari_hemo.io.images.decoder import open_image, wrap_decoding_error
from napari_hemo.io.images.normalisation import orient_samples
from napari_hemo.io.wavelengths import parse_band_names

# Fewer images than this are separate photographs, such as one under each of two lamps.
_MIN_BAND_COUNT = 4
# Numbers without a unit are wavelengths only in this range, and if they are not consecutive.
_PLAUSIBLE_NM, _MIN_STEP_NM = (300, 2600), 2
# Unless the name says that they are bands, they must also be this many, and evenly spaced.
_MIN_UNNAMED_BAND_COUNT, _MAX_STEP_RATIO = 6, 1.5
_BAND_WORD = re.compile(r"(?<![a-z])(band|wl|wvl|wavelength|lambda)[ _=-]?\*", re.IGNORECASE)
_NUMBER = re.compile(r"[0-9]+(?:\.[0-9]+)?")
_UNIT = re.compile(r"[ _-]?[nu]m", re.IGNORECASE)


@dataclass(frozen=True)
class BandGroup:
    """Files whose names differ only in a number. `pattern` has `*` in place of that number.

    `is_named_as_bands` is set if a unit or a word such as "band" marks the numbers as wavelengths.
    """

    pattern: Path
    files: tuple[Path, ...]
    wavelengths_nm: Array | None
    is_named_as_bands: bool

    @property
    def name(self) -> str:
        return self.pattern.name.partition("*")[0].strip(" _-.") or self.pattern.parent.name

    @property
    def is_grey(self) -> bool:
        """Whether the files are grey, even if they are stored as RGB or with a palette."""
        with suppress(HemoError):
            file = open_image(self.files[0])
            if file.page_count > 1 or file.header.channel_count not in (1, 3):
                return False
            if file.header.channel_count == 3:
                # The first file of a colour sequence may be black.
                for index in (len(self.files) // 2, 0, -1):
                    _read_band(self.files[index])
            return True
        return False

    @property
    def holds_labels(self) -> bool:
        """Whether the middle file holds class numbers, and not measurements."""
        with suppress(HemoError):
            values = _read_band(self.files[len(self.files) // 2])
            return is_label_image(StoredArray.from_values(values))
        return False


def is_band_pattern(path: Path) -> bool:
    return "*" in path.name and not path.exists()


def find_band_groups(directory: Path) -> list[BandGroup]:
    """Return the numbered sequences of images that could each be a cube."""
    paths = list_files(directory, get_suffixes("image"))
    # Some cameras put the band's index in the name too, as in band07_460nm.png.
    groups = _group_files(paths, with_indices=False) or [
        group
        for group in _group_files(paths, with_indices=True)
        if group.wavelengths_nm is not None
    ]
    # The wavelength may precede another number, as in 400_shirt2.png.
    grouped = {file for group in groups for file in group.files}
    others = [path for path in paths if path not in grouped]
    leading = _group_files(others, with_indices=False, number_index=0)
    return groups + [group for group in leading if group.wavelengths_nm is not None]


def _group_files(
    paths: Sequence[Path], *, with_indices: bool, number_index: int = -1
) -> list[BandGroup]:
    members = defaultdict(list)
    for path in paths:
        numbers = list(_NUMBER.finditer(path.stem))
        with_unit = [match for match in numbers if _UNIT.match(path.stem, match.end())]
        if numbers:
            match = (with_unit or numbers)[number_index]
            prefix, suffix = path.name[: match.start()], path.name[match.end() :]
            pattern = f"{prefix}*{suffix}"
            members[_NUMBER.sub("*", pattern) if with_indices else pattern].append(
                (float(match[0]), path)
            )
    return [
        _create_group(paths[0].with_name(pattern), sorted(numbered))
        for pattern, numbered in members.items()
        if len(numbered) >= _MIN_BAND_COUNT
    ]


def _create_group(pattern: Path, numbered: list[tuple[float, Path]]) -> BandGroup:
    numbers, files = np.array([number for number, _ in numbered]), [path for _, path in numbered]
    wavelengths_nm = parse_band_names([path.stem for path in files])
    if wavelengths_nm is not None:
        return BandGroup(pattern, tuple(files), wavelengths_nm, is_named_as_bands=True)
    steps, is_named = np.diff(numbers), bool(_BAND_WORD.search(pattern.name))
    is_in_range = _PLAUSIBLE_NM[0] <= numbers[0] and numbers[-1] <= _PLAUSIBLE_NM[1]
    is_even = len(files) >= _MIN_UNNAMED_BAND_COUNT and steps.max() <= _MAX_STEP_RATIO * steps.min()
    if is_in_range and steps.min() >= _MIN_STEP_NM and (is_named or is_even):
        return BandGroup(pattern, tuple(files), numbers, is_named)
    return BandGroup(pattern, tuple(files), None, is_named_as_bands=False)


def find_band_group(pattern: Path) -> BandGroup:
    for group in find_band_groups(pattern.parent):
        if group.pattern == pattern:
            return group
    raise HemoError(f"{pattern} matches no sequence of {_MIN_BAND_COUNT} or more band images.")


def open_band_images(group: BandGroup, path: Path) -> Cube:
    """Stack a group's stored values. `path` is the directory or the pattern that named it."""
    first_band = _read_band(group.files[0])
    values = allocate_array(path, (len(group.files), *first_band.shape), first_band.dtype)

    def store_band(index: int) -> None:
        band = _read_band(group.files[index]) if index else first_band
        if (band.shape, band.dtype) != (first_band.shape, first_band.dtype):
            raise HemoError(
                f"{group.files[index]} is {band.dtype} shaped {band.shape}, but "
                f"{group.files[0].name} is {first_band.dtype} shaped {first_band.shape}."
            )
        values[index] = band

    list(map_parallel(store_band, range(len(values)), step="Reading bands"))
    notes = ["The wavelengths are taken from the file names."] * (group.wavelengths_nm is not None)
    return Cube(
        values.transpose(1, 2, 0),
        group.wavelengths_nm,
        name=path.resolve().name if path.is_dir() else group.name,
        source=Source(path, path, band_files=group.files),
        notes=tuple(notes),
    )


def _read_band(path: Path) -> Array:
    file = open_image(path, preload=True)
    with wrap_decoding_error(path):
        samples = orient_samples(file.read_samples(), file.header)[..., : file.header.colour_count]
    if file.page_count > 1 or (samples.shape[2] > 1 and (samples != samples[..., :1]).any()):
        raise HemoError(f"{path} has several colours or pages, so it is not one band of a cube.")
    return samples[..., 0]
