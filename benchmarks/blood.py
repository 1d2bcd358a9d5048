"""Blood detection against the paper's pipeline on Spectral Python, on simulated cubes.

Usage: python benchmarks/blood.py SCRATCH_FOLDER [--large]
The folder needs 1.5 GB, or 7 GB with --large.
"""

import sys
from pathlib import Path

import baselines
import numpy as np
from harness import measure_median_seconds, measure_peak_mb, write_simulated_file

import napari_hemo as hemo
from napari_hemo.optics.stain import create_blood_on_white_spectrum

PAPER_BANDS = np.r_[5:48, 51:121]


def create_jobs(header: Path) -> dict:
    nm = hemo.open_cube(header).wavelengths_nm
    library = create_blood_on_white_spectrum()
    target = np.interp(nm, library.wavelengths_nm, library.values)
    bands = PAPER_BANDS if len(nm) == 128 else np.arange(len(nm))
    return {
        "spectral": lambda: baselines.detect_two_stage(header, target, bands),
        "two-stage": lambda: (
            hemo.blood.detect(header, target, method="two-stage", bands=bands).score
        ),
        "default": lambda: hemo.blood.detect(header).mask,
    }


def main(directory: Path, large: bool) -> None:
    cases = [((520, 696, 128), "float32", interleave) for interleave in ("bil", "bsq", "bip")]
    cases += [((128, 128, 64), "float32", "bil"), ((512, 512, 204), "uint16", "bil")]
    cases += [((300, 400, 900), "uint16", "bsq")]
    if large:
        cases += [((700, 1600, 462), "uint16", "bil"), ((2800, 1600, 462), "uint16", "bil")]
    for shape, dtype, interleave in cases:
        name = "x".join(map(str, shape)) + f"_{dtype}_{interleave}"
        jobs = create_jobs(write_simulated_file(directory / f"{name}.{interleave}", shape, dtype))
        is_large = np.prod(shape) > 4e8
        if is_large:
            del jobs["spectral"]  # It would need over 20 GB.
        seconds = measure_median_seconds(jobs, 3 if is_large else 7)
        for job, duration in seconds.items():
            ratio = f"{seconds['spectral'] / duration:5.1f}x" if "spectral" in seconds else ""
            print(
                f"{name:<28}{job:<12}{duration:7.3f} s {measure_peak_mb(jobs[job]):6.0f} MB {ratio}"
            )


if __name__ == "__main__":
    main(Path(sys.argv[1]), "--large" in sys.argv)
