"""The files that can affect what a path opens as."""

from contextlib import suppress
from pathlib import Path

from napari_hemo.core.errors import HemoError
from napari_hemo.io.band_images import find_band_group, is_band_pattern
from napari_hemo.io.captures import find_capture, list_reference_headers
from napari_hemo.io.contents import is_raster
from napari_hemo.io.envi.pairing import find_pair
from napari_hemo.io.formats import guess_format
from napari_hemo.io.images.scale import find_sidecar


def list_dependencies(path: Path) -> list[Path]:
    """Return `path` or its files, with its sidecar and its candidate reference cubes."""
    if is_band_pattern(path):
        return list(find_band_group(path).files)
    if path.is_dir():
        capture = find_capture(path)
        headers = capture.headers if capture else []
        return [file for header in headers for file in list_dependencies(header)] or [path]
    if not is_raster(path):
        file_format = guess_format(path)
        sidecar = find_sidecar(path) if file_format and file_format.can_read("image") else None
        return [path] if sidecar is None else [path, sidecar]
    files = _list_pair(path)
    references = (header for role in list_reference_headers(files[0]).values() for header in role)
    return files + [file for header in references for file in _list_pair(header)]


def _list_pair(path: Path) -> list[Path]:
    with suppress(HemoError):
        pair = find_pair(path)
        return [pair.header.path, pair.data]
    return [path]
