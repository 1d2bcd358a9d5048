"""The flight of blood drops through still air under gravity, and the stains that they leave."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from napari_hemo.core.spectrum import Array

if TYPE_CHECKING:
    import pandas as pd

Mechanism = Literal["impact", "gunshot"]
# The median launch speed in m/s, and the median drop diameter in mm.
_MECHANISMS = {"impact": (6.0, 0.55), "gunshot": (16.0, 0.35)}
_GRAVITY, _AIR_DENSITY, _AIR_VISCOSITY = 9.81, 1.2, 1.8e-5
_BLOOD_DENSITY, _BLOOD_VISCOSITY = 1060.0, 4.5e-3
_SOURCE_STD_CM = 0.6
_CONTACT_M, _MAX_RANGE_M, _SHEET_MARGIN_M = 1e-6, 3, 0.005
# A drop at a shallower angle leaves a streak.
_MIN_IMPACT_SINE = 0.2


@dataclass(frozen=True, eq=False)
class Drops:
    """Positions in m, velocities in m/s and diameters in m."""

    positions: Array
    velocities: Array
    diameters: Array

    def integrate(self, down: Array, normals: Array) -> None:
        """Advance each drop in place, with Schiller-Naumann drag, until it lands or leaves.

        The surfaces are the planes through (0, 0, 0) that have these unit `normals`.
        """
        positions, velocities = self.positions, self.velocities
        flying = np.arange(len(positions))
        for _ in range(600):
            velocity, size = velocities[flying], self.diameters[flying]
            speed = np.linalg.norm(velocity, axis=1)
            reynolds = _AIR_DENSITY * speed * size / _AIR_VISCOSITY
            drag = 18 * _AIR_VISCOSITY / (_BLOOD_DENSITY * size**2) * (1 + 0.15 * reynolds**0.687)
            times = positions[flying] @ normals.T / np.maximum(-velocity @ normals.T, 1e-9)
            step = np.minimum(np.minimum(0.01 / speed, 0.01), 1.02 * times.min(axis=1))[:, None]
            next_velocity = (velocity + _GRAVITY * down * step) / (1 + drag[:, None] * step)
            positions[flying] += (velocity + next_velocity) / 2 * step
            velocities[flying] = next_velocity
            is_airborne = (positions[flying] @ normals.T > _CONTACT_M).all(axis=1)
            flying = flying[is_airborne & (np.abs(positions[flying]) < _MAX_RANGE_M).all(axis=1)]
            if not flying.size:
                break


def launch_drops(
    source_cm: Any, count: int, mechanism: Mechanism, bias: Array, rng: np.random.Generator
) -> Drops:
    """Return drops at a source, with directions that scatter widely around `bias`."""
    speed, size = np.array(_MECHANISMS[mechanism]) * rng.lognormal(0, 0.25, 2)
    diameters = 1e-3 * size * rng.lognormal(0, 0.45, count)
    directions = rng.normal(0, 1, (count, 3)) + bias
    scales = speed * rng.lognormal(0, 0.35, count) / np.linalg.norm(directions, axis=1)
    positions = (np.array(source_cm) + rng.normal(0, _SOURCE_STD_CM, (count, 3))) / 100
    return Drops(positions, directions * scales[:, None], diameters)


def tabulate_stains(
    drops: Drops,
    sheet_cm: tuple[float, float],
    dpi: float,
    max_count: int,
    rng: np.random.Generator,
) -> "pd.DataFrame":
    """Return the stains of the drops that are on a sheet at z = 0, in a pattern's columns.

    `drop` is each stain's index in `drops`.
    """
    import pandas as pd

    speeds = np.linalg.norm(drops.velocities, axis=1)
    sines = -drops.velocities[:, 2] / speeds
    in_plane = drops.positions[:, :2]
    is_inside = (in_plane > _SHEET_MARGIN_M) & (
        in_plane < np.divide(sheet_cm, 100) - _SHEET_MARGIN_M
    )
    has_landed = (drops.positions[:, 2] < _CONTACT_M) & (sines > _MIN_IMPACT_SINE)
    hits = np.flatnonzero(has_landed & is_inside.all(axis=1))[:max_count]
    positions, velocities, diameters, speeds, sines = (
        values[hits] for values in (in_plane, drops.velocities, drops.diameters, speeds, sines)
    )
    reynolds = _BLOOD_DENSITY * speeds * sines * diameters / _BLOOD_VISCOSITY
    px_per_m = dpi / 0.0254
    b = diameters * np.maximum(1.3, 0.8 * reynolds**0.2) / 2 * px_per_m
    # Real stains follow the sine law only roughly: each surface has its bias, each stain its noise.
    elongation = -np.log(sines) * (1 + rng.normal(0, 0.06))
    travel = np.arctan2(-velocities[:, 1], velocities[:, 0])
    shapes = elongation * np.exp(2j * travel) + rng.normal(0, 0.02, (len(b), 2)) @ [1, 1j]
    direction = np.degrees(travel + np.angle(shapes * np.exp(-2j * travel)) / 2) % 360
    a = b * np.exp(np.abs(shapes))
    return pd.DataFrame(
        {
            "x": positions[:, 0] * px_per_m - 0.5,
            "y": round(sheet_cm[1] * dpi / 2.54) - positions[:, 1] * px_per_m - 0.5,
            "a": a,
            "b": b,
            "phi": direction % 180,
            "direction": direction,
            "tail_px": a * np.clip(1.5 * (0.8 - sines), 0, 1) * rng.uniform(0.5, 1.5, len(b)),
            "kind": "single",
            "drop": hits,
        }
    )
