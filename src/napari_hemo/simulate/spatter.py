"""Simulated spatter on one sheet, and the rendering of stains."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from napari_hemo.core.scan import Scan
from napari_hemo.core.spectrum import Array
from napari_hemo.io.scans import as_scan
from napari_hemo.simulate.drops import Mechanism, launch_drops, tabulate_stains

if TYPE_CHECKING:
    import pandas as pd

_PAPER, _BLOOD = np.array([242, 240, 234], np.float32), np.array([110, 22, 26], np.float32)


@dataclass(frozen=True, eq=False)
class SimulatedSpatter:
    """`stains` is the truth, in the columns of a measured pattern."""

    scan: Scan
    stains: "pd.DataFrame"
    source_cm: tuple[float, float, float]


def spatter_scene(
    source_cm: tuple[float, float, float] = (24, 18, 30),
    *,
    sheet_cm: tuple[float, float] = (50, 50),
    dpi: float = 200,
    drops: int = 900,
    mechanism: Mechanism = "impact",
    surface: Literal["wall", "floor"] = "wall",
    seed: int = 0,
) -> SimulatedSpatter:
    """Simulate a (width, height) sheet. `source_cm` is (x, y, z) from its lower-left corner."""
    stains = simulate_drop_impacts(
        source_cm,
        sheet_cm=sheet_cm,
        dpi=dpi,
        drops=drops,
        mechanism=mechanism,
        surface=surface,
        seed=seed,
    )
    scan = render_sheet(stains, sheet_cm, dpi, "simulated spatter", seed)
    return SimulatedSpatter(scan, stains, source_cm)


def render_sheet(
    stains: "pd.DataFrame", sheet_cm: tuple[float, float], dpi: float, name: str, seed: int
) -> Scan:
    """Return a simulated scan of `stains` on a (width, height) sheet."""
    width, height = (round(side * dpi / 2.54) for side in sheet_cm)
    scan = as_scan(draw_stains(stains, (height, width), seed), name=name)
    return replace(scan.with_scale(dpi, "the simulation"), simulated=True)


def spatter_populations(count: int = 10, **scene: Any) -> dict[str, Iterator[Scan]]:
    """Return lazily simulated scans for each mechanism, with sources 25 to 60 cm away."""

    def iter_scans(mechanism: Mechanism, first_seed: int) -> Iterator[Scan]:
        for seed in range(first_seed, first_seed + count):
            along, up, away = np.random.default_rng(seed).uniform((15, 10, 25), (35, 25, 60))
            spatter = spatter_scene((along, up, away), mechanism=mechanism, seed=seed, **scene)
            yield replace(spatter.scan, name=f"simulated {mechanism} {seed}")

    return {"gunshot": iter_scans("gunshot", 1000), "impact": iter_scans("impact", 2000)}


def simulate_drop_impacts(
    source_cm: tuple[float, float, float],
    *,
    sheet_cm: tuple[float, float],
    dpi: float,
    drops: int,
    mechanism: Mechanism = "impact",
    surface: Literal["wall", "floor"] = "wall",
    seed: int = 0,
) -> "pd.DataFrame":
    """Simulate up to `drops` drops that hit the sheet, and return their stains as a table."""
    rng = np.random.default_rng(seed)
    is_wall = surface == "wall"
    bias = np.array([0, 0.4, -0.8] if is_wall else [0, 0, -0.5])
    flights = launch_drops(source_cm, 12 * drops, mechanism, bias, rng)
    flights.integrate(np.array([0, -1, 0] if is_wall else [0, 0, -1]), np.array([[0, 0, 1]]))
    return tabulate_stains(flights, sheet_cm, dpi, drops, rng)


def draw_stains(stains: "pd.DataFrame", shape: tuple[int, int], seed: int = 0) -> Array:
    """Render `stains` (x, y, a, b, direction, tail_px) in RGB on unevenly lit paper."""
    coverage = np.zeros(shape, np.float32)
    for x, y, a, b, direction, tail in stains[
        ["x", "y", "a", "b", "direction", "tail_px"]
    ].to_numpy():
        extent = a + tail + 2
        rows, columns = (
            np.arange(max(0, int(centre - extent)), min(length, int(centre + extent) + 1))
            for centre, length in zip((y, x), shape, strict=True)
        )
        local = ((columns - x) + 1j * (rows - y)[:, None]) * np.exp(-1j * np.radians(direction))
        radius = np.hypot(local.real / a, local.imag / b) + 1e-9
        signed_distance = (
            (radius - 1) * radius / (np.hypot(local.real / a**2, local.imag / b**2) + 1e-12)
        )
        if tail > 0:
            along = local.real.clip(0.5 * a, a + tail)
            half_width = b * (0.1 + 0.35 * ((a + tail - along) / (0.5 * a + tail)) ** 2)
            signed_distance = np.minimum(signed_distance, np.abs(local - along) - half_width)
        patch = np.ix_(rows, columns)
        coverage[patch] = np.maximum(coverage[patch], np.clip(0.5 - signed_distance, 0, 1))
    image = np.empty((*shape, 3), np.uint8)
    rng = np.random.default_rng(seed)
    grain = rng.normal(0, 1.5, (64, shape[1], 1)).astype(np.float32)
    across = np.linspace(1, 0.85, shape[1], dtype=np.float32)[:, None]
    for top in range(0, shape[0], 64):
        part = coverage[top : top + 64, :, None]
        light = (
            across
            * (1 - 0.1 * (top + np.arange(len(part), dtype=np.float32)) / shape[0])[:, None, None]
        )
        image[top : top + 64] = (_PAPER + part * (_BLOOD - _PAPER)) * light + np.roll(
            grain, top * 7, axis=1
        )[: len(part)]
    return image


def simulate_clumps(count: int, seed: int = 0) -> tuple["pd.DataFrame", tuple[int, int]]:
    """Simulate clumps of two to four overlapping stains; return their table and image shape."""
    import pandas as pd

    rng, rows, cell = np.random.default_rng(seed), [], 300
    for clump in range(count):
        circles: list[tuple[complex, float]] = []
        while len(circles) < 2 + clump % 3:
            b = rng.uniform(8, 24)
            a, direction = b / np.sin(np.radians(rng.uniform(30, 90))), rng.uniform(0, 360)
            radius = (a * b) ** 0.5
            centre = complex(cell * (clump % 20 + 0.5), cell * (clump // 20 + 0.5))
            if circles:
                neighbour_centre, other_radius = circles[rng.integers(len(circles))]
                centre = neighbour_centre + rng.uniform(0.6, 0.85) * (
                    radius + other_radius
                ) * np.exp(1j * rng.uniform(0, 7))
            if all(
                abs(centre - other_centre) > 0.59 * (radius + other_radius)
                for other_centre, other_radius in circles
            ):
                circles.append((centre, radius))
                rows.append((centre.real, centre.imag, a, b, direction % 180, direction, 0.0))
    table = pd.DataFrame(rows, columns=["x", "y", "a", "b", "phi", "direction", "tail_px"])
    return table, (cell * -(-count // 20), cell * min(count, 20))
