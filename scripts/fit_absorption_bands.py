"""Fit the band models that `optics/` carries, and print them.

Usage: python scripts/fit_absorption_bands.py FOLDER, which holds the tables named below.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.optimize import least_squares

from napari_hemo.optics.haemoglobin import sum_gaussian_bands

# Centre, width and height. The Soret band lies outside the table, so only its flank is fitted.
MET = [(410, 35, 18), (498, 18, 7), (538, 16, 4), (578, 20, 3), (631, 15, 3), (640, 60, 0.3)]
MET += [(830, 60, 0.2), (980, 100, 0.7)]
WATER = [(500, 200, 4e-4), (650, 50, 3e-3), (755, 25, 0.02), (870, 50, 0.05), (980, 25, 0.4)]
FAT = [(420, 50, 0.08), (650, 150, 4e-3), (760, 12, 0.01), (900, 30, 0.04), (930, 12, 0.1)]
FAT += [(1030, 40, 0.06)]
# File, column, unit conversion factor and initial parameters.
TABLES = [
    ("hb_zijlstra.csv", "methb_per_cm_per_mM_haem", 1, MET),
    ("water_hale.csv", "mua_per_cm", 1, WATER),
    ("fat_vanveen.csv", "mua_per_m", 0.01, FAT),
]


def fit(nm: np.ndarray, measured: np.ndarray, start: list) -> None:
    def compute_residuals(bands: np.ndarray) -> np.ndarray:
        return np.log(sum_gaussian_bands(nm, bands.reshape(-1, 3)) / measured)

    lowest = np.tile([400, 5, 0], len(start))
    best = least_squares(compute_residuals, np.ravel(start), bounds=(lowest, np.inf), x_scale="jac")
    for centre, width, height in best.x.reshape(-1, 3):
        print(f"        ({centre:.1f}, {width:.2f}, {height:.4g}),")
    print(f"error: {best.fun.std():.1%} rms, {np.abs(best.fun).max():.1%} at most")


if __name__ == "__main__":
    for name, column, factor, start in TABLES:
        table = pd.read_csv(Path(sys.argv[1]) / name).query("400 <= wavelength_nm <= 1000")
        print(name)
        fit(table["wavelength_nm"].to_numpy(), factor * table[column].to_numpy(), start)
