"""Labelled stains and a detector's decision for each."""

from dataclasses import dataclass

import numpy as np

from napari_hemo.core.spectrum import Array

BLOOD = "blood"
UNCERTAIN = "uncertain"
MATCH = "match"


@dataclass(frozen=True, eq=False)
class Fits:
    """Each stain's spectrum and the model fitted to it, both as (stains, wavelengths)."""

    wavelengths_nm: Array
    measured: Array
    modelled: Array


@dataclass(frozen=True, eq=False)
class Stains:
    """Regions numbered from 1 in `labels`, with a decision and columns of evidence for each.

    `fractions` maps the fraction of each haemoglobin derivative, and is NaN outside blood.
    """

    labels: Array
    decisions: Array
    evidence: dict[str, Array]
    fits: Fits | None = None
    fractions: dict[str, Array] | None = None

    def create_mask(self, *decisions: str) -> Array:
        """Return the mask of the stains whose decision is in `decisions`."""
        return np.append(False, np.isin(self.decisions, decisions))[self.labels]


@dataclass(frozen=True, eq=False)
class DetectorOutput:
    """The return value of a detector that classifies stains itself and takes no threshold."""

    score: Array
    stains: Stains
