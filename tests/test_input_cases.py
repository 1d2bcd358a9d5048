"""The input cases that accompany the real data, through a function, a command and a drop."""

import json
import re
from contextlib import contextmanager

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import napari_hemo as hemo
from napari_hemo.cli import main

CASE_GROUPS = ("frames", "image", "cube", "mask", "spectra", "table", "layer")


@pytest.fixture(scope="module")
def list_cases(data):
    root = data.parent / "inputs"
    if not root.is_dir():
        pytest.skip("There are no input cases beside HEMO_DATA")
    cases = json.loads((root / "expected.json").read_text(encoding="utf-8"))
    assert {name.partition("-")[0] for name in cases} == set(CASE_GROUPS)

    def list_cases(*checks):
        matches = [(root / name, case) for name, case in cases.items() if case["check"] in checks]
        assert matches
        return [(directory / case["path"], case) for directory, case in matches]

    return list_cases


@pytest.fixture(params=["function", "drop"])
def open_with(request):
    """Open a path with a function, or with whichever reader a drop selects."""
    if request.param == "function":
        return lambda function, path: function(path)
    viewer, drop = request.getfixturevalue("viewer"), request.getfixturevalue("drop")

    def open_by_drop(function, path):
        layer_count = len(viewer.layers)
        drop(path)
        assert len(viewer.layers) > layer_count, path
        source = hemo.from_layer(viewer.layers[layer_count])
        is_still_frame = function is hemo.open_study and isinstance(source, hemo.Scan)
        return hemo.open_study(source.path) if is_still_frame else source

    return open_by_drop


def run_command(*arguments):
    return main(list(map(str, arguments)))


def compute_quadrant_means(image):
    height, width = image.shape[0] // 2, image.shape[1] // 2
    rows, columns = (np.s_[:height], np.s_[height:]), (np.s_[:width], np.s_[width:])
    return [image[row, column].mean(axis=(0, 1)) for row in rows for column in columns]


def assert_cube_values(values, case):
    assert list(values.shape) == case["shape"]
    actual = [values[line, sample, band] for line, sample, band, _ in case["probes"]]
    np.testing.assert_allclose(actual, np.array(case["probes"])[:, 3], atol=case["tolerance"])


@contextmanager
def accept_error(case):
    try:
        yield
    except hemo.HemoError as error:
        if not re.search(case.get("accepted_error", "(?!)"), str(error)):
            raise


@pytest.mark.slow
def test_frames(list_cases, open_with):
    for path, case in list_cases("frames"):
        study = open_with(hemo.open_study, path)
        frames = [study.frame(index) for index in range(len(study))]
        assert {frame.shape for frame in frames} == {(*case["shape"], 3)}, path
        actual, expected = list(map(compute_quadrant_means, frames)), case["quadrant_means"]
        np.testing.assert_allclose(actual, expected, atol=case["tolerance"], err_msg=str(path))


def test_frames_in_a_batch(list_cases, tmp_path):
    for path, case in list_cases("frames"):
        assert run_command("info", path) == 0
        if "batch_result_count" in case or "bleeding_frames" in case or path.suffix == ".dcm":
            output = tmp_path / path.parent.name
            assert run_command("capsule", "scan", path.parent, "--out", output) == 0
            scores = hemo.load(output / path.stem).scores
            assert len(scores) == len(case["quadrant_means"])
            expected = case.get("bleeding_frames", [])
            assert sorted(np.argsort(-scores)[: len(expected)]) == expected


def test_sample_aspect_ratio(list_cases, open_with):
    ((path, case),) = list_cases("disc_aspect_ratio")
    frame = open_with(hemo.open_study, path).frame(0).astype(int)
    assert frame.shape[1] / frame.shape[0] == pytest.approx(case["frame_aspect_ratio"], abs=0.01)
    rows, columns = np.nonzero(np.abs(frame - frame[0, 0]).max(axis=2) > 40)
    assert np.ptp(columns) / np.ptp(rows) == pytest.approx(1, abs=0.03)


@pytest.mark.slow
def test_scans(list_cases, open_with):
    for path, case in list_cases("scan"):
        scan = open_with(hemo.open_scan, path)
        assert (list(scan.shape), scan.dpi) == (case["shape"], case["dpi"]), path
        actual, expected = compute_quadrant_means(scan.preview), case["quadrant_means"]
        np.testing.assert_allclose(actual, expected, atol=case["tolerance"], err_msg=str(path))
        if "stain_count" in case:
            assert len(hemo.spatter.measure(scan).ellipses) == case["stain_count"]


def test_scans_in_a_batch(list_cases, tmp_path):
    for path, case in list_cases("scan"):
        output = tmp_path / path.parent.name
        assert run_command("stains", "segment", path.parent, "--out", output) == 0
        assert hemo.load(output / path.stem).record.options["dpi"] == case["dpi"]


