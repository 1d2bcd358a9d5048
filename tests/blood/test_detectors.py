import sys
from typing import Annotated

import pytest

import napari_hemo as hemo
from napari_hemo.blood import detect, detector
from napari_hemo.blood.detectors import DETECTORS
from napari_hemo.cli import main
from napari_hemo.core.registry import list_entry_points
from napari_hemo.results.provenance import get_plugin_versions


@detector(threshold=2.0, needs_target=False)
def ratio(scene, *, red: Annotated[int, hemo.Option("Red band", minimum=0)] = 60):
    return scene.score(lambda pixels: pixels[:, red] / pixels[:, 30])


@detector(needs_target=False)
def misshapen(scene):
    return scene.score(lambda pixels: pixels[:, 0])[1:]


def clear_method_caches():
    list_entry_points.cache_clear()
    get_plugin_versions.cache_clear()
    vars(DETECTORS).pop("_entries", None)


@pytest.fixture(autouse=True)
def lab_plugin(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "lab", sys.modules[__name__])
    info = tmp_path / "lab-1.0.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: lab\nVersion: 1.0\n")
    entries = [
        "ratio = lab:ratio",
        "ace = lab:ratio",
        "misshapen = lab:misshapen",
        "broken = gone:x",
    ]
    (info / "entry_points.txt").write_text("\n".join(["[napari_hemo.detectors]", *entries]))
    monkeypatch.syspath_prepend(tmp_path)
    clear_method_caches()
    yield
    clear_method_caches()


def test_third_party_detector_runs_from_scripts_and_the_command(scene, scene_file, tmp_path):
    expected = scene.cube.data[..., 70] / scene.cube.data[..., 30]
    assert detect(scene.cube, method="ratio", red=70).score == pytest.approx(expected, rel=1e-5)
    flags = ["--method", "ratio", "--red", "70", "--out", str(tmp_path / "out")]
    assert main(["blood", "detect", str(scene_file), *flags]) == 0
    assert hemo.blood.load(tmp_path / "out/scene").record.options["red"] == 70


def test_faulty_plugins_are_reported_and_cannot_override_a_built_in(scene):
    for name in ("broken", "misshapen"):
        with pytest.raises(hemo.HemoError, match=f'"{name}"'):
            detect(scene.cube, method=name)
    assert DETECTORS.load("ace").function.__name__ == "ace"
