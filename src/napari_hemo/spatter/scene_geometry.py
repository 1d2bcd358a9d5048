"""A scene's surfaces, measured trajectories and fitted regions as meshes and lines, in cm."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from napari_hemo.core.spectrum import Array
from napari_hemo.io.geometry import Element
from napari_hemo.spatter.events import CHI_SQUARED_95
from napari_hemo.spatter.reconstruction import Reconstruction
from napari_hemo.spatter.regions import SceneOrigin
from napari_hemo.spatter.surfaces import Surface

if TYPE_CHECKING:
    import pandas as pd

# By event number. Stains that belong to no event have the first.
EVENT_COLOURS = ("#868e96", "#2962ff", "#e8590c", "#ae3ec9", "#0c8599")
ORIGIN_COLOUR, _SURFACE_COLOUR = "#00c853", "#dee2e6"
RECTANGLE_FACES = np.array([[0, 1, 2], [0, 2, 3]])
_RING_COUNT, _SEGMENT_COUNT = 11, 24
_MAX_EXPORTED_LINE_COUNT = 5000


def list_elements(
    surfaces: Sequence[Surface], result: Reconstruction, stains: "pd.DataFrame"
) -> list[Element]:
    """Return the elements of an export. `stains` is the scene's stain table."""
    elements = [
        Element("surfaces", surface.name, _SURFACE_COLOUR, surface.corners_cm, RECTANGLE_FACES)
        for surface in surfaces
    ]
    indices = result.list_drawn_stains(_MAX_EXPORTED_LINE_COUNT)
    rows = stains.iloc[indices][["surface", "label", "event"]].itertuples(index=False)
    for (surface, label, event), line in zip(rows, result.get_lines_cm(indices), strict=True):
        layer = "measured trajectories" + f" of event {event}" * bool(event)
        elements.append(Element(layer, f"{surface}: {label}", EVENT_COLOURS[event], line))
    for origin in result.origins:
        name, centre = f"event {origin.event}", origin.position_cm[None]
        elements += [
            Element("fitted origins", name, ORIGIN_COLOUR, centre),
            Element("fitted 95 percent regions", name, ORIGIN_COLOUR, *create_ellipsoid(origin)),
        ]
    return elements


def create_ellipsoid(origin: SceneOrigin) -> tuple[Array, Array]:
    """Return the vertices and outward-facing triangles of an origin's 95% region."""
    polar = np.linspace(0, np.pi, _RING_COUNT + 2)[1:-1, None]
    azimuths = np.linspace(0, 2 * np.pi, _SEGMENT_COUNT, endpoint=False)
    coordinates = np.sin(polar) * np.cos(azimuths), np.sin(polar) * np.sin(azimuths), np.cos(polar)
    rings = np.stack(np.broadcast_arrays(*coordinates), axis=-1).reshape(-1, 3)
    sphere = np.vstack([rings, [0, 0, 1], [0, 0, -1]])
    # Each pole is a whole row of the grid, and the triangles that collapse there are left out.
    grid = np.pad(
        np.arange(len(rings)).reshape(_RING_COUNT, -1),
        ((1, 1), (0, 0)),
        constant_values=(len(rings), len(rings) + 1),
    )
    east = np.roll(grid, -1, axis=1)
    lower = np.stack([grid[:-2], grid[1:-1], east[1:-1]], axis=-1)
    upper = np.stack([grid[1:-1], east[2:], east[1:-1]], axis=-1)
    root = np.linalg.cholesky(CHI_SQUARED_95 * origin.covariance_cm2)
    return origin.position_cm + sphere @ root.T, np.vstack([lower, upper]).reshape(-1, 3)
