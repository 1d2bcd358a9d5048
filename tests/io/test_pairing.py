import numpy as np
import pytest
from envi_files import VALUES, encode_raw, format_header, write_envi

import napari_hemo as hemo
from napari_hemo.io.captures import find_references


@pytest.mark.parametrize(
    ("header", "data"),
    [
        ("a.hdr", "a"),
        ("a.hdr", "a.float"),
        ("a.hdr", "a.unheard"),
        ("A.HDR", "a.RAW"),
        ("a b.é.bil.hdr", "a b.é.bil"),
        ("v1.2.hdr", "v1.2"),
        ("x[1].hdr", "x[1].img"),
    ],
)
def test_either_half_opens_the_pair(tmp_path, header, data):
    (tmp_path / header).write_text(format_header())
    (tmp_path / data).write_bytes(encode_raw())
    for name in (header, data):
        assert np.array_equal(hemo.open_cube(tmp_path / name).data, VALUES)


def test_same_stem_files_are_not_mistaken_for_the_data(tmp_path):
    header = write_envi(tmp_path / "a.raw")
    for suffix in (".png", ".csv", ".sta", ".ply", ".hdt"):
        header.with_suffix(suffix).write_bytes(bytes(VALUES.nbytes))
    (tmp_path / "a.raw").write_bytes(encode_raw() + b"\n")
    assert np.array_equal(hemo.open_cube(header).data, VALUES)
    (tmp_path / "a.raw").write_bytes(encode_raw()[:-1])
    with pytest.raises(hemo.HemoError, match="too short"):
        hemo.open_cube(header)
    (tmp_path / "a.raw").unlink()
    with pytest.raises(hemo.HemoError, match="missing"):
        hemo.open_cube(header)


def test_ambiguous_data_file_raises(tmp_path):
    write_envi(tmp_path / "a.raw")
    header = write_envi(tmp_path / "a.img", VALUES + 1)
    with pytest.raises(hemo.HemoError, match="fits both"):
        hemo.open_cube(header)
    assert np.array_equal(hemo.open_cube(tmp_path / "a.img").data, VALUES + 1)


def test_cubert_pairs_are_matched_by_size(tmp_path):
    large = np.tile(VALUES, (4, 4, 1))
    write_envi(tmp_path / "x.cue")
    (tmp_path / "x_highres.hdr").write_text(format_header(large))
    (tmp_path / "x.cub").write_bytes(encode_raw(large))
    for name, values in {
        "x.hdr": VALUES,
        "x.cue": VALUES,
        "x.cub": large,
        "x_highres.hdr": large,
    }.items():
        assert np.array_equal(hemo.open_cube(tmp_path / name).data, values)


def test_files_that_are_not_cubes(tmp_path):
    (tmp_path / "sky.hdr").write_bytes(b"#?RADIANCE\n\xff\x00\xfe")
    (tmp_path / "lone.raw").write_bytes(b"1234")
    write_envi(tmp_path / "photo.dat")
    (tmp_path / "photo.dat").write_bytes(b"\x89PNG\r\n\x1a\n" + encode_raw()[8:])
    causes = {
        "sky.hdr": "Radiance HDR",
        "lone.raw": "header is missing",
        "photo.hdr": "PNG",
        "no.hdr": "No such",
    }
    for name, cause in causes.items():
        with pytest.raises(hemo.HemoError, match=cause):
            hemo.open_cube(tmp_path / name)


def create_constant_values(value, lines=2):
    return np.full((lines, 5, 3), value, "<u2")


@pytest.mark.parametrize(
    "names", [("x", "WHITEREF_x", "DARKREF_x"), ("raw_0", "whiteReference", "darkReference")]
)
def test_capture_directory_is_calibrated_by_its_own_references(tmp_path, names):
    for name, values in zip(
        names, (VALUES, create_constant_values(201, 7), create_constant_values(1)), strict=True
    ):
        write_envi(tmp_path / "capture" / f"{name}.raw", values)
    for directory in (tmp_path, tmp_path / "capture"):
        cube = hemo.open_cube(directory)
        assert np.array_equal(cube.data, VALUES)
        np.testing.assert_allclose(cube.read(), (VALUES - 1) / 200, rtol=1e-6)


def test_the_cameras_own_reflectance_is_never_divided_again(tmp_path):
    write_envi(tmp_path / "capture/x.raw")
    for directory in ("capture", "results"):
        write_envi(tmp_path / directory / "WHITEREF_x.raw", create_constant_values(200))
    write_envi(tmp_path / "results/REFLECTANCE_x.dat", (VALUES / 100).astype("f4"))
    np.testing.assert_allclose(hemo.open_cube(tmp_path).read(), VALUES / 100, rtol=1e-6)


def test_references_must_match_and_belong_to_the_cube(tmp_path):
    cube = hemo.open_cube(write_envi(tmp_path / "a.raw", wavelength=[500, 600, 700]))
    write_envi(tmp_path / "b.raw")
    write_envi(tmp_path / "WHITEREF_b.raw", create_constant_values(200))
    write_envi(tmp_path / "white_shirt.raw", create_constant_values(200))
    write_envi(
        tmp_path / "darkReference.raw", create_constant_values(1), wavelength=[510, 610, 710]
    )
    assert not any(vars(find_references(cube)).values())
    with pytest.raises(hemo.HemoError, match="No white reference"):
        hemo.calibrate(cube)
    with pytest.raises(hemo.HemoError, match="holds 3 cubes"):
        hemo.open_cube(tmp_path)


def test_real_cube_ignores_an_unrelated_reference(data):
    assert hemo.open_cube(data / "envi/headwall_plantcv").correction is None
    cube = hemo.open_cube(data / "envi/headwall_plantcv/corn-kernel-hyperspectral.hdr")
    assert find_references(cube).dark is None
