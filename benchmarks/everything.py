"""Every reader, method, trainer, writer and report, through each interface, in three sizes.

Usage: python benchmarks/everything.py SCRATCH_FOLDER [WORD...]   (needs a display, or xvfb-run)
Words choose cases or sizes. The folder needs 6 GB, and the baselines 12 GB of memory.

A function is timed against the baseline in a warm process. A command is timed from cold against the
baseline as a script, and both save what they find. The floor is reading or decoding the bytes.
"""

import compileall
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import baselines
import inputs
import pandas as pd
from harness import measure_median_seconds, run_python
from PIL import Image
from window import measure_median_times

import napari_hemo as hemo
from napari_hemo.capsule.scanning import split_into_chunks
from napari_hemo.core.stream import map_lines, map_parallel

_LONGEST_BASELINE_S = 60


@dataclass(frozen=True)
class Case:
    """In `command` and `script`, {} is the input without its suffix. `script` names a baseline."""

    make: Callable[[Path, int], Path]
    function: Callable[[Path], object]
    baseline: Callable[[Path], object] | None = None
    command: str = ""
    script: str = ""
    dock: str = ""


def read_bytes_only(path: Path) -> None:
    if path.is_dir():
        for member in path.rglob("*.*"):
            read_bytes_only(member)
    elif path.suffix == ".mp4":
        sum(1 for _ in baselines.frames(path))
    elif path.suffix in (".png", ".jpg"):
        Image.MAX_IMAGE_PIXELS = None
        Image.open(path).load()
    else:
        with (path.with_suffix(".img") if path.suffix == ".hdr" else path).open("rb", 0) as file:
            block = bytearray(2**20)
            while file.readinto(block):
                pass


def read_cube(header: Path) -> object:
    cube = hemo.open_cube(header)
    return map_lines(cube, lambda lines: cube.read(lines)[..., 0], step="")


def read_video(path: Path) -> object:
    study = hemo.open_study(path)

    def count(chunk: range) -> int:
        return sum(1 for _ in study.footage.read(chunk.start, chunk.stop))

    return sum(map_parallel(count, split_into_chunks(study), step=""))


def write_spectra(path: Path) -> object:
    return hemo.write_spectra(path.with_name("copy.csv"), read_spectra(path), overwrite=True)


def train_veins(directory: Path, **options: object) -> object:
    headers = sorted(directory.glob("*.hdr"))
    return hemo.veins.train(headers, [header.with_suffix(".png") for header in headers], **options)


read_spectra, read_table = cache(hemo.read_spectra), cache(pd.read_csv)


def detect_with_target(method: str, header: Path) -> object:
    cube = hemo.open_cube(header)
    return hemo.blood.detect(cube, cube.spectrum(5, 5), method=method).score


def predict_veins(preset: str, header: Path) -> object:
    return hemo.veins.load(header.with_suffix(f".{preset}")).predict(header).mask


def create_scripted_case(make, function, command: str, script: str, dock: str = "") -> Case:
    def run_baseline(path: Path) -> object:
        name, *more = split_arguments(script, path)
        return getattr(baselines, name)(path, *more)

    return Case(make, function, run_baseline, command, script, dock)


def split_arguments(text: str, path: Path) -> list[str]:
    return [word.format(path.with_suffix("")) for word in text.split()]


