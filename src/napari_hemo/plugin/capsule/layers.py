"""The layers of a capsule screening."""

from typing import TYPE_CHECKING

from napari_hemo.plugin.frame_layers import create_mask_layers
from napari_hemo.plugin.layers import (
    LayerData,
)

if TYPE_CHECKING:
    from napari_hemo.capsule import Screening

_PAPER_CLASS_COLOURS = ("#ff0000", "#ffff00", "#00ff00")


def create_screening_layers(screening: "Screening") -> list[LayerData]:
    class_colours = _PAPER_CLASS_COLOURS if screening.options.method == "paper" else ()
    return create_mask_layers(screening, "bleeding", screening.mask, class_colours)