@pytest.mark.slow
def test_cubes(list_cases, open_with):
    for path, case in list_cases("cube"):
        cube = open_with(hemo.open_cube, path)
        assert_cube_values(cube.read(), case)
        if "wavelengths_nm" in case:
            np.testing.assert_allclose(cube.wavelengths_nm, case["wavelengths_nm"])


def test_cubes_in_a_batch(list_cases, tmp_path):
    for path, case in list_cases("cube"):
        output = tmp_path / path.parent.name
        has_metadata = "wavelengths_nm" in case or "is_reflectance" in case
        wavelengths = () if has_metadata else ("--wavelengths-nm", "400:10:700")
        (target := tmp_path / "target.csv").write_text("nm,flat\n300,0.4\n1000,0.5\n")
        method = "--method", "spectral-angle", "--target", target
        assert (
            run_command("blood", "detect", path.parent, *wavelengths, *method, "--out", output) == 0
        )
        (name,) = pd.read_csv(output / "summary.csv", dtype=str)["folder"]
        assert_cube_values(hemo.load(output / name).cube.read(), case)
        assert hemo.rerun(output / name).is_same


def test_spectral_python(list_cases, tmp_path):
    import spectral

    ((path, case),) = list_cases("cube_round_trip")
    header, _ = hemo.write_cube(tmp_path / "copy.hdr", hemo.open_cube(path))
    assert_cube_values(np.asarray(spectral.open_image(str(header)).load()), case)
    ((path, _),) = list_cases("spyfile")
    actual, expected = hemo.blood.detect(spectral.open_image(str(path))), hemo.blood.detect(path)
    np.testing.assert_array_equal(actual.score, expected.score)


def test_masks(list_cases, tmp_path):
    for kind, command, source, metric in (
        ("outline_mask", ("stains", "segment"), "photograph", "f1"),
        ("truth_mask", ("blood", "detect"), "cube", "dice"),
    ):
        for path, case in list_cases(kind):
            metrics = []
            for mask in (path, path.with_name(case["reference_mask"])):
                image, output = (
                    path.with_name(case[source]),
                    tmp_path / path.parent.name / mask.stem,
                )
                assert run_command(*command, image, "--truth", mask, "--out", output) == 0
                metrics.append(pd.read_csv(output / "summary.csv")[metric][0])
            assert metrics[0] == pytest.approx(metrics[1], abs=0.005), path
            assert metrics[0] > 0.7


@pytest.mark.slow
def test_dropped_masks(list_cases, viewer, drop, open_dock):
    dock = open_dock("Stain outline")
    for path, case in list_cases("outline_mask"):
        drop(path)
        drop(path.with_name(case["photograph"]))
        dock.run()
        dock.wait()
        expected = dock.result.compared_with(path.with_name(case["reference_mask"]))
        dock.truth.value = path
        dock.compare()
        assert dock.result.record.figures["f1"] == expected.record.figures["f1"]


def test_spectra(list_cases, open_with):
    for path, case in list_cases("spectra"):
        with accept_error(case):
            hemo.read_spectra(path)
            library = open_with(hemo.read_spectra, path)
            assert list(library) == list(case["spectra"])
            for name, expected in case["spectra"].items():
                np.testing.assert_allclose(library[name].values, expected)
                np.testing.assert_allclose(library[name].wavelengths_nm, case["wavelengths_nm"])


def test_undecodable_subjects(list_cases):
    ((path, case),) = list_cases("subjects")
    with pytest.raises(hemo.HemoError, match=case["accepted_error"]):
        hemo.veins.study(path)


def test_layer_transforms(list_cases, viewer, open_dock):
    dock = open_dock("Stain outline")
    for path, case in list_cases("layer_transform"):
        layer = viewer.add_image(np.asarray(Image.open(path)), **case["layer_kwargs"])
        dock.run()
        dock.wait()
        # The expected area is the drawn one, from which an outline's edge departs slightly.
        assert dock.result.stains[case["area_column"]].sum() == pytest.approx(
            case["area"], rel=0.03
        )
        for result_layer in dock.result_layers:
            np.testing.assert_allclose(
                result_layer.data_to_world((9, 70)), layer.data_to_world((9, 70))
            )


def test_layer_axes_and_levels(list_cases, viewer, tmp_path):
    ((path, case),) = list_cases("layer_axes")
    layer = viewer.add_image(np.load(path), axis_labels=case["axis_labels"])
    assert_cube_values(hemo.from_layer(layer).read(), case)
    ((path, case),) = list_cases("multiscale_labels")
    labels = np.asarray(Image.open(path))
    levels = [labels[::factor, ::factor] for factor in case["downsampling_factors"]]
    viewer.add_labels(levels, multiscale=True).save(str(tmp_path / "a.hdr"), plugin="napari-hemo")
    np.testing.assert_array_equal(hemo.open_cube(tmp_path / "a.hdr").data[..., 0], labels)
