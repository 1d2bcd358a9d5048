from typing import Annotated

import numpy as np

import napari_hemo as hemo

Nanometres = Annotated[float, hemo.Option("Where the band lies.", "Band (nm)", 450, 950)]


@hemo.blood.detector(threshold=0.08, needs_target=False)
def band_depth(scene: hemo.blood.Scene, *, centre_nm: Nanometres = 577.0) -> np.ndarray:
    """The depth of one absorption band below its two shoulders."""
    if scene.wavelengths_nm is None:
        raise hemo.HemoError(f"{scene.cube.label} has no wavelengths; add them to its header.")
    left, centre, right = (
        np.abs(scene.wavelengths_nm - centre_nm - offset).argmin() for offset in (-15, 0, 15)
    )
    return scene.score(lambda pixels: 1 - pixels[:, centre] / pixels[:, [left, right]].min(axis=1))
