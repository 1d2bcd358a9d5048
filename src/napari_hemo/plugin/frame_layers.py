"""The layers of a study and of its masks. Only the frame in view is decoded."""

from collections.abc import Callable, Sequence
from math import prod

import numpy as np

from napari_hemo.core.errors import HemoError
from napari_hemo.core.lazy_array import LazyArray
from napari_hemo.core.spectrum import Array
from napari_hemo.core.study import Study, resize_frame
from napari_hemo.plugin.layers import (
    BLOOD_COLOUR,
    LayerData,
    Role,
    create_cyclic_colormap,
    create_tagged_layer,
)
from napari_hemo.results.base import Result

ReadFrame = Callable[[int], Array | None]

_AXES = ("frame", "y", "x")
_MAX_BYTES_PER_READ = 2**30


def create_study_layer(study: Study) -> LayerData:
    frames = _create_frame_stack((len(study), *study.shape, 3), study.frame)
    layer_kwargs = {
        "rgb": True,
        "multiscale": False,
        "contrast_limits": (0, 255),
        "axis_labels": _AXES,
    }
    return create_tagged_layer("image", frames, study.name, "frames", study, **layer_kwargs)


def create_mask_layers(
    result: Result, suffix: str, read_mask: ReadFrame, class_colours: Sequence[str] = ()
) -> list[LayerData]:
    """Return the masks as contours, or filled if they have classes, if the study is available."""
    if not isinstance(study := result.source, Study):
        return []
    masks = _create_frame_stack((len(study), *study.shape), read_mask)
    style = {
        "colormap": create_cyclic_colormap(*class_colours or [BLOOD_COLOUR]),
        "multiscale": False,
        "opacity": 0.35 if class_colours else 0.9,
        "axis_labels": _AXES,
    }
    role: Role = "stains" if class_colours else "edges"
    return [
        create_tagged_layer(
            "labels", masks, f"{result.record.name} {suffix}", role, result, **style
        )
    ]


def _create_frame_stack(shape: tuple[int, ...], read_frame: ReadFrame) -> LazyArray:
    """Return a lazy array of frames, in which an unreadable frame is zero."""

    def read(indices: range) -> Array:
        if len(indices) * prod(shape[1:]) > _MAX_BYTES_PER_READ:
            raise HemoError("The selection would load over 1 GB of frames; select fewer frames.")
        return np.stack([resize_frame(read_frame(index), shape[1:]) for index in indices])

    return LazyArray(shape, np.dtype(np.uint8), read, lazy_ndim=1)
