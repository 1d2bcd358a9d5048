"""A scan to its table and origin, against the plain pipeline on Pillow, SciPy and scikit-image.

Usage: python benchmarks/spatter.py SCAN...
Each run is a new process, so imports count on both sides, and memory is its peak resident size.
"""

import resource
import statistics
import subprocess
import sys
import time

import baselines


def ours(path: str, preset: str) -> int:
    import napari_hemo as hemo

    pattern = hemo.spatter.measure(path, dpi=600, preset=preset)
    _ = pattern.origin
    return len(pattern.ellipses)


def run(job: str, path: str) -> tuple[float, ...]:
    start = time.perf_counter()
    output = subprocess.check_output([sys.executable, __file__, "--child", job, path], text=True)
    return time.perf_counter() - start, *map(float, output.split())


if __name__ == "__main__":
    if sys.argv[1] == "--child":
        job, path = sys.argv[2:]
        stains = len(baselines.spatter(path)) if job == "plain" else ours(path, job)
        print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024, stains)
    else:
        for path in sys.argv[1:]:
            jobs = ("plain", "default", "paper")
            rounds = [[run(job, path) for job in jobs] for _ in range(3)]
            medians = [
                [statistics.median(v) for v in zip(*each, strict=True)]
                for each in zip(*rounds, strict=True)
            ]
            for job, (seconds, megabytes, stains) in zip(jobs, medians, strict=True):
                ratio = medians[0][0] / seconds
                print(
                    f"{path} {job}: {seconds:.1f} s, {ratio:.1f}x, "
                    f"{megabytes:.0f} MB, {stains:.0f} stains"
                )
