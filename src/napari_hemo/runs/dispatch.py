"""The one dispatcher that decides what a path opens as.

The image and video readers are imported on first use, to shorten the start-up of other commands.
"""

from pathlib import Path
from typing import Any

from napari_hemo.core.errors import HemoError
from napari_hemo.io.contents import identify_content, is_raster
from napari_hemo.io.cubes import list_cube_paths, open_cube
from napari_hemo.io.envi.reader import ClassMap, open_raster
from napari_hemo.io.spectra import read_spectra
from napari_hemo.results.record import RECORD_NAME, is_result
from napari_hemo.results.registry import analyse_file, load


def open_path(path: Path) -> Any:
    """Return the result, cube, scan, study, class map or spectral library at `path`."""
    if path.name == RECORD_NAME or is_result(path):
        return load(path)
    if path.is_dir():
        return _open_directory(path)
    match identify_content(path):
        case "cube":
            return open_cube(path)
        case "image":
            from napari_hemo.io.scans import open_scan

            return open_scan(path)
        case "frames":
            from napari_hemo.io.frames import open_study

            return open_study(path)
        case "spectra" | "scene":
            return (None if is_raster(path) else analyse_file(path)) or read_spectra(path)
        case "mask" if is_raster(path):
            return open_raster(path).read_class_map()
        case "mask":
            from napari_hemo.io.masks import read_labels

            return ClassMap(read_labels(path), name=path.stem)
    raise HemoError(f"{path} holds neither a 3-D cube nor a 2-D label image.")


def _open_directory(directory: Path) -> Any:
    from napari_hemo.io.frame_listing import list_frame_files
    from napari_hemo.io.frames import open_study

    # Inspecting every TIFF of a long study would be slow, so TIFF cubes are looked for last.
    if not list_cube_paths(directory, with_tiff=False):
        listing = list_frame_files(directory)
        sample = listing.frames or listing.others
        if sample and not (len(sample) == 1 and list_cube_paths(directory)):
            return open_study(directory)
    return open_cube(directory)
