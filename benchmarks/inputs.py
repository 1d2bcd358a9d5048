"""Simulated files in three sizes, of shapes and types that nothing was tuned to."""

import pickle
from functools import wraps
from itertools import cycle, islice
from pathlib import Path

import baselines
import cv2
import numpy as np
import pyvips
import spectral
from PIL import Image
from sklearn.svm import SVC

import napari_hemo as hemo
from napari_hemo.io.video import write_video

SIZES = ("small", "usual", "tenfold")
# Lines, samples, bands; the stored type; the interleave.
_CUBES = (
    ((128, 160, 16), "<f4", "bip"),
    ((480, 500, 204), ">u2", "bsq"),
    ((720, 756, 900), "<u2", "bil"),
)


def cache_file(suffix: str):
    """Decorate a writer, so that it runs only if its file is not in the scratch directory."""

    def decorate(make):
        @wraps(make)
        def get_path(directory: Path, size: int) -> Path:
            path = directory / f"{make.__name__}_{SIZES[size]}{suffix}"
            if not path.exists():
                make(path, size)
            return path

        return get_path

    return decorate


def _get_wavelengths(size: int) -> np.ndarray:
    return np.linspace(470, 700, 16) if size == 0 else np.linspace(400, 1000, _CUBES[size][0][2])


def _write_tiled(path: Path, tile: np.ndarray, size: int) -> None:
    (lines, samples, _), dtype, interleave = _CUBES[size]
    fields = {"wavelength": _get_wavelengths(size).tolist(), "wavelength units": "nm"}
    if "u" in dtype:
        tile, fields["reflectance scale factor"] = np.maximum(tile, 0) * 1e4, 10_000
    rows, columns = np.ogrid[:lines, :samples]
    values = tile.astype(dtype[1:])[rows % tile.shape[0], columns % tile.shape[1]]
    keywords = {"interleave": interleave, "byteorder": int(dtype[0] == ">"), "metadata": fields}
    spectral.envi.save_image(str(path), values, **keywords)


@cache_file(".hdr")
def write_scene(path: Path, size: int) -> None:
    shape = np.minimum(_CUBES[size][0][:2], (240, 256)).tolist()
    _write_tiled(path, hemo.simulate.blood_scene(shape, _get_wavelengths(size)).cube.data, size)


@cache_file(".hdr")
def write_hand(path: Path, size: int) -> None:
    """Write a hand cube, and our two models and their baselines, trained on another subject."""
    nm = _get_wavelengths(size)
    _write_tiled(path, hemo.simulate.hand((256, 256), nm, seed=1).cube.data, size)
    other = hemo.simulate.hand((256, 256), nm)
    header = hemo.write_cube(path.with_suffix(".other.bil"), other.cube)[0]
    count, truth = min(150, len(nm)), other.veins.ravel()
    hemo.veins.train(other.cube, other.veins).save(path.with_suffix(".default"))
    paper = {"preset": "paper", "reducer": "pca", "n_components": count}
    hemo.veins.train(other.cube, other.veins, **paper).save(path.with_suffix(".paper"))
    fitted = {
        ".svm": baselines.create_vein_pipeline(count).fit(
            baselines.read_vein_spectra(header), truth
        ),
        ".forest": baselines.create_vein_forest().fit(
            baselines.compute_vein_textures(header), truth
        ),
    }
    for suffix, model in fitted.items():
        path.with_suffix(suffix).write_bytes(pickle.dumps(model))


@cache_file(".png")
def dense_scan(path: Path, size: int) -> None:
    """About 2, 30 and 300 megapixels, with 20 stains to a square inch."""
    sheet = hemo.simulate.spatter_scene((6, 2, 12), sheet_cm=(12, 12), dpi=300, drops=450).scan
    across, down = ((1, 1), (5, 3), (15, 10))[size]
    tiled = pyvips.Image.new_from_array(sheet.preview).replicate(across, down)
    tiled.copy(xres=300 / 25.4, yres=300 / 25.4).pngsave(str(path), compression=1)


@cache_file(".mp4")
def study(path: Path, size: int) -> None:
    frames = list(hemo.simulate.capsule_study(120, side=576).footage.read(0, 120))
    write_video(path, islice(cycle(frames), 120 * 10**size), preset="veryfast")


@cache_file(".jpg")
def write_photograph(path: Path, size: int) -> None:
    shape = ((400, 600), (1265, 1897), (4000, 6000))[size]
    image = hemo.simulate.stain_photograph("wood", min(shape, (1265, 1897))).picture
    cv2.imwrite(str(path), cv2.resize(image, shape[::-1])[..., ::-1])


@cache_file(".mp4")
def write_wipe(path: Path, size: int) -> None:
    """Write a wipe video, with our model and its baseline."""
    video = hemo.simulate.wipe_video
    frames = list(video("towel", 20, 480, seed=9).footage.read(0, 20))
    write_video(path, islice(cycle(frames), 20 * 10**size), preset="veryfast")
    videos = {kind: [video(kind, 4, seed=n) for n in range(4)] for kind in ("finger", "towel")}
    hemo.stains.train(videos).save(path.with_suffix(".default"))
    rows = [
        baselines.compute_stain_features(clip.frame(3)) for kind in videos for clip in videos[kind]
    ]
    path.with_suffix(".svm").write_bytes(pickle.dumps(SVC().fit(rows, np.repeat([*videos], 4))))


@cache_file(".csv")
def write_library(path: Path, size: int) -> None:
    values = np.random.default_rng(0).random((2151, (5, 100, 1000)[size]))
    header = ",".join(["nm", *(f"sample {n}" for n in range(values.shape[1]))])
    table = np.column_stack([np.arange(350, 2501), values])
    np.savetxt(path, table, "%.6g", ",", header=header, comments="")


def _save(path: Path, image: np.ndarray) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(image).save(path)


@cache_file("")
def write_vein_study(directory: Path, size: int) -> None:
    """Write 2, 6 or 60 hands of 200 x 200 x 61, each with its mask."""
    for seed in range((2, 6, 60)[size]):
        person = hemo.simulate.hand((200, 200), skin_type=seed % 6 + 1, seed=seed)
        _save(directory / f"{seed}.png", person.veins)
        hemo.write_cube(directory / f"{seed}.hdr", person.cube)


@cache_file("")
def write_stain_classes(directory: Path, size: int) -> None:
    """Write 20, 100 or 1,000 stills of two kinds of wipe."""
    for kind in ("finger", "towel"):
        for seed in range((10, 50, 500)[size]):
            video = hemo.simulate.wipe_video(kind, 2, 224, seed=seed)
            _save(directory / kind / f"{seed}.png", video.frame(1))


@cache_file("")
def labelled_frames(directory: Path, size: int) -> None:
    """40, 400 and 4,000 capsule frames."""
    count = 40 * 10**size
    study = hemo.simulate.capsule_study(count, bleeds=[range(count // 2, count)])
    for number, frame in enumerate(study.footage.read(0, count)):
        _save(directory / ("normal", "bleeding")[2 * number // count] / f"{number}.jpg", frame)


@cache_file("")
def populations(directory: Path, size: int) -> None:
    """16, 32 and 320 spatter patterns of 0.6 megapixels."""
    sheets = {"sheet_cm": (36, 32), "dpi": 60, "drops": 200}
    for name, scans in hemo.simulate.spatter_populations((8, 16, 160)[size], **sheets).items():
        for scan in scans:
            _save(directory / name / f"{scan.name}.png", scan.picture)
