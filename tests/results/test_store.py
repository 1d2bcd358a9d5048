"""Locks, overwrites, and the privacy and integrity of saved results."""

import json
import os
import shutil
import subprocess
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import napari_hemo as hemo
from napari_hemo.cli import main
from napari_hemo.results.locking import lock_path
from napari_hemo.results.models import read_model, write_model

INCREMENT_UNDER_LOCK = """
import sys
from pathlib import Path
from napari_hemo.results.locking import lock_path

for _ in range(300):
    with lock_path(counter := Path(sys.argv[1]), 60):
        counter.write_text(str(int(counter.read_text()) + 1))
"""


def run_command(*arguments):
    return main(list(map(str, arguments)))


def list_names(directory):
    return sorted(path.name for path in directory.iterdir())


def test_the_lock_excludes_other_processes_and_leaves_no_file(tmp_path):
    (counter := tmp_path / "counter").write_text("0")
    command = [sys.executable, "-c", INCREMENT_UNDER_LOCK, counter]
    processes = [subprocess.Popen(command) for _ in range(3)]
    assert [process.wait(120) for process in processes] == [0, 0, 0]
    assert (counter.read_text(), list_names(tmp_path)) == ("900", ["counter"])


@pytest.mark.parametrize("flags", [[], ["--overwrite"]])
def test_a_second_writer_of_one_name_fails(flags, stain_file, tmp_path, capsys):
    command = "stains", "segment", stain_file, "--out", tmp_path / "out", *flags
    with lock_path(tmp_path / "out/stain"), ThreadPoolExecutor(1) as pool:
        assert pool.submit(run_command, *command).result() == 1
    assert "another command" in capsys.readouterr().err
    assert run_command(*command) == 0


def test_files_added_during_an_overwrite_survive(pattern, tmp_path):
    directory = pattern.save(tmp_path / "out")

    def add_files(path):
        path.write_text("plot")
        (directory / "notes").mkdir()
        (directory / "notes/a.txt").write_text("mine")
        (directory / "plot.png").write_text("mine too")

    pattern.save(directory, overwrite=True, drawings={"plot": add_files})
    assert (directory / "notes/a.txt").read_text() == "mine"
    assert (directory / "plot (1).png").read_text() == "mine too"
    assert list_names(tmp_path) == ["out"]


def test_an_overwrite_that_was_killed_is_recovered(pattern, tmp_path):
    directory = pattern.exclude(1).save(tmp_path / "out")
    directory.rename(tmp_path / ".out.0123abcd.old")
    (tmp_path / ".out.0123abcd.partial").mkdir()
    with pytest.raises(hemo.HemoError, match="already exists"):
        pattern.save(directory)
    assert hemo.load(directory).edits.excluded == (1,)
    assert list_names(tmp_path) == ["out"]


def test_loading_and_saving_in_place_keeps_every_file(scene, scene_file, tmp_path):
    Image.fromarray(scene.blood).save(tmp_path / "truth.png")
    options = "--truth", tmp_path / "truth.png", "--report", "--out", tmp_path / "out"
    assert run_command("blood", "detect", scene_file, *options) == 0
    directory = tmp_path / "out/scene"
    names, metrics = list_names(directory), hemo.load(directory).record.figures
    assert {"report.html", "curves.csv"} < set(names)
    hemo.load(directory).save(directory, overwrite=True)
    assert (list_names(directory), hemo.load(directory).record.figures) == (names, metrics)
    assert "truth.png" in (directory / "report.html").read_text()
    assert hemo.rerun(directory).summary == "The result is the same."


def test_an_edit_marks_the_earlier_report_as_outdated(stain_file, tmp_path):
    assert run_command("spatter", "measure", stain_file, "--report", "--out", tmp_path) == 0
    directory = tmp_path / "stain"
    hemo.load(directory).add(9, 9, 4, 2, 0).save(directory, overwrite=True)
    assert {"outdated_report.html", "outdated_distributions.png"} < set(list_names(directory))
    assert "report.html" not in list_names(directory)


