"""Named arrays in MATLAB, HDF5 and NumPy files.

Listing them decodes no values, except those in the structs and cells of a MATLAB v5 file.
"""

import shutil
import tempfile
import zipfile
from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from napari_hemo.core.errors import HemoError
from napari_hemo.core.spectrum import Array
from napari_hemo.io import formats
from napari_hemo.io.images.decoder import wrap_decoding_error

MAX_UNPACKED_BYTES = 64 * 10**9
# MATLAB v5 and `.npz` arrays can only be decoded into memory.
MAX_IN_MEMORY_BYTES = 8 * 10**9
_MIN_TEMPORARY_FILE_BYTES = 2**26
_MATLAB_CLASSES = frozenset(
    ("double", "single", "logical", *(f"{sign}int{8 << n}" for sign in ("", "u") for n in range(4)))
)


@dataclass(frozen=True)
class StoredArray:
    """An array in a file. `axis_labels` is empty if the file does not name its axes.

    `scoped_attributes` holds its own attributes, and then those of each group up to the root.
    """

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    load: Callable[[], Array]
    scoped_attributes: tuple[Any, ...] = ()
    axis_labels: tuple[str, ...] = ()

    @classmethod
    def from_values(cls, values: Any) -> "StoredArray":
        array = np.asanyarray(values)
        return cls(array.shape, array.dtype, lambda: array)

    @property
    def attributes(self) -> Mapping[str, Any]:
        return ChainMap(*self.scoped_attributes)

    def squeeze_extra_axes(self) -> "StoredArray":
        """Return the array without axes of length 1, for as long as it has more than three."""
        unit_axes = [axis for axis, size in enumerate(self.shape) if size == 1]
        removed = tuple(unit_axes[: max(len(self.shape) - 3, 0)])
        if not removed:
            return self
        shape = tuple(size for axis, size in enumerate(self.shape) if axis not in removed)
        labels = tuple(label for axis, label in enumerate(self.axis_labels) if axis not in removed)
        return replace(
            self, shape=shape, load=lambda: self.load().squeeze(removed), axis_labels=labels
        )

    @property
    def is_cube_shaped(self) -> bool:
        return len(self.shape) == 3 and self.dtype.kind in "uif" and min(self.shape) > 0

    @property
    def is_mask_shaped(self) -> bool:
        is_image = len(self.shape) == 2 or (len(self.shape) == 3 and self.shape[2] <= 4)
        return is_image and self.dtype.kind in "buif" and min(self.shape[:2]) > 1


@contextmanager
def open_arrays(path: Path) -> Iterator[dict[str, StoredArray]]:
    """Yield a file's arrays by name. They can be loaded until the block ends."""
    with _open_stored_arrays(path) as arrays:
        yield {name: array.squeeze_extra_axes() for name, array in arrays.items()}


@contextmanager
def _open_stored_arrays(path: Path) -> Iterator[dict[str, StoredArray]]:
    file_format = formats.identify_format(path)
    with wrap_decoding_error(path):
        if file_format is formats.NPY:
            yield {path.stem: StoredArray.from_values(np.load(path, mmap_mode="r"))}
        elif file_format is formats.NPZ:
            with zipfile.ZipFile(path) as archive:
                yield dict(_list_npz_arrays(path, archive))
        elif file_format is formats.MATLAB and not _is_matlab_hdf5(path):
            yield _list_matlab_arrays(path)
        else:
            import h5py

            # Evidence may be on a read-only share, where HDF5's own lock fails.
            with h5py.File(path, "r", locking=False) as file:
                yield _list_hdf5_arrays(path, file, is_matlab=file_format is formats.MATLAB)


