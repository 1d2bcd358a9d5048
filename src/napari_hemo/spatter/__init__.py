"""Bloodstain patterns: stains as ellipses, the area of origin, and likelihood ratios."""

from napari_hemo.spatter.features import feature_set
from napari_hemo.spatter.measurement import measure
from napari_hemo.spatter.origin import Origin
from napari_hemo.spatter.pattern import Pattern, load
from napari_hemo.spatter.populations import reference
from napari_hemo.spatter.weighing import Reference, Weight, load_reference

__all__ = [
    "Origin",
    "Pattern",
    "Reference",
    "Weight",
    "feature_set",
    "load",
    "load_reference",
    "measure",
    "reference",
]