@pytest.mark.parametrize("job", ["spatter measure", "stains segment", "capsule scan"])
def test_no_overwrite_loses_manual_work(job, stain_file, video, tmp_path):
    source = video if job == "capsule scan" else stain_file
    command = *job.split(), source, "--out", tmp_path / "out", "--overwrite"
    assert run_command(*command) == 0
    directory = tmp_path / "out" / source.stem
    edit = {
        "spatter measure": lambda result, n: result.add(n, 9, 4, 2, 0),
        "stains segment": lambda result, n: result.with_mask(np.roll(result.mask, n)),
        "capsule scan": lambda result, n: result.judge(n, "accepted"),
    }[job]
    first_window, second_window = hemo.load(directory), hemo.load(directory)
    edited = edit(first_window, 5)
    edited.save(directory, overwrite=True)
    saved = {path: path.read_bytes() for path in directory.iterdir()}
    assert run_command(*command) == 1
    for result in (first_window, edit(first_window, 50), second_window, edit(second_window, 50)):
        with pytest.raises(hemo.HemoError, match="edits or a review"):
            result.save(directory, overwrite=True)
    assert {path: path.read_bytes() for path in directory.iterdir()} == saved
    # A result may replace the edits of the result that it was derived from.
    edit(edited, 50).save(directory, overwrite=True)


def test_the_same_edit_of_another_input_does_not_replace_a_result(stain_file, tmp_path):
    other_file = shutil.copy(stain_file, tmp_path / "other.png")
    hemo.spatter.measure(stain_file).add(5, 9, 4, 2, 0).save(tmp_path / "out")
    with pytest.raises(hemo.HemoError, match="edits or a review"):
        hemo.spatter.measure(other_file).add(5, 9, 4, 2, 0).save(tmp_path / "out", overwrite=True)


def test_a_review_is_not_merged_into_another_study(video, stain_file, tmp_path):
    directory = hemo.capsule.scan(video).judge(6, "rejected").save(tmp_path / "out")
    saved = (directory / "run.json").read_bytes()
    with pytest.raises(hemo.HemoError, match="other frames"):
        hemo.capsule.scan(stain_file).update(directory)
    assert (directory / "run.json").read_bytes() == saved


def test_rerun_compares_the_numbers_in_an_earlier_summary(stain_file, tmp_path):
    directory = hemo.stains.segment(stain_file).save(tmp_path / "out")
    content = json.loads((directory / "run.json").read_text()) | {"package_version": "0.3.0"}
    del content["record_checksum"]
    summary = content["figures"]["summary"]
    for text, expected in ((f"Reworded. {summary}", []), (f"9{summary}", ["summary differs."])):
        content["figures"]["summary"] = text
        (directory / "run.json").write_text(json.dumps(content))
        assert hemo.rerun(directory).differences == expected


def test_npz_files_and_reports_hold_no_directory(vein_table, scene_file, tmp_path):
    crop = hemo.open_cube(vein_table.with_name("0.hdr"))
    model = hemo.veins.train(crop, vein_table.with_name("0_mask.png"), preset="paper")
    calibrated = hemo.calibrate(hemo.open_cube(scene_file), scene_file)
    results = [
        model,
        model.predict(crop),
        hemo.blood.detect(calibrated, np.eye(120, 160), method="ace"),
    ]
    for index, result in enumerate(results):
        directory = result.save(tmp_path / str(index))
        contents = [hemo.write_report(directory, tmp_path / f"{index}.html").read_bytes()]
        for path in directory.glob("*.npz"):
            with zipfile.ZipFile(path) as archive:
                contents += map(archive.read, archive.namelist())
        assert len(contents) > 1
        assert not any(b"pytest-" in content for content in contents)
        assert hemo.rerun(directory).is_same


def test_a_version_2_recipe_keeps_its_path_and_loses_it_on_saving(scene_file, tmp_path):
    directory = hemo.blood.detect(scene_file).save(tmp_path / "old")
    write_model(
        directory / "recipe.npz",
        {"cube": {"path": str(scene_file)}, "target": None, "within": None},
    )
    content = json.loads((directory / "run.json").read_text())
    for key in ("recipe_paths", "checksums", "record_checksum"):
        del content[key]
    (directory / "run.json").write_text(json.dumps(content | {"format_version": 2}))
    assert hemo.rerun(directory).is_same
    copy = hemo.load(directory).save(tmp_path / "new")
    assert str(tmp_path) not in str(read_model(copy / "recipe.npz"))
    assert hemo.load(copy).cube.files[0] == scene_file


