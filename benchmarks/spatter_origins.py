"""Areas of origin against ground truth, on one real pattern and on simulated sheets and rooms.

Usage: python benchmarks/spatter_origins.py DATA [resolutions crops sheets rooms pairs speed]
The seeds are not those with which the method was designed.
"""

import sys
import time
from collections import Counter
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pyvips

import napari_hemo as hemo
from napari_hemo.spatter import SurfacePlacement, measure, reconstruct_scene

HP_34_CM, HP_34_DPI = np.array([34.5, 27.5, 30.0]), 600
FIRST_SEED = 2000
ROOM = {"side_cm": 120, "dpi": 130, "placement_error_cm": 0.5}


@cache
def read_real_scan(data: Path) -> pyvips.Image:
    return pyvips.Image.new_from_file(data / "quantifyspatter/HP_34_BW.png").copy_memory()


def print_errors(title: str, cases: list[tuple]) -> None:
    """Summarise (origins, true position) pairs. Only a single origin counts as an answer."""
    answers = [(origins[0], truth) for origins, truth in cases if len(origins) == 1]
    errors = [np.linalg.norm(origin.compute_offset(truth)) for origin, truth in answers]
    print(
        f"{title}: one origin in {len(answers)} of {len(cases)}, of which "
        f"{sum(origin.is_possibly_mixed for origin, _ in answers)} possibly mixed; error median "
        f"{np.median(errors):.1f} cm, largest {max(errors):.1f} cm; inside the 95% region "
        f"{np.mean([origin.contains(truth) for origin, truth in answers]):.0%}",
        flush=True,
    )


def compare_resolutions(data: Path) -> None:
    image = read_real_scan(data)
    print_errors("HP_34", [(measure(image.numpy(), dpi=HP_34_DPI).sources.origins, HP_34_CM)])
    cases = []
    for dpi in (100, 110, 120, 135, 150, 175, 200, 250, 300, 400, 500):
        for kernel in ("nearest", "linear", "cubic", "lanczos3"):
            pixels = image.resize(dpi / HP_34_DPI, kernel=kernel).numpy()
            cases.append((measure(pixels, dpi=dpi).sources.origins, HP_34_CM))
    print_errors("HP_34 at 100 to 500 dpi", cases)


def compare_crops(data: Path) -> None:
    pixels, px_per_cm = read_real_scan(data).numpy(), HP_34_DPI / 2.54
    height, width = pixels.shape
    rng, cases = np.random.default_rng(FIRST_SEED), []
    for _ in range(60):
        rows, columns = (rng.uniform(0.35, 0.9, 2) * (height, width)).astype(int)
        top, left = rng.integers(height - rows), rng.integers(width - columns)
        pattern = measure(pixels[top : top + rows, left : left + columns], dpi=HP_34_DPI)
        corner_cm = np.array([left, height - top - rows, 0]) / px_per_cm
        cases.append((pattern.sources.origins, HP_34_CM - corner_cm))
    print_errors("Random crops of HP_34", cases)

    right, up, corner = np.array([np.cos(1), np.sin(1), 0]), np.eye(3)[2], np.array([30, -50, 80])
    placements = [
        SurfacePlacement(
            measure(pixels[:, left:end], dpi=HP_34_DPI),
            corner + right * left / px_per_cm,
            right,
            up,
        )
        for left, end in ((0, 7000), (7000, 9500), (9500, width))
    ]
    whole = measure(pixels, dpi=HP_34_DPI).origin.position_cm
    expected = corner + whole @ [right, up, np.cross(right, up)]
    offset = reconstruct_scene(placements).origins[0].compute_offset(expected)
    print(
        f"HP_34 in three pieces, in a rotated room: {np.linalg.norm(offset):.2f} cm from the whole"
    )


