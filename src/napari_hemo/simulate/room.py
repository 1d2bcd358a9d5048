"""Simulated spatter in the corner of a room, on two walls and the floor."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from napari_hemo.core.scan import Scan
from napari_hemo.core.spectrum import Array
from napari_hemo.simulate.drops import Drops, launch_drops, tabulate_stains
from napari_hemo.simulate.spatter import render_sheet

if TYPE_CHECKING:
    import pandas as pd

# Each surface's (right, up) axes. They meet at (0, 0, 0), the room's south-west corner.
_AXES = {
    "west wall": ((0, 1, 0), (0, 0, 1)),
    "south wall": ((-1, 0, 0), (0, 0, 1)),
    "floor": ((1, 0, 0), (0, 1, 0)),
}
_LAUNCH_BIAS = np.array([-0.5, -0.5, 0.3])


@dataclass(frozen=True, eq=False)
class SimulatedSheet:
    """One surface of a simulated room.

    `placement` holds the keywords of its `SurfacePlacement`. `stains` is the ground truth, in the
    columns of a measured pattern, with each stain's `event`.
    """

    stains: "pd.DataFrame"
    placement: dict[str, Any]
    size_cm: tuple[float, float]
    dpi: float
    seed: int

    @cached_property
    def scan(self) -> Scan:
        name = f"simulated {self.placement['name']}"
        return render_sheet(self.stains, self.size_cm, self.dpi, name, self.seed)


@dataclass(frozen=True, eq=False)
class SimulatedRoom:
    """The `sheets` of a simulated room, and the true position of each event's source."""

    sheets: list[SimulatedSheet]
    sources_cm: Array


def spatter_room(
    sources_cm: Sequence[Any] = ((40, 30, 35),),
    *,
    side_cm: float = 75,
    dpi: float = 150,
    drops: int = 3000,
    placement_error_cm: float = 0,
    seed: int = 0,
) -> SimulatedRoom:
    """Simulate impacts at `sources_cm`, near a corner whose surfaces are squares of `side_cm`.

    Each impact launches `drops` drops, of which some hit a surface. `placement_error_cm` is the
    standard deviation of an error in each stated coordinate of each surface's corner.
    """
    rng, sources = np.random.default_rng(seed), np.reshape(sources_cm, (-1, 3)).astype(float)
    events = [launch_drops(source, drops, "impact", _LAUNCH_BIAS, rng) for source in sources]
    order = rng.permutation(len(sources) * drops)
    flights = Drops(
        np.vstack([event.positions for event in events])[order],
        np.vstack([event.velocities for event in events])[order],
        np.hstack([event.diameters for event in events])[order],
    )
    flights.integrate(np.array([0, 0, -1]), np.eye(3))
    sheets, size_cm = [], (side_cm, side_cm)
    for name, (right, up) in _AXES.items():
        corner, axes = (
            np.abs(np.minimum(right, 0)) * side_cm,
            np.array([right, up, np.cross(right, up)]),
        )
        local = Drops(
            (flights.positions - corner / 100) @ axes.T,
            flights.velocities @ axes.T,
            flights.diameters,
        )
        stains = tabulate_stains(local, size_cm, dpi, len(order), rng)
        stains["event"] = order[stains["drop"]] // drops + 1
        stated_corner = tuple((corner + rng.normal(0, placement_error_cm, 3)).tolist())
        placement = {"corner_cm": stated_corner, "right": right, "up": up, "name": name}
        sheets.append(SimulatedSheet(stains, placement, size_cm, dpi, seed))
    return SimulatedRoom(sheets, sources)