def test_rerun_compares_every_metric(spatter, tmp_path):
    Image.fromarray(spatter.scan.preview).save(tmp_path / "wall.png", compress_level=1)
    directory = hemo.spatter.measure(tmp_path / "wall.png", dpi=150).save(tmp_path / "out")
    assert hemo.rerun(directory).is_same
    content = json.loads((directory / "run.json").read_text())
    content["figures"]["origins"][0]["distance_cm"] = 999
    del content["figures"]["convergence_px"]["radius"]
    (directory / "run.json").write_text(json.dumps(content))
    altered, first, second = hemo.rerun(directory).differences
    assert altered == "run.json was changed after it was saved."
    assert first.startswith("convergence_px.radius was None")
    assert second.startswith("origins[0].distance_cm was 999, and is 2")


def test_a_comparison_with_truth_is_repeated(stain, stain_file, tmp_path):
    directory = hemo.stains.segment(stain_file).compared_with(stain.mask).save(tmp_path / "out")
    content = json.loads((directory / "run.json").read_text())
    content["figures"]["f1"] = 0.5
    (directory / "run.json").write_text(json.dumps(content))
    assert hemo.rerun(directory).differences[1].startswith("f1 was 0.5")


@pytest.mark.parametrize("job", ["spatter measure", "stains segment"])
def test_a_blank_wall_has_a_report(job, tmp_path):
    Image.new("RGB", (200, 150), (235, 235, 230)).save(tmp_path / "wall.png")
    options = "--dpi", 100, "--report", "--out", tmp_path / "out"
    assert run_command(*job.split(), tmp_path / "wall.png", *options) == 0
    assert hemo.rerun(tmp_path / "out/wall").is_same


def test_results_with_empty_tables_reopen_and_report(study, tmp_path):
    blank = np.full((90, 90, 3), 235, np.uint8)
    results = [
        hemo.blood.detect(hemo.simulate.blood_scene((40, 50), with_blood=False).cube),
        hemo.capsule.scan(study, threshold=1e9),
        hemo.spatter.measure(blank, dpi=100),
        hemo.stains.segment([blank, blank]),
    ]
    for index, result in enumerate(results):
        directory = result.save(tmp_path / str(index))
        assert hemo.load(directory).summary == result.summary
        hemo.write_report(directory, tmp_path / f"{index}.html")
    assert hemo.load(tmp_path / "2").add(9, 9, 4, 2, 0).ellipses["label"].tolist() == [1]


def test_only_a_checksum_mismatch_is_reported_as_altered(pattern, tmp_path, monkeypatch):
    directory = pattern.save(tmp_path / "out")
    damaged = Path(shutil.copytree(directory, tmp_path / "damaged"))
    pd.read_csv(damaged / "rejected.csv").drop(columns="x").to_csv(damaged / "rejected.csv")
    with pytest.raises(hemo.HemoError, match=r"rejected\.csv has been altered"):
        hemo.load(damaged)
    monkeypatch.setattr("napari_hemo.report.page.get_report_content", lambda result: 1 / 0)
    with pytest.raises(hemo.HemoError, match="Internal error") as caught:
        hemo.write_report(directory, tmp_path / "a.html")
    assert "been altered" not in str(caught.value)


@pytest.mark.parametrize(
    "options",
    [
        {"normalise": "no"},
        {"method": 3},
        {"fractions": "False"},
        {"threshold": True},
        {"method": ["ace"]},
    ],
)
def test_options_of_the_wrong_type_are_refused(options, scene):
    with pytest.raises(hemo.HemoError, match=f"{next(iter(options))} must be"):
        hemo.blood.detect(scene.cube, **options)


def test_overwrite_must_be_boolean(pattern, tmp_path):
    with pytest.raises(hemo.HemoError, match="overwrite must be True or False"):
        pattern.save(pattern.save(tmp_path / "out"), overwrite="no")


def test_long_names_do_not_share_a_lock(pattern, tmp_path):
    first, second = (tmp_path / f"{'é' * 110}{number}" for number in (1, 2))
    with lock_path(first), ThreadPoolExecutor(1) as pool:
        pool.submit(pattern.save, second).result()
    assert os.listdir(tmp_path) == [second.name]  # noqa: PTH208
