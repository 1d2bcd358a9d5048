"""A batch finds each cube once, however it is stored, linked or matched."""

import shutil

import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.io
import tifffile
from envi_files import write_envi
from PIL import Image

import napari_hemo as hemo
from napari_hemo.cli import main
from napari_hemo.io.discovery import Discovery
from napari_hemo.results.record import is_result
from napari_hemo.runs.dispatch import open_path

NM = np.arange(400.0, 701, 10)
VALUES = np.random.default_rng(0).integers(20, 200, (20, 24, len(NM)), np.uint8)
BANDS_FIRST = VALUES.transpose(2, 0, 1)


def discover_inputs(*arguments, kinds=("cube",)):
    return Discovery(frozenset(kinds), is_result).add_arguments(arguments)


def detect_blood(argument, output_directory):
    """Return the exit status, and the stored values of each result's cube by its name."""
    (target := output_directory.with_name("target.csv")).write_text("nm,flat\n300,4\n1000,5\n")
    options = "--method", "spectral-angle", "--target", target, "--jobs", 1
    status = main(
        list(map(str, ("blood", "detect", argument, *options, "--out", output_directory)))
    )
    records = output_directory.glob("*/run.json")
    return status, {path.parent.name: hemo.load(path.parent).cube.data for path in records}


def write_bands(directory, name_format="s_{:g}nm.png", mode="L", numbers=NM):
    directory.mkdir(parents=True)
    for number, band in zip(numbers, BANDS_FIRST, strict=False):
        Image.fromarray(band).convert(mode).save(directory / name_format.format(number))


@pytest.mark.parametrize("argument", [".", "*/scene.hdr"])
def test_links_to_one_header_are_duplicates_only_with_the_same_data(argument, tmp_path):
    case = tmp_path / "case"
    template = write_envi(tmp_path / "template.img", VALUES, wavelength=NM)
    for name, values in (("a", VALUES), ("b", VALUES + 1)):
        write_envi(case / name / "scene.img", values).unlink()
        (case / name / "scene.hdr").symlink_to(template)
    (case / "c").mkdir()
    for name in ("scene.hdr", "scene.img"):
        (case / "c" / name).symlink_to(case / "a" / name)
    status, cubes = detect_blood(case / argument, tmp_path / "out")
    suffix = "" if argument == "." else "_scene"
    np.testing.assert_equal((status, cubes), (0, {f"a{suffix}": VALUES, f"b{suffix}": VALUES + 1}))
    rows = pd.read_csv(tmp_path / "out/summary.csv")
    assert rows["input"][rows["status"] == "skipped"].tolist() == [str(case / "c/scene.hdr")]


def test_every_readable_cube_is_analysed(tmp_path):
    case = tmp_path / "case"
    write_bands(case / "rgb", mode="RGB")
    write_bands(case / "palette", mode="P")
    write_bands(case / "bare", "{:g}_shirt2.png")
    for axes, dpi in (("TYX", None), ("CYX", (600, 600))):
        metadata = {"axes": axes, "wavelength": NM.tolist()}
        tifffile.imwrite(case / f"{axes}.tif", BANDS_FIRST, resolution=dpi, metadata=metadata)
    with h5py.File(case / "batch.h5", "w") as file:
        file.update({"cube": VALUES[None], "wavelength": NM})
    scipy.io.savemat(case / "nested.mat", {"a": {"b": {"cube": VALUES, "wavelength": NM}}})
    np.savez(case / "white_ref.npz", cube=VALUES, wavelength=NM)
    scipy.io.savemat(case / "gt.mat", {"gt": np.float64(VALUES[..., 0] % 9).repeat(9, axis=0)})
    expected = dict.fromkeys(("rgb", "palette", "bare", "TYX", "CYX", "batch", "nested"), VALUES)
    np.testing.assert_equal(detect_blood(case, tmp_path / "out"), (0, expected))
    np.testing.assert_array_equal(open_path(case / "rgb").data, VALUES)


@pytest.mark.parametrize(
    "values", [BANDS_FIRST.reshape(len(NM), -1), np.stack([VALUES] * 2), VALUES.ravel()]
)
def test_a_cube_in_another_shape_is_a_failure(values, tmp_path):
    write_envi(tmp_path / "scene.img", VALUES)
    scipy.io.savemat(tmp_path / "a.mat", {"Y": values})
    (skipped,) = discover_inputs(tmp_path).skipped
    assert skipped.is_failure
    assert "save it shaped (lines, samples, bands)" in skipped.reason


def test_bands_without_wavelengths_are_failures_and_label_images_are_not(tmp_path):
    write_envi(tmp_path / "scene.img", VALUES)
    write_bands(tmp_path / "bands", "{}.png", numbers=range(4))
    write_bands(tmp_path / "truth", "{}.png", "1", range(4))
    skipped = discover_inputs(tmp_path).skipped
    actual = [(entry.path.parent.name, entry.is_failure) for entry in skipped]
    assert actual == [("bands", True)] * 4 + [("truth", False)] * 4


def test_a_cube_that_was_added_to_a_result_is_not_dropped(tmp_path):
    case = tmp_path / "case"
    floor = write_envi(case / "floor.img", VALUES, wavelength=NM)
    detect_blood(floor, tmp_path / "out")
    shutil.move(tmp_path / "out/floor", case / "result")
    shirt = write_envi(case / "result/shirt.img", VALUES, wavelength=NM)
    discovery = discover_inputs(case / "**/*.hdr", case / "**/*.*")
    assert [entry.path for entry in discovery.inputs] == [floor, shirt]
    failures = {entry.path for entry in discover_inputs(case).skipped if entry.is_failure}
    assert failures == {shirt, shirt.with_suffix(".img")}


@pytest.mark.parametrize("numbers", [(412, 437, 502, 561), range(400, 480, 10)])
@pytest.mark.parametrize("argument", [".", "subject_*.png"])
def test_numbered_photographs_are_not_bands(argument, numbers, tmp_path):
    write_bands(tmp_path / "hands", "subject_{}.png", numbers=numbers)
    inputs = discover_inputs(tmp_path / "hands" / argument, kinds=("cube", "image")).inputs
    assert [entry.name for entry in inputs] == [f"subject_{number}" for number in numbers]


def test_irregular_numbers_are_wavelengths_only_if_named_as_bands(tmp_path):
    numbers = 412, 437, 502, 561
    for name, expected in (("subject", None), ("band", np.array(numbers))):
        write_bands(tmp_path / name, f"{name}_{{}}.png", numbers=numbers)
        np.testing.assert_equal(hemo.open_cube(tmp_path / name).wavelengths_nm, expected)


@pytest.mark.parametrize("pattern", ["bands/s_*nm.png", "*/*.png"])
def test_a_pattern_of_band_images_is_one_input(pattern, tmp_path):
    write_bands(tmp_path / "bands")
    np.testing.assert_equal(detect_blood(tmp_path / pattern, tmp_path / "out"), (0, {"s": VALUES}))
