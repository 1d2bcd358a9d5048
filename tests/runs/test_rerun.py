import hashlib
import json
import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image

import napari_hemo as hemo
from napari_hemo.cli import main
from napari_hemo.results.provenance import list_described_files


def run(*arguments):
    return main(list(map(str, arguments)))


def check(directory, capsys):
    """Every job's folder reruns, reopens, has digests, and has a report that names no folder."""
    assert run("rerun", directory / "run.json") == 0, capsys.readouterr()
    record = json.loads((directory / "run.json").read_text())
    assert all(len(file["sha256"]) == 64 for file in list_described_files(record["inputs"]))
    assert sorted([*record["files"], "run.json"]) == sorted(
        file.name for file in directory.iterdir()
    )
    page = re.sub(r'src="data:[^"]*"', "", (directory / "report.html").read_text())
    assert list_described_files(record["inputs"])[0]["sha256"] in page
    assert not re.search(r"pytest-|https?:|<script", page)
    assert "<b>" in hemo.load(directory)._repr_html_()


@pytest.mark.slow
def test_vein_commands(vein_table, tmp_path, capsys):
    paper = "--preset", "paper", "--n-folds", 5, "--n-components", 10, "--folds", 2
    assert run("veins", "train", vein_table, *paper, "--out", tmp_path / "m", "--report") == 0
    assert (
        run("veins", "sweep", vein_table, "--n-pixels", 600, "--out", tmp_path / "s", "--report")
        == 0
    )
    cube = vein_table.with_name("3.hdr")
    assert (
        run("veins", "predict", cube, "--model", tmp_path / "m", "--out", tmp_path, "--report") == 0
    )
    for name in ("m", "s", "3"):
        check(tmp_path / name, capsys)


@pytest.mark.slow
def test_capsule_commands(capsule_table, video, tmp_path, capsys):
    assert (
        run("capsule", "train", capsule_table, "--steps", 20, "--out", tmp_path / "m", "--report")
        == 0
    )
    assert (
        run(
            "capsule",
            "evaluate",
            capsule_table,
            "--method",
            "paper",
            "--dark",
            9,
            "--out",
            tmp_path / "e",
            "--report",
        )
        == 0
    )
    assert (
        run(
            "capsule",
            "scan",
            video.parent,
            "--model",
            tmp_path / "m",
            "--out",
            tmp_path,
            "--report",
        )
        == 0
    )
    for name in ("m", "e", "study"):
        check(tmp_path / name, capsys)


@pytest.mark.slow
def test_stain_commands(wipe_directory, stain_file, tmp_path, capsys):
    inputs = stain_file, wipe_directory / "towel/2.mp4"
    assert (
        run("stains", "train", wipe_directory, "--copies", 0, "--out", tmp_path / "m", "--report")
        == 0
    )
    assert run("stains", "segment", *inputs, "--out", tmp_path / "s", "--report") == 0
    assert (
        run(
            "stains",
            "classify",
            *inputs,
            "--model",
            tmp_path / "m",
            "--out",
            tmp_path / "c",
            "--report",
        )
        == 0
    )
    for name in ("m", "s/stain", "s/2", "c/stain", "c/2"):
        check(tmp_path / name, capsys)


@pytest.mark.slow
def test_spatter_commands(population_directories, tmp_path, capsys):
    scan = population_directories["impact"] / "pattern 1/impact1.jpg"
    corners = 9, 9, 900, 9, 900, 900, 9, 900, 300, 300
    assert (
        run(
            "spatter",
            "reference",
            *population_directories.values(),
            "--out",
            tmp_path / "r",
            "--report",
        )
        == 0
    )
    assert (
        run(
            "spatter",
            "weigh",
            scan,
            "--reference",
            tmp_path / "r",
            "--rectangle",
            *corners,
            "--out",
            tmp_path,
            "--report",
        )
        == 0
    )
    for name in ("r", "impact1"):
        check(tmp_path / name, capsys)
    assert "ratio" in (tmp_path / "impact1/report.html").read_text().partition("<figure>")[0]


def test_paint_and_calibration_from_a_script_are_repeated(scene, tmp_path, capsys):
    raw, white = (
        hemo.open_cube(
            hemo.write_cube(tmp_path / f"{name}.hdr", replace(scene.cube, data=values))[0]
        )
        for name, values in (
            ("raw", scene.cube.data * 900),
            ("panel", np.full_like(scene.cube.data[:3], 900)),
        )
    )
    within = np.ones(scene.blood.shape, bool)
    within[:20] = False
    result = hemo.blood.detect(hemo.calibrate(raw, white), scene.blood, method="ace", within=within)
    directory = result.with_threshold(0.3).save(tmp_path / "out")
    assert hemo.rerun(directory).is_same
    digests = {
        file["sha256"]
        for file in list_described_files(json.loads((directory / "run.json").read_text())["inputs"])
    }
    assert hashlib.sha256((tmp_path / "panel.img").read_bytes()).hexdigest() in digests
    tifffile.imwrite(directory / "mask.tif", np.zeros(within.shape, np.uint8))
    assert run("rerun", directory) == 1
    assert "mask.tif was changed after it was saved. mask.tif differs." in capsys.readouterr().out


def test_edits_are_repeated_and_a_changed_input_is_named(stain, stain_file, tmp_path):
    outline = hemo.stains.segment(stain_file, stain.mask)
    directory = outline.with_mask(outline.labels == 2).save(tmp_path / "out")
    assert hemo.rerun(directory).is_same
    Image.fromarray(stain.picture[::-1]).save(stain_file)
    assert hemo.rerun(directory).differences[0] == "stain.png is not the file that was analysed."
    assert hemo.load(directory).scan is None
    stain_file.unlink()
    with pytest.raises(hemo.HemoError, match="is gone"):
        hemo.rerun(directory)
    with pytest.raises(hemo.HemoError, match="array in memory"):
        hemo.rerun(hemo.stains.segment(stain.picture).save(tmp_path / "array"))


def test_a_file_that_changed_before_saving_gets_no_digest(stain, stain_file, tmp_path):
    outline = hemo.stains.segment(stain_file)
    Image.fromarray(stain.picture[::-1]).save(stain_file)
    assert hemo.load(outline.save(tmp_path / "out")).record.inputs["files"][0]["sha256"] is None


def test_result_saves_after_its_input_is_deleted(scene_file, video, tmp_path):
    copy = Path(shutil.copy(video, tmp_path))
    results = hemo.blood.detect(scene_file), hemo.capsule.scan(copy).judge(70, "accepted")
    for path in (scene_file.with_suffix(".img"), copy):
        path.unlink()
    for number, result in enumerate(results):
        assert hemo.load(result.save(tmp_path / str(number))).summary == result.summary
        assert hemo.write_report(result, tmp_path / f"{number}.html").exists()


def test_a_full_disk_names_the_result_and_leaves_nothing(scene_file, tmp_path, capsys):
    resource = pytest.importorskip("resource")
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, before[1]))
    try:
        status = run("blood", "detect", scene_file, "--out", tmp_path / "out")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert status == 1
    assert capsys.readouterr().err.startswith(f"{tmp_path / 'out' / 'scene'}: ")
    assert not list((tmp_path / "out").iterdir())
