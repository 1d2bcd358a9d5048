"""Pairing of a header with its data file, from either one, by name and size."""

import os
from dataclasses import dataclass
from pathlib import Path

from napari_hemo.core.errors import HemoError, wrap_os_error
from napari_hemo.io.envi.header import Header, read_header
from napari_hemo.io.envi.layout import Layout, read_layout
from napari_hemo.io.formats import ENVI_DATA, identify_format, read_format_signature

DATA_SUFFIXES = frozenset(ENVI_DATA.suffixes)
# Metadata, logs and overviews that cameras and GIS programs write beside a cube.
SIDECAR_SUFFIXES = frozenset(
    f".{extension}"
    for extension in [
        "aux",
        "clr",
        "csv",
        "enp",
        "hdr",
        "hdt",
        "json",
        "lcf",
        "log",
        "ovr",
        "prj",
        "sta",
        "stx",
        "times",
        "txt",
        "xml",
    ]
)


@dataclass(frozen=True)
class Pair:
    header: Header
    data: Path
    layout: Layout
    spare_bytes: int


def find_pair(path: Path) -> Pair:
    """Return the header and data file that belong together, given the `path` of either."""
    with wrap_os_error(path):
        path.stat()
        neighbours = _find_same_stem_files(path)
        if path.suffix.lower() != ".hdr":
            headers = _find_headers(path, neighbours)
            return _select_pair(path, "header", [(header, path) for header in headers])
        read_header(path)  # Report an invalid header before a missing data file.
        return _select_pair(
            path, "data file", [(path, data) for data in _find_data_files(path, neighbours)]
        )


def has_header(data: Path) -> bool:
    """Return whether a header is named for the file `data`."""
    with wrap_os_error(data):
        return data.suffix.lower() != ".hdr" and bool(
            _find_headers(data, _find_same_stem_files(data))
        )


def _find_same_stem_files(path: Path) -> list[Path]:
    """List the files that share the stem of `path`, in a directory that may hold thousands."""
    start = path.name.lower().partition(".")[0].removesuffix("_highres")
    names = (name for name in os.listdir(path.parent) if name.lower().startswith(start))  # noqa: PTH208
    return [candidate for name in sorted(names) if (candidate := path.parent / name).is_file()]


def _find_data_files(header: Path, neighbours: list[Path]) -> list[Path]:
    """Return the candidate data files of `header`. Cubert pairs X_highres.hdr with X.cub."""
    stem = header.stem.lower()
    files = [file for file in neighbours if file.suffix.lower() not in SIDECAR_SUFFIXES]
    if appended := [file for file in files if file.name.lower() == stem and file.suffix]:
        return appended
    stems = stem, stem.removesuffix("_highres")
    existing_names = {file.name.lower() for file in neighbours}
    return [
        file
        for file in files
        if stem == file.name.lower()
        or (file.stem.lower() in stems and f"{file.name.lower()}.hdr" not in existing_names)
    ]


def _find_headers(data: Path, neighbours: list[Path]) -> list[Path]:
    def find_named(name: str) -> list[Path]:
        return [file for file in neighbours if file.name.lower() == f"{name}.hdr".lower()]

    return find_named(data.name) or find_named(data.stem) + find_named(f"{data.stem}_highres")


def _select_pair(opened_path: Path, missing: str, candidates: list[tuple[Path, Path]]) -> Pair:
    pairs: list[Pair] = []
    errors: list[HemoError] = []
    # Try likely data files first: their errors are more informative than an image's.
    for header, data in sorted(
        candidates, key=lambda candidate: not _has_data_suffix(candidate[1])
    ):
        try:
            pair = _create_pair(read_header(header), data)
        except HemoError as error:
            errors.append(error)
            continue
        if not pair.spare_bytes or (data == opened_path or _has_data_suffix(data)):
            pairs.append(pair)
    if not pairs and errors:
        raise errors[0]
    if not pairs:
        raise HemoError(
            f"{opened_path}: its {missing} is missing; a cube is a .hdr file and a data file of "
            "the same name, kept in one directory."
            if missing != "header" or _has_data_suffix(opened_path)
            else f"{opened_path} is not in a supported format ({opened_path.suffix}), "
            "and has no .hdr file."
        )
    pairs.sort(key=_get_pair_rank)
    if (
        len(pairs) > 1
        and _get_pair_rank(pairs[0]) == _get_pair_rank(pairs[1])
        and pairs[0].data != pairs[1].data
    ):
        raise HemoError(
            f"{opened_path} fits both {pairs[0].data.name} and {pairs[1].data.name}; open the data "
            "file that you mean."
        )
    return pairs[0]


def _has_data_suffix(data: Path) -> bool:
    return not data.suffix or data.suffix.lower() in DATA_SUFFIXES or data.suffix[1:].isdigit()


def _get_pair_rank(pair: Pair) -> tuple[int, bool]:
    return pair.spare_bytes, not _has_data_suffix(pair.data)


def _create_pair(header: Header, data: Path) -> Pair:
    file_format = identify_format(data)
    # Raw data has many suffixes, including .gz, but never that of an image or a document.
    is_other_suffix = (
        data.suffix.lower() != ".gz"
        and file_format
        and ("image" in file_format.contents or not file_format.contents)
    )
    if file_format and (is_other_suffix or read_format_signature(data)):
        raise header.create_error(
            f"its raw data file is missing ({data.name} is {file_format.description}); keep the "
            "raw file beside the header"
        )
    layout = read_layout(header, data)
    size = data.stat().st_size
    spare = 0 if layout.compressed else size - layout.n_bytes
    payload = layout.n_bytes - layout.offset
    # Trailing bytes are common, but a second cube's worth means a wrong data type or file.
    doubled = spare >= payload > 16 and (spare > 4096 or spare % payload == 0)
    if spare < 0 or doubled:
        remedy = "the file is too short; copy it again, or" if spare < 0 else "they differ in size;"
        raise HemoError(
            f"{data} holds {size:,} bytes and {header.path.name} describes {layout.n_bytes:,}: "
            f"{remedy} check the header's lines, samples, bands and data type."
        )
    if spare > sum(layout.padding):
        header.notes.append(f"The last {spare:,} bytes of {data.name} are not part of the cube.")
    return Pair(header, data, layout, spare)