def compare_sheets(data: Path) -> None:
    for surface in ("wall", "floor"):
        cases = []
        for seed in range(FIRST_SEED, FIRST_SEED + 40):
            rng = np.random.default_rng(seed)
            source, drops = rng.uniform((15, 15, 30), (55, 45, 60)), int(rng.choice([150, 1000]))
            sheet = hemo.simulate.spatter_scene(
                source, sheet_cm=(70, 90), drops=drops, surface=surface, seed=seed
            )
            cases.append((measure(sheet.scan, surface=surface).sources.origins, source))
        print_errors(f"Simulated {surface}", cases)


def place_room(sources: np.ndarray, seed: int, drops: int) -> list[SurfacePlacement]:
    room = hemo.simulate.spatter_room(sources, seed=seed, drops=drops, **ROOM)
    return [SurfacePlacement(measure(sheet.scan), **sheet.placement) for sheet in room.sheets]


def compare_rooms(data: Path) -> None:
    cases: dict[str, list] = {"all surfaces": [], "the surface with the smallest region": []}
    for seed in range(FIRST_SEED, FIRST_SEED + 100):
        source = np.random.default_rng(seed).uniform(25, 100, 3)
        placements = place_room(source, seed, 3000)
        cases["all surfaces"].append((reconstruct_scene(placements).origins, source))
        singles = {item.name: reconstruct_scene([item]).origins for item in placements}
        for name, origins in singles.items():
            cases.setdefault(name, []).append((origins, source))
        answers = [origins for origins in singles.values() if len(origins) == 1]
        for title, measure_size in (
            ("the surface with the smallest region", lambda origin: origin.margins_cm.prod()),
            (
                "the surface nearest to the truth",
                lambda origin, truth=source: np.linalg.norm(origin.compute_offset(truth)),
            ),
        ):
            best = min(answers, key=lambda origins: measure_size(origins[0]), default=())
            cases.setdefault(title, []).append((best, source))
    for title, entries in cases.items():
        print_errors(f"Simulated rooms, {title}", entries)


def compare_pairs(data: Path) -> None:
    outcomes, covered = Counter(), []
    for seed in range(FIRST_SEED, FIRST_SEED + 40):
        rng = np.random.default_rng(seed)
        centre, direction = rng.uniform(30, 95, 3), rng.normal(size=3)
        sources = centre + np.outer([5, -5], direction / np.linalg.norm(direction))
        origins = reconstruct_scene(place_room(sources, seed, 1500)).origins
        is_mixed = len(origins) == 1 and origins[0].is_possibly_mixed
        outcomes["possibly mixed" if is_mixed else f"{len(origins)} origins"] += 1
        covered += [any(origin.contains(source) for origin in origins) for source in sources]
    print(f"Simulated events 10 cm apart: {dict(outcomes)}; inside a region {np.mean(covered):.0%}")


def time_large_fits(data: Path) -> None:
    sources = [(40, 30, 35), (60, 70, 50), (30, 80, 70), (85, 35, 60)]
    template = measure(np.full((8, 8), 255, np.uint8), dpi=600)
    for count in range(1, len(sources) + 1):
        room = hemo.simulate.spatter_room(
            sources[:count], side_cm=130, dpi=600, drops=57_000 // count
        )
        record, placements = template.record.with_inputs(shape=[round(130 * 600 / 2.54)] * 2), []
        for sheet in room.sheets:
            stains = sheet.stains.assign(label=np.arange(len(sheet.stains)))
            pattern = replace(template, detected=stains, record=record)
            placements.append(SurfacePlacement(pattern, **sheet.placement))
        seconds = []
        for _ in range(3):
            start = time.perf_counter()
            scene = reconstruct_scene(placements)
            seconds.append(time.perf_counter() - start)
        print(
            f"{len(scene.stains):,} simulated stains of {count} events: {len(scene.origins)} "
            f"origins in {np.median(seconds):.2f} s"
        )


if __name__ == "__main__":
    parts = {
        "resolutions": compare_resolutions,
        "crops": compare_crops,
        "sheets": compare_sheets,
        "rooms": compare_rooms,
        "pairs": compare_pairs,
        "speed": time_large_fits,
    }
    for part in sys.argv[2:] or parts:
        parts[part](Path(sys.argv[1]) / "spatter")
