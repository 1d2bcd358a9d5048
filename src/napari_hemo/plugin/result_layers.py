"""Layers that any kind of result may need."""

from typing import Any

import numpy as np

from napari_hemo.plugin.layers import LayerData, create_tagged_layer
from napari_hemo.plugin.scan_layers import get_scale_keywords


def create_backdrop_layers(
    result: Any, shape: tuple[int, ...], mm_per_px: float | None = None
) -> list[LayerData]:
    """Return the image that was saved with a result of `shape`, if its source is unavailable."""
    if result.source is not None or (image := result.saved_picture) is None:
        return []
    layer_kwargs, factor = get_scale_keywords(mm_per_px), round(shape[1] / image.shape[1])
    size = layer_kwargs["scale"][0]
    layer_kwargs |= {"scale": (size * factor,) * 2, "translate": (size * (factor - 1) / 2,) * 2}
    return [
        create_tagged_layer(
            "image", image, result.record.name, "map", result, rgb=image.ndim == 3, **layer_kwargs
        )
    ]


def create_placeholder_layer(result: Any) -> LayerData:
    """Return a hidden layer that makes a model or a table available to the widgets."""
    name = f"{result.record.name} ({result.record.job})"
    return create_tagged_layer("points", np.empty((0, 2)), name, "map", result, visible=False)
