"""An array whose values are computed when it is indexed."""

from collections.abc import Callable
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np

from napari_hemo.core.spectrum import Array


@dataclass(frozen=True)
class LazyArray:
    """An array backed by `read`, which takes a non-empty `range` for each of `lazy_ndim` axes.

    These are the leading axes. `read` returns the selected elements with every axis present.
    Integers and slices are supported as indices.
    """

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    read: Callable[..., Array]
    lazy_ndim: int

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return prod(self.shape)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: Any) -> Array:
        keys = list(key) if isinstance(key, tuple) else [key]
        padding = [slice(None)] * (self.ndim - len(keys))
        if any(item is Ellipsis for item in keys):
            position = keys.index(Ellipsis)
            keys[position : position + 1] = [*padding, slice(None)]
        else:
            keys += padding
        selections = [
            range(length)[item]
            for length, item in zip(self.shape, keys[: self.lazy_ndim], strict=False)
        ]
        ranges = [item if isinstance(item, range) else range(item, item + 1) for item in selections]
        if all(ranges):
            values = self.read(*ranges)
        else:
            values = np.zeros((*map(len, ranges), *self.shape[self.lazy_ndim :]), self.dtype)
        axis_indices = (slice(None) if isinstance(item, range) else 0 for item in selections)
        return values[(*axis_indices, *keys[self.lazy_ndim :])]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self[:], dtype=dtype)


def convert_to_slice(indices: range) -> slice:
    return slice(indices.start, indices.stop if indices.stop >= 0 else None, indices.step)