def allocate_array(path: Path, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    """Return storage for values decoded from `path`: a temporary file, unless they are few."""
    byte_count = _check_byte_count(path, shape, dtype, MAX_UNPACKED_BYTES)
    if byte_count < _MIN_TEMPORARY_FILE_BYTES:
        return np.empty(shape, dtype)
    # Writing to a map on a full disk would end the process.
    if shutil.disk_usage(tempfile.gettempdir()).free < byte_count:
        raise HemoError(
            f"{path} unpacks to {byte_count / 1e9:.1f} GB, more than is free in the temporary "
            "directory; free some space, or export it as ENVI."
        )
    with tempfile.TemporaryFile() as file:
        return np.memmap(file, dtype, "w+", shape=shape)


def _check_byte_count(path: Path, shape: tuple[int, ...], dtype: np.dtype[Any], limit: int) -> int:
    if (byte_count := prod(shape) * dtype.itemsize) > limit:
        raise HemoError(
            f"{path} unpacks to {byte_count / 1e9:,.0f} GB, over this format's limit of "
            f"{limit / 1e9:g} GB; export it as ENVI."
        )
    return byte_count


def _describe_in_memory(
    path: Path, shape: tuple[int, ...], dtype: np.dtype[Any], decode: Callable[[], Array]
) -> StoredArray:
    def load() -> Array:
        _check_byte_count(path, shape, dtype, MAX_IN_MEMORY_BYTES)
        return decode()

    return StoredArray(shape, dtype, load)


def _list_npz_arrays(path: Path, archive: zipfile.ZipFile) -> Iterator[tuple[str, StoredArray]]:
    npy = np.lib.format

    def decode(name: str) -> Array:
        with archive.open(name) as member:
            return npy.read_array(member, allow_pickle=False)

    for name in archive.namelist():
        with archive.open(name) as member:
            is_first_version = npy.read_magic(member) == (1, 0)
            read_header = (
                npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
            )
            shape, _, dtype = read_header(member)
        yield (
            name.removesuffix(".npy"),
            _describe_in_memory(path, shape, dtype, partial(decode, name)),
        )


def _is_matlab_hdf5(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(10) == b"MATLAB 7.3"


def _list_matlab_arrays(path: Path) -> dict[str, StoredArray]:
    import scipy.io

    def decode(name: str, **options: Any) -> Any:
        # MATLAB stores small doubles as integers, whose maximum would be mistaken for saturation.
        return scipy.io.loadmat(path, variable_names=[name], mat_dtype=True, **options)[name]

    variables = scipy.io.whosmat(path)
    arrays = {
        name: _describe_in_memory(
            path, shape, np.dtype(kind.replace("logical", "bool")), partial(decode, name)
        )
        for name, shape, kind in variables
        if kind in _MATLAB_CLASSES
    }
    for name in (name for name, _, kind in variables if kind in ("struct", "cell")):
        arrays.update(_list_nested_arrays(name, decode(name)))
    return arrays


def _list_nested_arrays(name: str, value: Any) -> Iterator[tuple[str, StoredArray]]:
    """Yield the arrays in a struct or a cell. Elements are numbered from 1, as in MATLAB."""
    if not isinstance(value, np.ndarray):
        return
    if not (value.dtype.names or value.dtype.hasobject):
        yield name, StoredArray.from_values(value)
        return
    for number, element in enumerate(value.ravel(order="F"), start=1):
        prefix = name if value.dtype.names and value.size == 1 else f"{name}/{number}"
        if not value.dtype.names:
            yield from _list_nested_arrays(prefix, element)
        for key in value.dtype.names or ():
            yield from _list_nested_arrays(f"{prefix}/{key}", element[key])


def _list_hdf5_arrays(path: Path, file: Any, *, is_matlab: bool) -> dict[str, StoredArray]:
    import h5py

    arrays = {}
    visited_cells: set[str] = set()
    # MATLAB is column-major, so HDF5 lists its axes in reverse.
    axis_order = slice(None, None, -1 if is_matlab else 1)

    def load(dataset: Any) -> Array:
        values = _map_dataset(path, dataset)
        return values.T if is_matlab else values

    def add_dataset(name: str, item: Any) -> None:
        if not isinstance(item, h5py.Dataset) or not item.shape or name.startswith("#"):
            return
        if is_matlab and h5py.check_ref_dtype(item.dtype) and item.name not in visited_cells:
            # The elements of a cell or a struct array are references into the group "#refs#".
            visited_cells.add(item.name)
            for number, reference in enumerate(item[()].ravel(), start=1):
                add_element(f"{name}/{number}", file[reference])
            return
        if (
            np.asarray(item.attrs.get("MATLAB_class", "double")).astype(str).item()
            not in _MATLAB_CLASSES
        ):
            return
        ancestors = [item]
        while ancestors[-1].name != "/":
            ancestors.append(ancestors[-1].parent)
        attributes, labels = (
            tuple(ancestor.attrs for ancestor in ancestors),
            _read_axis_labels(item),
        )
        shape = item.shape[axis_order]
        arrays[name] = StoredArray(shape, item.dtype, partial(load, item), attributes, labels)

    def add_element(name: str, item: Any) -> None:
        if isinstance(item, h5py.Group):
            item.visititems(lambda key, member: add_dataset(f"{name}/{key}", member))
        else:
            add_dataset(name, item)

    file.visititems(add_dataset)
    return arrays


def _read_axis_labels(dataset: Any) -> tuple[str, ...]:
    """Return each axis's label, or the name of its dimension scale, as netCDF attaches one."""
    return tuple(
        axis.label or next((scale.name.rpartition("/")[2] for scale in axis.values()), "")
        for axis in dataset.dims
    )


def _map_dataset(path: Path, dataset: Any) -> Array:
    if dataset.is_virtual or dataset.external:
        raise HemoError(f"{path} keeps {dataset.name} in other files; export it as one file.")
    if (offset := dataset.id.get_offset()) is not None and dataset.id.get_storage_size():
        return np.memmap(path, dataset.dtype, "r", offset, dataset.shape)
    values = allocate_array(path, dataset.shape, dataset.dtype)
    dataset.read_direct(values)
    return values
