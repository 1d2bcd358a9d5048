import json
import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import napari_hemo as hemo
from napari_hemo.cli import main


def run(*words):
    return main([str(word) for word in words])


def test_measure_with_a_ruler_and_a_bad_file(spatter, pattern, tmp_path, capsys):
    Image.fromarray(spatter.scan.preview).save(tmp_path / "wall.png")
    (tmp_path / "bad.png").write_bytes(b"nothing")
    flags = ["--ruler", 0, 0, 900, 1200, 254, "--out", tmp_path / "out"]
    assert run("spatter", "measure", tmp_path / "bad.png", tmp_path / "wall.png", *flags) == 1
    assert "bad.png" in capsys.readouterr().err
    pd.testing.assert_frame_equal(
        pd.read_csv(tmp_path / "out/wall/stains.csv"),
        pattern.stains.replace("", np.nan),
        check_dtype=False,
    )
    record = json.loads((tmp_path / "out/wall/run.json").read_text())
    assert record["figures"]["origins"][0]["distance_cm"] == pytest.approx(
        pattern.origin.distance_cm
    )
    assert {"origin.png", "distributions.png", "rejected.csv"} < set(record["files"])


@pytest.mark.slow
def test_reference_and_weigh(population_directories, tmp_path, capsys):
    assert (
        run("spatter", "reference", *population_directories.values(), "--out", tmp_path / "ref")
        == 0
    )
    assert "9 gunshot against 9 impact" in capsys.readouterr().out
    assert (tmp_path / "ref/validation.png").exists()
    scan = hemo.simulate.spatter_scene(
        (20, 15, 40), sheet_cm=(36, 32), dpi=75, drops=300, seed=5
    ).scan
    Image.fromarray(scan.preview).save(tmp_path / "case.jpg", dpi=(75, 75), quality=92)
    assert (
        run(
            "spatter",
            "weigh",
            tmp_path / "case.jpg",
            "--reference",
            tmp_path / "ref",
            "--out",
            tmp_path / "out",
        )
        == 0
    )
    weight = hemo.spatter.load_reference(tmp_path / "ref").weigh(tmp_path / "case.jpg")
    assert weight.statement in capsys.readouterr().out
    assert (
        json.loads((tmp_path / "out/case/run.json").read_text())["figures"]["weight"]["log10_lr"]
        == weight.log10_lr
    )


def test_reconstruct_a_directory_of_scenes_with_one_bad_file(room, room_file, tmp_path, capsys):
    directory = shutil.copytree(room_file.parent, tmp_path / "cases")
    (directory / "bad.toml").write_text("[[surface]]\nimage = 'floor.png'")
    (directory / "notes.csv").write_text("item,count\nswab,2")
    words = [
        "spatter",
        "reconstruct",
        directory,
        "--out",
        tmp_path / "out",
        "--export",
        "dxf",
        "csv",
    ]
    assert run(*words, "--known-origin-cm", *room.sources_cm[0], "--report") == 1
    output = capsys.readouterr()
    assert "`corner_cm` is missing" in output.err
    assert "notes.csv: it has no columns of a stain table" in output.err
    result = tmp_path / "out/case"
    assert pd.read_csv(result / "origins.csv")["error_cm"].item() < 2
    files = json.loads((result / "run.json").read_text())["files"]
    assert {"geometry.dxf", "geometry.csv", "plan.png", "report.html"} < set(files)
    assert run("rerun", result) == 0
    Image.open(directory / "floor.png").rotate(180).save(directory / "floor.png")
    assert run("rerun", result) == 1
    assert "floor.png is not the file" in capsys.readouterr().out
