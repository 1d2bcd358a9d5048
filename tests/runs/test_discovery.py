"""Every file under an input directory is analysed, or is listed with the reason."""

import os
import shutil
import sys

import numpy as np
import pandas as pd
import pytest
from envi_files import write_envi
from PIL import Image

import napari_hemo as hemo
from napari_hemo.cli import main
from napari_hemo.io.video import write_video


@pytest.fixture(scope="module")
def cube():
    return hemo.simulate.blood_scene((40, 50)).cube


@pytest.fixture
def run_batch(tmp_path, capsys):
    """Run a command on `case`, and return its exit status and the status of each listed path."""

    def run_batch(*command):
        case, output = tmp_path / "case", tmp_path / "case/out"
        status = main([*map(str, command), str(case), "--out", str(output), "--jobs", "1"])
        console = "".join(capsys.readouterr())
        table = pd.read_csv(output / "summary.csv", dtype=str)
        assert all(path in console for path in table["input"])
        assert table["summary"].notna().all()
        names = [os.path.relpath(path, case).replace(os.sep, "/") for path in table["input"]]
        return status, dict(zip(names, table["status"], strict=True))

    return run_batch


def test_cubes_are_found_whatever_their_names_and_depth(cube, run_batch, tmp_path):
    names = ["floor", "room2/shirt", "room2/shirt_refl", "a/shirt_corrected", "b/underfloor"]
    names += ["results/x", "results/y", "c/deeper/rug"]
    for name in names:
        hemo.write_cube(tmp_path / "case" / f"{name}.hdr", cube)
    (tmp_path / "case/room2/run.json").write_text('{"format_version": 1, "job": "other tool"}')
    hemo.write_cube(tmp_path / "elsewhere/linked.hdr", cube)
    (tmp_path / "case/link").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "case/c/cycle").symlink_to(tmp_path / "case")
    expected = {f"{name}.hdr": "done" for name in [*names, "link/linked"]} | {"c/cycle": "skipped"}
    assert run_batch("blood", "detect") == (0, expected)
    assert set(run_batch("blood", "detect")[1].values()) == {"already done", "skipped"}


def test_a_lone_cube_beside_a_subdirectory_keeps_its_own_name(cube, run_batch, tmp_path):
    for name in ("floor", "room2/a", "room2/b"):
        hemo.write_cube(tmp_path / "case" / f"{name}.hdr", cube)
    assert len(run_batch("blood", "detect")[1]) == 3
    assert {path.parent.name for path in tmp_path.glob("case/out/*/run.json")} == {
        "floor",
        "a",
        "b",
    }


def test_non_cube_files_are_skipped_without_failure(cube, run_batch, tmp_path):
    case = tmp_path / "case"
    for name in ("one", "two", "dark", ".hidden/three"):
        hemo.write_cube(case / f"{name}.hdr", cube)
    Image.new("RGB", (9, 9)).save(case / "one.png")
    np.savez(case / "truth.npz", gt=np.eye(9))
    hemo.write_spectra(case / "library.sli", {"a": cube.spectrum(0, 0)})
    for name in ("mystery.xyz", "notes.txt", "Thumbs.db", "._one.hdr", "backup.zip"):
        (case / name).write_bytes(b"1")
    skipped = [
        "dark.hdr",
        ".hidden",
        "one.png",
        "truth.npz",
        "library.hdr",
        "mystery.xyz",
        "backup.zip",
    ]
    expected = dict.fromkeys(skipped, "skipped") | dict.fromkeys(["one.hdr", "two.hdr"], "done")
    assert run_batch("blood", "detect") == (0, expected)


@pytest.mark.parametrize("name", ["orphan.raw", "session.cu3s", "broken.hdr"])
def test_a_possible_cube_that_cannot_be_read_fails_the_batch(name, cube, run_batch, tmp_path):
    hemo.write_cube(tmp_path / "case/one.hdr", cube)
    hemo.write_cube(tmp_path / "case/two.hdr", cube)
    if name == "broken.hdr":
        (tmp_path / "case" / name).symlink_to("unmounted")
    else:
        (tmp_path / "case" / name).write_bytes(b"1234")
    status, rows = run_batch("blood", "detect")
    assert (status, rows[name]) == (1, "skipped")


