"""Writing one mask for each frame of a study as a paged TIFF file."""

from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from napari_hemo.core.progress import Progress
from napari_hemo.core.spectrum import Array
from napari_hemo.core.study import resize_frame
from napari_hemo.io.atomic import write_atomically


def write_mask_stack(
    path: Path,
    shape: tuple[int, ...],
    read_mask: Callable[[int], Array | None],
    overwrite: bool,
    progress: Progress,
) -> Path:
    """Write `read_mask` of each frame, one at a time. `shape` is (frames, rows, columns)."""
    import tifffile

    def iterate_masks() -> Iterator[Array]:
        for index in range(shape[0]):
            progress("Saving masks", index / shape[0])
            yield resize_frame(read_mask(index), shape[1:])

    with write_atomically(path, overwrite=overwrite) as partial_path:
        tifffile.imwrite(
            partial_path,
            iterate_masks(),
            shape=shape,
            dtype=np.uint8,
            photometric="minisblack",
            compression="zlib",
        )
    return path
