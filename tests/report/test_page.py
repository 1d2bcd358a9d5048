import csv
import os
import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pytest

import napari_hemo as hemo

HOSTILE = ['=HYPERLINK("x")', "<img src=x onerror=document.title='run'>$\\bad{$"]


@pytest.fixture(scope="module")
def model():
    kinds = zip(HOSTILE, ("finger", "towel"), strict=True)
    videos = {
        name: [hemo.simulate.wipe_video(kind, 2, 48, seed=n) for n in range(3)]
        for name, kind in kinds
    }
    return hemo.stains.train(videos, copies=0)


def test_formula_like_names_are_escaped_and_round_trip(model, tmp_path):
    labelled = model.predict(hemo.simulate.wipe_video("finger", 2, 48))
    for name, result in (("model", model), ("labelled", labelled)):
        for table in result.save(tmp_path / name).glob("*.csv"):
            assert not any(cell.startswith("=") for row in csv.reader(table.open()) for cell in row)
    assert hemo.load(tmp_path / "labelled").label == HOSTILE[0]
    assert "<img src=x" not in labelled._repr_html_()


def test_report_omits_header_details_and_directories(scene_file, tmp_path):
    with scene_file.open("a") as header:
        header.write("\ngps = {51.50135, -0.14189}\ndescription = {C:\\Users\\jdoe\\case}\n")
    page = hemo.write_report(hemo.blood.detect(scene_file), tmp_path / "r.html").read_text()
    assert "scene.hdr" in page
    assert not any(secret in page for secret in ("51.50135", "jdoe", str(tmp_path)))
    with pytest.raises(hemo.HemoError, match="already exists"):
        hemo.write_report(hemo.blood.detect(scene_file), tmp_path / "r.html")


def test_a_report_names_the_target_and_the_calibration(scene, tmp_path):
    cube = hemo.calibrate(scene.cube, scene.truth == 0, panel_reflectance=0.18)
    target = replace(cube.spectrum(*np.argwhere(scene.truth == 4)[0]), name="ketchup")
    page = hemo.write_report(hemo.blood.detect(cube, target, method="ace"), tmp_path / "r.html")
    assert all(word in page.read_text() for word in ("ketchup", "panel reflectance 0.18"))


@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")
def test_a_browser_shows_names_as_text_and_prints_the_page(model, tmp_path):
    labelled = model.predict(hemo.simulate.wipe_video("towel", 2, 48))
    page = hemo.write_report(labelled, tmp_path / "r.html")
    quiet = "disable-gpu disable-quic no-first-run disable-background-networking"
    quiet += " disable-component-update disable-sync"
    command = ["chromium", "--headless", *(f"--{flag}" for flag in quiet.split())]
    command += [f"--user-data-dir={tmp_path / 'profile'}", page.as_uri()]
    command += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    document = subprocess.run(
        [*command, "--dump-dom"], capture_output=True, text=True, timeout=90
    ).stdout
    assert "<title>Stain classification: simulated towel 0</title>" in document
    assert "<td>&lt;img src=x" in document
    assert document.count("<img") == document.count('<img src="data:image/') == 1
    subprocess.run(
        [*command, f"--print-to-pdf={tmp_path / 'r.pdf'}"], capture_output=True, timeout=90
    )
    assert b"/Subtype /Image" in (tmp_path / "r.pdf").read_bytes()
