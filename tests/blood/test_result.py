import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import napari_hemo as hemo
from napari_hemo.blood import detect, load

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.mark.parametrize("kind", ["decided", "thresholded", "empty"])
def test_saved_result_round_trips(scene, tmp_path, kind):
    if kind == "thresholded":
        result = detect(scene.cube, scene.blood, method="ace").with_threshold(0.6)
    else:
        cube = hemo.simulate.blood_scene((60, 80), with_blood=kind == "decided").cube
        result = detect(cube, fractions=True)
    back = load(result.save(tmp_path / "é result"))
    for name in ("score", "mask", "uncertain", "labels", "picture"):
        np.testing.assert_array_equal(getattr(back, name), getattr(result, name))
    pd.testing.assert_frame_equal(back.stains, result.stains, check_dtype=False)
    np.testing.assert_equal(back.fractions, result.fractions)
    assert (back.summary, back.record.options) == (result.summary, result.record.options)
    if kind == "decided":
        np.testing.assert_allclose(back.regions.fits.modelled, result.regions.fits.modelled)


@pytest.mark.parametrize("name", ["blood_decided_v1", "blood_thresholded_v1"])
def test_results_in_each_released_format_still_open(name):
    result = load(FIXTURES / name)
    figures = json.loads((FIXTURES / name / "run.json").read_text())["figures"]
    assert result.mask.sum() == figures["mask_px"] > 0
    table = pd.read_csv(FIXTURES / name / "stains.csv")
    pd.testing.assert_frame_equal(result.stains, table, check_dtype=False)
    assert result.picture.shape == (*result.score.shape, 3)


@pytest.mark.parametrize(
    ("file", "content", "cause"),
    [
        ("run.json", '{"format_version": 99}', "newer"),
        ("run.json", "[1, 2", "damaged"),
        ("run.json", '{"format_version": 1, "job": 3}', "damaged"),
        ("score.tif", "rubbish", "damaged"),
        ("stains.csv", "label,decision\n", "altered"),
    ],
)
def test_load_corrupt_result_raises_hemo_error(tmp_path, file, content, cause):
    directory = shutil.copytree(FIXTURES / "blood_decided_v1", tmp_path / "copy")
    (directory / file).write_text(content)
    with pytest.raises(hemo.HemoError, match=cause):
        load(directory)


def test_blood_outside_the_searched_region_is_not_missed(scene):
    top = np.indices(scene.blood.shape)[0] < len(scene.blood) // 2
    assert hemo.blood.assess(detect(scene.cube, within=top), scene.blood).dice > 0.85
