import os
import shutil

import numpy as np
import pandas as pd
import pytest
from envi_files import write_envi
from PIL import Image

import napari_hemo as hemo
from napari_hemo.cli import main


def run_command(*arguments):
    return main(list(map(str, arguments)))


def read_statuses(output):
    return pd.read_csv(output / "summary.csv")["status"].tolist()


def change_content_only(path):
    """Change one byte, and restore the size and the modification time."""
    status, content = path.stat(), bytearray(path.read_bytes())
    content[len(content) // 8 * 4] ^= 1
    path.write_bytes(content)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def test_content_is_compared_and_a_failed_input_loses_its_row(scene_file, tmp_path):
    command = "blood", "detect", scene_file, "--out", tmp_path / "out"
    assert run_command(*command) == 0
    change_content_only(scene_file.with_suffix(".img"))
    assert run_command(*command) == 1
    assert read_statuses(tmp_path / "out") == ["failed"]
    assert hemo.load(tmp_path / "out/scene").cube is None


@pytest.mark.parametrize("change", ["add", "edit", "remove"])
def test_a_sidecar_is_compared(change, stain_file, tmp_path):
    sidecar = stain_file.with_suffix(".txt")
    if change != "add":
        sidecar.write_text("Image Scale: 600 dpi")
    command = "stains", "segment", stain_file, "--out", tmp_path / "out"
    assert run_command(*command) == run_command(*command) == 0
    sidecar.unlink() if change == "remove" else sidecar.write_text("Image Scale: 300 dpi")
    assert run_command(*command) == 1


@pytest.mark.parametrize("change", ["add", "data", "header"])
@pytest.mark.parametrize("is_named", [False, True])
def test_a_reference_is_compared(change, is_named, scene, tmp_path):
    fields, counts = {"wavelength": scene.cube.wavelengths_nm}, np.float32(scene.cube.data * 900)
    header = write_envi(tmp_path / "a.raw", counts, tint=10, **fields)
    white = tmp_path / ("panel.raw" if is_named else "WHITEREF_a.raw")
    write_envi(white, np.full_like(counts[:2], 900), tint=10, **fields)
    command = "blood", "detect", header, "--out", tmp_path / "out", *["--white", white] * is_named
    assert run_command(*command) == run_command(*command) == 0
    if change == "add":
        write_envi(tmp_path / "DARKREF_a.raw", np.ones_like(counts[:2]), **fields)
    elif change == "data":
        change_content_only(white)
    else:
        write_envi(white, np.full_like(counts[:2], 900), tint=20, **fields)
    assert run_command(*command) == 1


def test_shell_metadata_does_not_change_a_study(study, tmp_path):
    (frames := tmp_path / "frames").mkdir()
    for number in range(3):
        Image.fromarray(study.frame(number)).save(frames / f"{number}.png")
    command = "capsule", "scan", frames, "--out", tmp_path / "out"
    assert run_command(*command) == 0
    for name in ("Thumbs.db", "notes.txt"):
        (frames / name).write_text("added")
    assert run_command(*command) == 0
    assert hemo.load(tmp_path / "out/frames").study is not None
    shutil.copy(frames / "0.png", frames / "3.png")
    assert run_command(*command) == 1


def test_a_result_with_another_threshold_is_not_kept(video, tmp_path):
    command = "capsule", "scan", video, "--out", tmp_path
    assert run_command(*command) == 0
    hemo.load(tmp_path / "study").with_options(threshold=9).update(tmp_path / "study")
    assert run_command(*command) == 1


def test_an_interrupted_batch_accounts_for_the_rest(scene_file, tmp_path, monkeypatch):
    command = "blood", "detect", scene_file, "--out", tmp_path / "out", "--overwrite"
    assert run_command(*command) == 0

    def interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr("napari_hemo.cli.blood._open_calibrated", interrupt)
    assert run_command(*command) == 130
    assert read_statuses(tmp_path / "out") == ["failed"]
