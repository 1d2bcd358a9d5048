"""Stains and likelihood ratios against truth, real and simulated.

Usage: python benchmarks/spatter_accuracy.py DATA_DIRECTORY [PART...]

The parts are crops, shapes, ratios and reversals.
"""

import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment
from scipy.spatial import KDTree
from spatter_ratios import count_reversals, validate_ratios

import napari_hemo as hemo
from napari_hemo.imaging.ellipses import read_table_ellipses
from napari_hemo.imaging.run_length import Runs
from napari_hemo.simulate.spatter import draw_stains, simulate_clumps


def compare_crops(data: Path) -> None:
    for name in ("HP_5_BW_small", "test_image_BW", "clock_5_BW"):
        actual = hemo.spatter.measure(data / f"quantifyspatter/{name}.png").ellipses
        published = pd.read_csv(data / f"quantifyspatter/{name}_stains.csv").query(
            "FitEllipse == 1 and Newminor >= 5"
        )
        distances, nearest = KDTree(actual[["x", "y"]]).query(published[["x", "y"]] - 1)
        actual, expected = actual.iloc[nearest], published[["NewMajor", "Newminor"]].to_numpy()
        excess = actual[["a", "b"]].to_numpy() - expected
        print(
            f"{name}: {len(published)} stains, centre {np.median(distances):.2f} px, "
            f"axes {np.median(np.abs(excess) / expected):.1%}, "
            f"ours larger by {np.median(excess):.2f} px, "
            f"less half a pixel {np.median(np.abs(excess - 0.5) / expected):.1%}"
        )
    turn = (-actual["direction"].to_numpy() - published["NewOrientation"] + 180) % 360 - 180
    print(f"clock_5_BW: worst direction {turn.abs().max(skipna=False):.1f} degrees")


def compute_overlap(one, other) -> float:
    runs = [ellipses.rasterise()[0] for ellipses in (one, other)]
    return Runs.from_overlap(runs, 2).lengths.sum() / Runs.from_overlap(runs).lengths.sum()


def compare_shapes(data: Path) -> None:
    rng = np.random.default_rng(1)
    for angle in (15, 20, 30, 45, 60):
        b, cells = rng.uniform(5, 15, 200), np.arange(200)
        a = b / np.sin(np.radians(angle))
        truth = pd.DataFrame(
            {"x": cells % 20 * 300 + 150.3, "y": cells // 20 * 300 + 150.6, "a": a, "b": b}
        )
        truth = truth.assign(
            direction=rng.uniform(0, 360, 200), tail_px=a * rng.uniform(0.3, 1.2, 200)
        )
        fitted = hemo.spatter.measure(draw_stains(truth, (3000, 6000))).ellipses
        fitted = fitted.iloc[KDTree(fitted[["x", "y"]]).query(truth[["x", "y"]])[1]]
        turn = np.abs((fitted["direction"].to_numpy() - truth["direction"] + 180) % 360 - 180)
        error = np.median(np.abs(fitted["impact_angle"] - angle))
        print(
            f"simulated, {angle} degrees: median error {error:.2f}; "
            f"direction within 10 degrees {np.mean(turn < 10):.0%}"
        )

    truth, shape = simulate_clumps(300, seed=11)
    image = draw_stains(truth, shape)
    start = time.perf_counter()
    fitted = read_table_ellipses(hemo.spatter.measure(image).ellipses)
    seconds, true = time.perf_counter() - start, read_table_ellipses(truth)
    overlaps = np.zeros((len(true), len(fitted)))
    for i, j in np.argwhere(np.abs(true.centres[:, None] - fitted.centres) < 30):
        overlaps[i, j] = compute_overlap(true[[i]], fitted[[j]])
    for min_overlap in (0.5, 0.8):
        hits = (overlaps[linear_sum_assignment(overlaps, maximize=True)] > min_overlap).sum()
        print(
            f"simulated clumps: F1 {2 * hits / (len(true) + len(fitted)):.3f} "
            f"at overlap {min_overlap}, "
            f"{seconds / 0.3:.1f} ms each"
        )


if __name__ == "__main__":
    parts = {
        "crops": compare_crops,
        "shapes": compare_shapes,
        "ratios": validate_ratios,
        "reversals": count_reversals,
    }
    for part in sys.argv[2:] or parts:
        parts[part](Path(sys.argv[1]) / "spatter")
