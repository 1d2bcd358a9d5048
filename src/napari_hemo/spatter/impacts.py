"""The measured impacts of drops on planar surfaces, as arrays in each plane's coordinates."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from napari_hemo.core.spectrum import Array
from napari_hemo.spatter.surfaces import Surface, group_by_plane

if TYPE_CHECKING:
    import pandas as pd

# The probability that a direction of travel is right, less that of it being reversed. A
# satellite that touches a stain can pass for its tail.
_DIRECTION_RELIABILITY = {"tail": 0.6, "table": 0.95, "examiner": 1 - 1e-6}
# At this width, pixelation doubles the variance of a stain's shape.
_PIXELATION_WIDTH_PX = 10


@dataclass(frozen=True, eq=False)
class Impacts:
    """One entry per stain, in the coordinates of its plane. Complex values are right + i up.

    Attributes
    ----------
    planes, gravity
        The distinct planes, and gravity's unit vector, which is 0 for straight trajectories.
    axes
        Unit vectors along the major axes, in the direction of travel where that is known.
    elongations
        log(length / width), which is -log(sin(impact angle)).
    reliabilities
        From 0 for an unknown direction of travel to 1 for a certain one.
    relative_widths
        Each stain's width over the median of the stains that are fitted.
    noise_factors
        The factor by which pixelation increases the variance of a shape.
    assigned_events
        The number, from 1, of the only event that may explain a stain, or else 0.
    """

    planes: Sequence[Surface]
    gravity: Array
    plane_indices: Array
    positions: Array
    axes: Array
    elongations: Array
    reliabilities: Array
    relative_widths: Array
    noise_factors: Array
    assigned_events: Array

    @classmethod
    def from_table(
        cls, table: "pd.DataFrame", surfaces: Sequence[Surface], gravity: Array
    ) -> "Impacts":
        """Create impacts from a table of `stain_table.MEASURED_COLUMNS`."""
        planes, plane_of_surface = group_by_plane(surfaces)
        surface_indices = (
            table["surface"].map({surface.name: n for n, surface in enumerate(surfaces)})
        ).to_numpy(int)
        offsets, rotations = np.zeros((2, len(surfaces)), complex)
        for index, surface in enumerate(surfaces):
            plane = planes[plane_of_surface[index]]
            offsets[index] = complex(*plane.axes[:2] @ (surface.corner_cm - plane.corner_cm))
            rotations[index] = complex(*plane.axes[:2] @ surface.right)
        u, v, axis, angle, width_mm, width_px = (
            table[name].to_numpy(float)
            for name in ("u_cm", "v_cm", "axis_degrees", "impact_angle", "width_mm", "width_px")
        )
        return cls(
            planes,
            gravity,
            plane_of_surface[surface_indices],
            offsets[surface_indices] + rotations[surface_indices] * (u + 1j * v),
            rotations[surface_indices] * np.exp(1j * np.radians(axis)),
            -np.log(np.sin(np.radians(angle))),
            table["direction_source"].map(_DIRECTION_RELIABILITY).fillna(0).to_numpy(float),
            width_mm,
            1 + np.nan_to_num(_PIXELATION_WIDTH_PX / width_px) ** 2,
            table["assigned_event"].to_numpy(int),
        )

    def __len__(self) -> int:
        return len(self.positions)

    def __getitem__(self, index: Array | slice) -> "Impacts":
        return replace(
            self, **{entry.name: getattr(self, entry.name)[index] for entry in fields(self)[2:]}
        )

    @cached_property
    def shapes(self) -> Array:
        """log(length / width) * exp(2i phi). It is 0 for a circle, whose angle is meaningless."""
        return self.elongations * self.axes**2

    @cached_property
    def frames(self) -> Array:
        """Each stain's rotation from room coordinates to (right, up, normal)."""
        return np.array([plane.axes for plane in self.planes])[self.plane_indices]

    @cached_property
    def room_positions(self) -> Array:
        corners = np.array([plane.corner_cm for plane in self.planes])[self.plane_indices]
        return corners + self.to_room(self.positions, 0)

    @cached_property
    def local_gravity(self) -> tuple[Array, Array]:
        """Gravity's component in each stain's plane, and its component into the surface."""
        right, up, normal = np.array([plane.axes @ self.gravity for plane in self.planes], "f4").T
        return (right + 1j * up)[self.plane_indices], -normal[self.plane_indices]

    def to_room(self, tangential: Array, normal: Array | float) -> Array:
        """Convert one vector per stain from its plane's coordinates to the room's."""
        local = np.stack(np.broadcast_arrays(tangential.real, tangential.imag, normal), axis=1)
        return np.einsum("ni,nij->nj", local, self.frames)

    def locate_sources(self, positions_cm: Array) -> tuple[Array, Array]:
        """Return the in-plane vector from a source to each stain, and its height over the plane.

        For several `positions_cm`, the results are shaped (sources, stains).
        """
        local = np.stack(
            [(positions_cm - plane.corner_cm) @ plane.axes.T for plane in self.planes], -1
        )
        feet = local[..., 0, :] + 1j * local[..., 1, :]
        return self.positions - feet[..., self.plane_indices], local[..., 2, self.plane_indices]

    def compute_velocities(self, axes: Array) -> Array:
        """Return the measured unit velocities at impact, for directions of travel `axes`."""
        sines = np.exp(-self.elongations)
        return self.to_room(axes * np.sqrt(1 - sines**2), -sines)
