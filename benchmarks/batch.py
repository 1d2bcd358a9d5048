"""Many small cubes in one command against a loop on one core, and the time to start.

Usage: python benchmarks/batch.py SCRATCH_FOLDER (Linux, with two cores)
"""

import shutil
import sys
from functools import partial
from pathlib import Path

from harness import measure_median_seconds, run_python

import napari_hemo as hemo

LOOP = """
import os, pathlib, sys
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
import napari_hemo as hemo
for header in sorted(pathlib.Path(sys.argv[1]).glob("*.hdr")):
    hemo.blood.detect(header).save(pathlib.Path(sys.argv[2]) / header.stem)
"""


def main(directory: Path) -> None:
    out = directory / "batch results"
    for shape in ((64, 64), (128, 128)):
        cubes = directory / f"small cubes {shape[0]}"
        for seed in range(0 if cubes.exists() else 100):
            hemo.write_cube(cubes / f"{seed}.hdr", hemo.simulate.blood_scene(shape, seed=seed).cube)

        def remove_output(*arguments: object) -> None:
            shutil.rmtree(out, ignore_errors=True)
            run_python(*arguments, out)

        jobs = {
            "loop": partial(remove_output, "-c", LOOP, cubes),
            "command": partial(
                remove_output, "-m", "napari_hemo.cli", "blood", "detect", cubes, "--out"
            ),
        }
        loop, command = measure_median_seconds(jobs, 3).values()
        print(f"100 cubes of {shape}: {command:.1f} s against {loop:.1f} s, {loop / command:.2f}x")
    starts = {
        "import numpy": partial(run_python, "-c", "import numpy"),
        "import napari_hemo": partial(run_python, "-c", "import napari_hemo"),
        "hemo --help": partial(run_python, "-m", "napari_hemo.cli", "--help"),
    }
    seconds = measure_median_seconds(starts)
    for name, duration in seconds.items():
        print(
            f"{name}: {1000 * duration:.0f} ms, {duration / seconds['import numpy']:.2f}x numpy's"
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
