"""Checksum verification, which distinguishes an altered result from an internal error."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from napari_hemo.core.errors import HemoError
from napari_hemo.results.record import (
    CHECKSUM_KEY,
    RECORD_NAME,
    compute_json_checksum,
    read_record_content,
)


def compute_file_checksum(path: Path) -> int:
    checksum = 0
    with path.open("rb") as file:
        while chunk := file.read(2**20):
            checksum = zlib.crc32(chunk, checksum)
    return checksum


def find_altered_files(directory: Path) -> list[str] | None:
    """Return the files that differ from their checksums, or None if some have none."""
    content = read_record_content(directory)
    if (expected := content.pop(CHECKSUM_KEY, None)) is None:
        return None
    if compute_json_checksum(content) != expected:
        return [RECORD_NAME]
    altered = [
        name
        for name, checksum in content["checksums"].items()
        if not (directory / name).is_file() or compute_file_checksum(directory / name) != checksum
    ]
    return altered if altered or content["checksums"].keys() >= {*content["files"]} else None


@contextmanager
def wrap_corrupt_result_error(directory: Path) -> Iterator[None]:
    """Convert a failure to interpret a saved result to a `HemoError` that gives its cause."""
    try:
        yield
    except (LookupError, ValueError, TypeError, AttributeError, ArithmeticError) as error:
        altered = find_altered_files(directory)
        if altered is None:
            message = f"{directory} cannot be used ({error!r}); a file may be damaged or altered."
        elif altered:
            message = f"{directory / altered[0]} has been altered ({error!r}); restore a copy."
        else:
            message = (
                f"Internal error ({error!r}) on {directory}, which is intact; please report it."
            )
        raise HemoError(message) from error
