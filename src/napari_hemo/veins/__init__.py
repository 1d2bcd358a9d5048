"""Mapping veins in hyperspectral cubes and near-infrared photographs."""

from importlib import import_module
from typing import Any

from napari_hemo.veins.enhancement import enhance
from napari_hemo.veins.model import Model, load
from napari_hemo.veins.result import VeinMap, load_result
from napari_hemo.veins.study import study
from napari_hemo.veins.sweeping import Sweep, load_sweep, sweep
from napari_hemo.veins.training import train

__all__ = [
    "Model",
    "Sweep",
    "VeinMap",
    "enhance",
    "load",
    "load_result",
    "load_sweep",
    "study",
    "sweep",
    "train",
]

# These are scikit-learn estimators, and it is slow to import.
_ESTIMATORS = {"PCA": "reducers", "FoldedPCA": "reducers", "WaLuMI": "reducers", "LinearSvm": "svm"}


def __getattr__(name: str) -> Any:
    if name in _ESTIMATORS:
        return getattr(import_module(f"napari_hemo.learning.{_ESTIMATORS[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
