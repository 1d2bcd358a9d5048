"""From a drop to a drawn picture, and from the button to layers, each in a new napari process.

Usage: python benchmarks/window.py DOCK FILE...   (needs a display, or xvfb-run)
A model that lies beside a file as FILE.default is used. For a cube, the drop's baseline is napari
itself showing the memory-mapped bands, with no plugin and no colour.
"""

import os
import statistics
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory


def measure(name: str, path: Path) -> list[float]:
    """Return the seconds from drop to image, from button to result, and of the longest freeze."""
    import napari
    from qtpy.QtWidgets import QApplication

    viewer = napari.Viewer()
    viewer.window.resize(1366, 768)

    def time_action(action, is_busy=lambda: False) -> tuple[float, float]:
        for _ in range(20):
            QApplication.processEvents()
        start = last = time.perf_counter()
        hold = 0.0
        action()
        while True:
            is_last = not is_busy()
            QApplication.processEvents()
            hold = max(hold, time.perf_counter() - last)
            if is_last:
                break
            time.sleep(0.02)
            last = time.perf_counter()
        viewer.screenshot(flash=False)
        return time.perf_counter() - start, hold

    if name == "bare":
        import spectral

        bands = spectral.open_image(str(path)).open_memmap(interleave="bsq")
        return [time_action(lambda: viewer.add_image(bands, contrast_limits=(0, 1)))[0]]
    drop, _ = time_action(lambda: viewer.open(path, plugin="napari-hemo"))
    _, dock = viewer.window.add_plugin_dock_widget("napari-hemo", name)
    if path.with_suffix(".default").exists():
        dock.model.use(path.with_suffix(".default"))
    seconds = time_action(dock.run, lambda: dock.is_busy)
    assert dock.result is not None, dock.status.text()
    return [drop, *seconds]


def measure_median_times(dock: str, path: Path, repeats: int = 3) -> list[float]:
    runs = []
    for _ in range(repeats):
        with TemporaryDirectory() as reviews:
            output = subprocess.check_output(
                [sys.executable, __file__, "--child", dock, path],
                env=os.environ | {"HEMO_REVIEWS": reviews},
            )
        runs.append(map(float, output.splitlines()[-1].split()))
    return [statistics.median(durations) for durations in zip(*runs, strict=True)]


if __name__ == "__main__":
    if sys.argv[1] == "--child":
        print(*measure(sys.argv[2], Path(sys.argv[3])))
    else:
        for path in map(Path, sys.argv[2:]):
            text = "drop {:.2f} s, button {:.2f} s, longest hold {:.2f} s"
            print(f"{path}:", text.format(*measure_median_times(sys.argv[1], path)))
            if path.suffix == ".hdr":
                print("  napari alone: {:.2f} s".format(*measure_median_times("bare", path)))
