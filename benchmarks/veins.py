"""The published vein method against scikit-learn's pipeline, on simulated cubes.

Usage: python benchmarks/veins.py SCRATCH_FOLDER
The folder needs 10 GB, and the baseline about 16 GB of memory.
"""

import sys
import time
from pathlib import Path

import numpy as np
from baselines import create_vein_pipeline, read_vein_spectra
from harness import Repeated, measure_median_seconds, measure_peak_mb

import napari_hemo as hemo

NM = np.linspace(400, 1000, 462)


def write_tiled_hand(path: Path, lines: int, samples: int, dtype: str, nm: np.ndarray = NM) -> Path:
    if not path.exists():
        tile = hemo.simulate.hand((256, 256), nm).cube.data
        gains = None if dtype == "float32" else np.full(len(nm), 1e-4)
        stored = (tile if gains is None else np.maximum(tile, 0) * 1e4).astype(dtype)
        hemo.write_cube(path, hemo.Cube(Repeated(stored, lines, samples), nm, gains=gains))
    return path.with_suffix(".hdr")


def create_strokes(shape: tuple[int, int], nm: np.ndarray = NM) -> np.ndarray:
    hand, strokes = hemo.simulate.hand((256, 256), nm), np.zeros(shape, np.uint8)
    strokes[130:170, :256] = hand.veins[130:170]
    strokes[100:220:30, :256] = 2 * (hand.limb & ~hand.veins)[100:220:30]
    return strokes


def main(directory: Path) -> None:
    headers, masks = [], []
    for seed in range(140):
        crop = hemo.simulate.hand_crop(128, NM, skin_type=seed % 6 + 1, seed=seed)
        headers.append(hemo.write_cube(directory / f"crop{seed}.bil", crop.cube, overwrite=True)[0])
        masks.append(crop.veins)
    models = {}

    def train_model() -> None:
        models["ours"] = hemo.veins.train(headers[:120], masks[:120], preset="paper", reducer="pca")

    def train_baseline() -> None:
        spectra = np.empty((120, 128 * 128, len(NM)), np.float32)
        for row, header in zip(spectra, headers, strict=False):
            row[:] = read_vein_spectra(header)
        pipeline = create_vein_pipeline(150)
        models["theirs"] = pipeline.fit(spectra.reshape(-1, len(NM)), np.ravel(masks[:120]))

    start = time.perf_counter()
    train_baseline()
    baseline_seconds, own_seconds = (
        time.perf_counter() - start,
        measure_median_seconds({"": train_model}, 3)[""],
    )
    speed_up = baseline_seconds / own_seconds
    print(
        f"Training: {own_seconds:.1f} s against {baseline_seconds:.1f} s (one run),",
        f"{speed_up:.1f}x",
    )
    print(f"  {measure_peak_mb(train_model):.0f} MB allocated")
    predictions_by_model = {
        "ours": [models["ours"].predict(path).score > 0 for path in headers[120:]],
        "theirs": [models["theirs"].predict(read_vein_spectra(path)) for path in headers[120:]],
    }
    for name, predictions in predictions_by_model.items():
        print(f"  accuracy, {name}: {np.mean(np.ravel(predictions) == np.ravel(masks[120:])):.2%}")
    for dtype, suffix in (("float32", "bil"), ("float32", "bsq"), ("uint16", "bil")):
        header = write_tiled_hand(directory / f"hand512_{dtype}_{suffix}.{suffix}", 512, 512, dtype)
        jobs = {
            "ours": lambda header=header: models["ours"].predict(header).mask,
            "theirs": lambda header=header: models["theirs"].decision_function(
                read_vein_spectra(header)
            ),
        }
        seconds = measure_median_seconds(jobs)
        print(
            f"Applying, {dtype} {suffix}: {seconds['ours']:.3f} s,",
            f"{seconds['theirs'] / seconds['ours']:.1f}x",
        )
    whole = write_tiled_hand(directory / "hand_whole.bil", 2800, 1600, "uint16")
    models["default"] = hemo.veins.train(headers[:24], masks[:24])
    for name in ("ours", "default"):
        job = lambda name=name: models[name].predict(whole).veins  # noqa: E731
        print(
            f"Whole cube, {name}: {measure_median_seconds({'': job}, 1)['']:.1f} s,",
            f"{measure_peak_mb(job):.0f} MB",
        )
    cube = hemo.open_cube(write_tiled_hand(directory / "hand1024.bil", 1024, 1024, "uint16"))
    strokes = create_strokes((1024, 1024))
    for press in ("First", "Second", "Third"):
        start = time.perf_counter()
        _ = hemo.veins.train(cube, strokes=strokes).predict(cube).veins
        print(f"{press} training from strokes, with the map: {time.perf_counter() - start:.2f} s")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
