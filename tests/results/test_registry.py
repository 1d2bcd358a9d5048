"""The lookup of result types."""

import numpy as np
import pytest

import napari_hemo as hemo
from napari_hemo.core.registry import list_entry_points
from napari_hemo.io.envi.reader import ClassMap
from napari_hemo.results.registry import RESULT_TYPES, find_result_type, get_result_type


def clear_entry_point_caches():
    list_entry_points.cache_clear()
    vars(RESULT_TYPES).pop("_entries", None)


@pytest.fixture
def broken_result_type(tmp_path, monkeypatch):
    metadata_directory = tmp_path / "lab-1.0.dist-info"
    metadata_directory.mkdir()
    (metadata_directory / "METADATA").write_text("Name: lab\nVersion: 1.0\n")
    entry_points = "[napari_hemo.result_types]\nlab count = missing_module:COUNT"
    (metadata_directory / "entry_points.txt").write_text(entry_points)
    monkeypatch.syspath_prepend(tmp_path)
    clear_entry_point_caches()
    yield "lab count"
    clear_entry_point_caches()


def test_sources_and_results_find_their_widget(scene):
    result = hemo.blood.detect(scene.cube)
    assert find_result_type(result) is get_result_type(result)
    for subject in (result, scene.cube, ClassMap(np.ones((2, 2), int))):
        assert find_result_type(subject).widget == "Blood detection"


def test_a_broken_result_type_fails_only_when_requested(broken_result_type, scene):
    # A spectral library matches no type, so its search reaches the broken one.
    assert find_result_type({}) is None
    assert find_result_type(scene.cube).widget == "Blood detection"
    with pytest.raises(hemo.HemoError, match=r"lab count.*failed to load"):
        RESULT_TYPES.load(broken_result_type)
