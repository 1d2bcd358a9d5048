"""Outlining stains in photographs, and classifying them."""

from napari_hemo.stains.labelling import Labelling, load_labelling
from napari_hemo.stains.model import Model, load
from napari_hemo.stains.outline import Outline, load_outline
from napari_hemo.stains.outlining import segment
from napari_hemo.stains.series import Series, load_series
from napari_hemo.stains.training import train

__all__ = [
    "Labelling",
    "Model",
    "Outline",
    "Series",
    "load",
    "load_labelling",
    "load_outline",
    "load_series",
    "segment",
    "train",
]
