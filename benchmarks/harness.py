"""Timing and memory measurement, and simulated cubes to measure with."""

import statistics
import subprocess
import sys
import time
import tracemalloc
from collections.abc import Callable
from pathlib import Path

import numpy as np

import napari_hemo as hemo

HYPERBLOOD_NM = np.linspace(377, 1046, 128)


def measure_median_seconds(
    jobs: dict[str, Callable[[], object]], repeats: int = 5, warm_up: bool = True
) -> dict[str, float]:
    """Return each job's median time. The jobs are interleaved, so that load affects all alike."""
    times: dict[str, list[float]] = {name: [] for name in jobs}
    for _ in range(repeats + warm_up):
        for name, job in jobs.items():
            time.sleep(0.3)  # Wait for the last job's BLAS threads to stop spinning.
            start = time.perf_counter()
            job()
            times[name].append(time.perf_counter() - start)
    return {name: statistics.median(durations[warm_up:]) for name, durations in times.items()}


def run_python(*arguments: object) -> None:
    subprocess.run([sys.executable, *map(str, arguments)], check=True, stdout=subprocess.DEVNULL)


def measure_peak_mb(job: Callable[[], object]) -> float:
    """Return the peak allocated memory, which excludes memory-mapped input pages."""
    tracemalloc.start()
    job()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


class Repeated:
    """A lazy array that repeats `tile` to any size."""

    def __init__(self, tile: np.ndarray, lines: int, samples: int) -> None:
        self.tile = tile[:, np.arange(samples) % tile.shape[1]]
        self.shape, self.dtype = (lines, *self.tile.shape[1:]), tile.dtype

    def __getitem__(self, lines: slice) -> np.ndarray:
        return self.tile[np.arange(self.shape[0])[lines] % len(self.tile)]


def write_simulated_file(path: Path, shape: tuple[int, int, int], dtype: str) -> Path:
    """Write a simulated scene, unless it is there already, and return its header."""
    if not path.exists():
        lines, samples, bands = shape
        nm = HYPERBLOOD_NM if bands == len(HYPERBLOOD_NM) else np.linspace(400, 1000, bands)
        tile = hemo.simulate.blood_scene((min(lines, 520), min(samples, 696)), nm).cube.data
        gains = None if dtype == "float32" else np.full(bands, 1e-4)
        stored = (tile if gains is None else np.maximum(tile, 0) * 1e4).astype(dtype)
        hemo.write_cube(path, hemo.Cube(Repeated(stored, lines, samples), nm, gains=gains))
    return path.with_suffix(".hdr")


def measure_command(*arguments: object) -> tuple[float, float]:
    """Return the seconds and the peak resident MB of one cold run of `hemo`, on Linux."""
    code = (
        "import sys; from napari_hemo.cli import main; assert not main(sys.argv[1:]);"
        "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    )
    start = time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-c", code, *map(str, arguments)], stdout=subprocess.PIPE, check=True
    )
    return time.perf_counter() - start, int(done.stdout.split()[-1]) / 1000