def test_a_specim_capture_is_one_input(cube, run_batch, tmp_path):
    capture, fields = tmp_path / "case/417", {"wavelength": cube.wavelengths_nm}
    counts = np.float32(cube.data * 900)
    write_envi(capture / "capture/417.raw", counts, **fields)
    for prefix, level in (("WHITEREF", 900), ("DARKREF", 0), ("WHITEDARKREF", 0)):
        write_envi(capture / f"capture/{prefix}_417.raw", np.full_like(counts[:2], level), **fields)
    assert run_batch("blood", "detect") == (0, {"417": "done"})
    write_envi(capture / "results/REFLECTANCE_417.dat", np.float32(cube.data), **fields)
    assert run_batch("blood", "detect") == (1, {"417": "failed", "417/capture/417.hdr": "skipped"})


def test_other_cube_formats_in_one_directory(cube, run_batch, tmp_path):
    (case := tmp_path / "case").mkdir()
    np.savez(case / "a.npz", cube=cube.data, wavelengths=cube.wavelengths_nm)
    for name in ("left", "right"):
        for band, wavelength in enumerate(cube.wavelengths_nm):
            image = Image.fromarray(np.uint16(cube.data[..., band].clip(0, 1) * 60_000))
            image.save(case / f"{name}_{wavelength:.1f}nm.png")
    expected = dict.fromkeys(["left_*nm.png", "right_*nm.png", "a.npz"], "done")
    assert run_batch("blood", "detect") == (0, expected)
    assert hemo.rerun(case / "out/left").is_same


def test_photographs_and_videos(stain, run_batch, tmp_path):
    import pillow_heif

    (case := tmp_path / "case").mkdir()
    image = Image.fromarray(stain.picture[:64, :64])
    image.save(case / "IMG_1.JPG")
    image.save(case / "no_suffix", "png")
    pillow_heif.from_pillow(image).save(case / "phone.heic")
    write_video(case / "clip.wmv", [stain.picture[:64, :64]] * 2, "wmv2")
    (case / "IMG_1.dng").touch()
    expected = dict.fromkeys(["IMG_1.JPG", "no_suffix", "phone.heic", "clip.wmv"], "done")
    assert run_batch("stains", "segment") == (0, expected | {"IMG_1.dng": "skipped"})
    (case / "IMG_2.dng").touch()
    status, rows = run_batch("stains", "segment")
    assert (status, rows["IMG_2.dng"]) == (1, "skipped")


def test_studies(study, video, run_batch, tmp_path):
    (case := tmp_path / "case/frames").mkdir(parents=True)
    shutil.copy(video, case)
    for number in (1, 2, 5):
        Image.fromarray(study.frame(number)).save(case / f"{number}.webp")
    assert run_batch("capsule", "scan") == (0, {"frames": "done", "frames/study.mp4": "done"})
    assert "gaps in the file numbers (3-4)" in (case.parent / "out/summary.csv").read_text()


def test_vein_inputs(hand, strokes, run_batch, tmp_path):
    grey = np.uint8(hand.cube.data[..., -1].clip(0, 1) * 255)
    model = hemo.veins.train(grey, strokes=strokes).save(tmp_path / "model")
    (case := tmp_path / "case").mkdir()
    for name in ("damask.png", "arm_mask.png", "armMask2.png"):
        Image.fromarray(grey).save(case / name)
    expected = {"damask.png": "done", "arm_mask.png": "skipped", "armMask2.png": "skipped"}
    assert run_batch("veins", "predict", "--model", model) == (0, expected)


@pytest.mark.skipif(sys.platform != "linux", reason="Other systems refuse such names")
@pytest.mark.parametrize(
    "job", ["blood detect", "stains segment", "spatter measure", "capsule scan"]
)
def test_a_latin_1_name(job, cube, stain, video, tmp_path):
    (case := tmp_path / os.fsdecode(b"F\xe4lle")).mkdir()
    stem = case / os.fsdecode(b"M\xfcller")
    if job == "blood detect":
        hemo.write_cube(f"{stem}.hdr", cube)
        hemo.write_cube(case / "other.hdr", cube)
    elif job == "capsule scan":
        shutil.copy(video, f"{stem}.mp4")
    else:
        Image.fromarray(stain.picture).save(f"{stem}.png")
    command = [*job.split(), str(case), "--out", str(tmp_path / "out"), "--report", "--jobs", "1"]
    assert main(command) == main(command) == 0
    assert "M%FCller" in pd.read_csv(tmp_path / "out/summary.csv")["folder"].tolist()
    assert hemo.rerun(tmp_path / "out/M%FCller").is_same
