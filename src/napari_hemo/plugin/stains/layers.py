"""The layers of stain outlines."""

from typing import TYPE_CHECKING

from napari_hemo.plugin.frame_layers import create_mask_layers
from napari_hemo.plugin.layers import (
    BLOOD_COLOUR,
    LayerData,
    Role,
    create_cyclic_colormap,
    create_tagged_layer,
)
from napari_hemo.plugin.result_layers import create_backdrop_layers
from napari_hemo.plugin.scan_layers import get_scale_keywords

if TYPE_CHECKING:
    from napari_hemo.stains import Outline, Series

_MAX_CONTOUR_PIXELS = 4_000_000


def create_outline_layers(result: "Outline") -> list[LayerData]:
    name, units = result.record.name, get_scale_keywords(result.mm_per_px)
    membership = {"visible": False, "colormap": "inferno", "contrast_limits": (0.0, 1.0)}
    features = result.stains.rename(columns={"label": "index"})
    # napari takes seconds to draw edges on a large layer, so there the stains are tinted.
    is_large = result.mask.size > _MAX_CONTOUR_PIXELS
    role: Role = "stains" if is_large else "edges"
    stains = {"colormap": create_cyclic_colormap(BLOOD_COLOUR), "features": features}
    stains["opacity"] = 0.35 if is_large else 1.0
    return [
        *create_backdrop_layers(result, result.mask.shape, result.mm_per_px),
        create_tagged_layer(
            "image", result.membership, f"{name} membership", "score", result, **membership, **units
        ),
        create_tagged_layer(
            "labels", result.labels, f"{name} outline", role, result, **stains, **units
        ),
    ]


def create_series_layers(series: "Series") -> list[LayerData]:
    return create_mask_layers(series, "stains", series.mask)