CASES = {
    "read cube": Case(inputs.write_scene, read_cube, baselines.load_cube),
    "read picture": Case(
        inputs.dense_scan,
        lambda path: sum(1 for _ in hemo.open_scan(path).strips("")),
        read_bytes_only,
    ),
    "read video": Case(inputs.study, read_video, read_bytes_only),
    "read spectra": Case(inputs.write_library, hemo.read_spectra, pd.read_csv),
    "write spectra": Case(
        inputs.write_library,
        write_spectra,
        lambda path: read_table(path).to_csv(path.with_name("copy.csv"), index=False),
    ),
    "write cube": Case(
        inputs.write_scene,
        lambda path: hemo.write_cube(
            path.with_name("our copy.bip"), hemo.open_cube(path), overwrite=True
        ),
        baselines.copy_cube,
    ),
    "blood": create_scripted_case(
        inputs.write_scene,
        lambda path: hemo.blood.detect(path).stains,
        "blood detect",
        "detect_two_stage",
        "Blood detection",
    ),
    "blood two-stage": Case(
        inputs.write_scene, partial(detect_with_target, "two-stage"), baselines.detect_two_stage
    ),
    **{
        f"blood {name}": Case(
            inputs.write_scene,
            partial(detect_with_target, name),
            partial(baselines.detect_one_stage, method=name),
        )
        for name in ("matched-filter", "cem", "ace", "spectral-angle")
    },
    "spatter": create_scripted_case(
        inputs.dense_scan,
        lambda path: hemo.spatter.measure(path).ellipses,
        "spatter measure --no-plots",
        "spatter",
        "Spatter analysis",
    ),
    "spatter paper": create_scripted_case(
        inputs.dense_scan,
        lambda path: hemo.spatter.measure(path, preset="paper").ellipses,
        "spatter measure --no-plots --preset paper",
        "spatter",
    ),
    "veins": create_scripted_case(
        inputs.write_hand,
        partial(predict_veins, "default"),
        "veins predict --model {}.default",
        "predict_veins_by_texture {}.forest",
        "Vein detection",
    ),
    "veins paper": create_scripted_case(
        inputs.write_hand,
        partial(predict_veins, "paper"),
        "veins predict --model {}.paper",
        "predict_veins_by_spectrum {}.svm",
    ),
    "capsule": create_scripted_case(
        inputs.study,
        lambda path: hemo.capsule.scan(path).events,
        "capsule scan",
        "capsule",
        "Capsule review",
    ),
    "capsule paper": Case(
        inputs.study, lambda path: hemo.capsule.scan(path, method="paper").events, baselines.capsule
    ),
    "stains segment": create_scripted_case(
        inputs.write_photograph,
        lambda path: hemo.stains.segment(path).stains,
        "stains segment",
        "segment_stain",
        "Stain outline",
    ),
    "stains classify": create_scripted_case(
        inputs.write_wipe,
        lambda path: hemo.stains.load(path.with_suffix(".default")).predict(path),
        "stains classify --model {}.default",
        "classify_stains {}.svm",
        "Stain classifier",
    ),
    "train veins": Case(inputs.write_vein_study, train_veins, baselines.train_vein_forest),
    "train veins paper": Case(
        inputs.write_vein_study,
        partial(train_veins, preset="paper", reducer="pca", n_components=30),
        baselines.train_vein_svm,
    ),
    "train stains": Case(inputs.write_stain_classes, hemo.stains.train, baselines.train_stain_svm),
    "train capsule": Case(inputs.labelled_frames, hemo.capsule.train),
    "train spatter": Case(
        inputs.populations,
        lambda folder: hemo.spatter.reference({each.name: each for each in folder.iterdir()}),
    ),
}


def measure(case: Case, path: Path, repeats: int, with_baseline: bool) -> dict[str, float]:
    out = path.with_name("results")
    jobs = {"floor": partial(read_bytes_only, path), "function": partial(case.function, path)}
    if with_baseline and case.baseline:
        jobs["baseline"] = partial(case.baseline, path)
    if case.command:
        arguments = *split_arguments(case.command, path), path, "--out", out, "--overwrite"
        jobs["command"] = partial(run_python, "-m", "napari_hemo.cli", *arguments)
    if case.script and with_baseline:
        name, *more = split_arguments(case.script, path)
        jobs["script"] = partial(run_python, baselines.__file__, name, path, f"{out}.npy", *more)
    if not path.is_dir():
        case.function(path)
    seconds = measure_median_seconds(jobs, repeats, warm_up=repeats > 1)
    if case.command:
        start = time.perf_counter()
        hemo.write_report(out / path.stem, out / "report.html", overwrite=True)
        seconds["report"] = time.perf_counter() - start
    if case.dock:
        timed = measure_median_times(case.dock, path, repeats=1)
        seconds |= dict(zip(("drop", "dock", "longest hold"), timed, strict=True))
    return seconds


def main(directory: Path, selected_names: list[str]) -> None:
    # Byte-compile the package, as the baselines' installed libraries are.
    compileall.compile_dir(Path(hemo.__file__).parent, quiet=1)
    sizes = [n for n, size in enumerate(inputs.SIZES) if size in selected_names] or range(3)
    names = [word for word in selected_names if word not in inputs.SIZES]
    for name, case in CASES.items():
        seconds: dict[str, float] = {}
        for size in sizes if not names or any(word in name for word in names) else ():
            with_baseline = 10 * seconds.get("baseline", 0) < _LONGEST_BASELINE_S
            # A slow baseline has a low enough relative variance for one run.
            is_slow = max(seconds.get("baseline", 0), seconds.get("function", 0)) > 0.5
            repeats = 1 if size == 2 or is_slow else 3
            seconds = measure(case, case.make(directory, size), repeats, with_baseline)
            cells = [f"{interface} {duration:.3g} s" for interface, duration in seconds.items()]
            for measured, peer in (("command", "script"), ("function", "baseline")):
                if peer in seconds:
                    cells.insert(0, f"{measured} {seconds[peer] / seconds[measured]:.1f}x")
            print(f"{name}, {inputs.SIZES[size]}: {', '.join(cells)}", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
