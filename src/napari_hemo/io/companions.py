"""Files in a directory that belong to an input or a saved result, and are not inputs themselves."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from napari_hemo.core.errors import HemoError
from napari_hemo.io import formats
from napari_hemo.io.envi.pairing import SIDECAR_SUFFIXES, find_pair

_RECORD_NAME = "run.json"


def list_result_files(directory: Path) -> set[Path]:
    """Return the files that the result in `directory` wrote. A damaged record lists only itself."""
    record = directory / _RECORD_NAME
    with suppress(OSError, ValueError, LookupError, TypeError, RecursionError):
        return {record, *(directory / name for name in json.loads(record.read_bytes())["files"])}
    return {record}


def list_data_files(headers: Sequence[Path], paths: Sequence[Path]) -> Iterator[Path]:
    """Yield those of `paths` that are the data file of one of `headers`."""
    stems = {header.stem.casefold(): header for header in headers}
    candidates: dict[Path, list[Path]] = {}
    for path in paths:
        names = path.name, path.stem, f"{path.stem}_highres"
        matches = (stems[name.casefold()] for name in names if name.casefold() in stems)
        file_format = formats.get_format_by_suffix(path)
        is_data = file_format in (None, formats.ENVI_DATA, formats.ARCHIVE)
        for header in matches if is_data and path.suffix.lower() not in SIDECAR_SUFFIXES else ():
            candidates.setdefault(header, []).append(path)
    for header, data_files in candidates.items():
        with suppress(HemoError):
            yield find_pair(header).data if data_files[1:] else data_files[0]
