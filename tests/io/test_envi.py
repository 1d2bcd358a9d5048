import gzip
import json
from contextlib import suppress

import numpy as np
import pytest
from envi_files import AXES, CODES, VALUES, encode_raw, format_header, write_envi
from hypothesis import given
from hypothesis import strategies as st

import napari_hemo as hemo
from napari_hemo.io.envi.reader import open_raster
from napari_hemo.runs.dispatch import open_path


def test_real_files_give_the_values_that_independent_readers_agree_on(data):
    files = json.loads((data / "envi/expected.json").read_text())["files"]
    assert len(files) > 30
    for name, entry in files.items():
        header, expected = data / "envi" / name, entry.get("expected")
        if not expected or "complex" in expected["dtype"]:
            with pytest.raises(hemo.HemoError, match=r"complex|too short|missing"):
                hemo.open_cube(header)
            continue
        for path in (header, data / "envi" / entry["data_file"]):
            cube = hemo.open_cube(path)
            values = np.asarray(cube.data)
            assert (list(values.shape), values.dtype.name) == (expected["shape"], expected["dtype"])
            total = values[np.isfinite(values)].sum(dtype=float)
            assert total == pytest.approx(expected["sum_float64"]), name
            for probe in expected["probes"]:
                expected_value = np.nan if probe["value"] is None else float(probe["value"])
                assert values[tuple(probe["index"])] == pytest.approx(
                    expected_value, nan_ok=True
                ), name
            if entry["header"]["n_wavelengths"] == cube.n_bands:
                assert cube.wavelengths_nm[[0, -1]] == pytest.approx(expected["wavelength_nm"])
            else:
                assert cube.wavelengths_nm is None


def test_real_classifications_and_libraries_open_as_such(data):
    classes = open_path(data / "envi/gdal_envi/testenviclasses.hdr")
    assert classes.names == ("Black", "White")
    assert classes.colours.tolist() == [[0, 0, 0], [255, 255, 255]]
    library = open_path(data / "envi/sli_rstoolbox/vegSpec.sli")
    assert list(library) == ["veg_stressed", "veg_vital"]
    assert library["veg_vital"].wavelengths_nm[[0, -1]].tolist() == [350, 2500]
    assert len(open_path(data / "envi/resonon_robotteam/gain.spec")["gain"].values) == 2048


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("interleave", AXES)
@pytest.mark.parametrize("dtype", CODES)
def test_every_type_interleave_and_byte_order(tmp_path, dtype, interleave, order):
    header = write_envi(tmp_path / "a.raw", VALUES.astype(order + dtype), interleave)
    cube = hemo.open_cube(header)
    assert isinstance(cube.data, np.memmap)
    assert not cube.data.flags.writeable
    assert np.array_equal(cube.data, VALUES)
    assert np.array_equal(cube.read(bands=[0, 2]), VALUES[..., [0, 2]])


NM = {"wavelength": [500, 600, 700], "wavelength_units": "nm"}
SPELLINGS = {
    "upper case": lambda text: text.upper().encode(),
    "mixed-case interleave": lambda text: text.replace("bil", "Bil").encode(),
    "byte-order mark": lambda text: text.encode("utf-8-sig"),
    "Latin-1": lambda text: (text + "description = {Jérôme}").encode("latin-1"),
    "Windows lines": lambda text: text.replace("\n", "\r\n").encode(),
    "old Mac lines": lambda text: text.replace("\n", "\r").encode(),
    "indented": lambda text: text.replace("\n", "\n  \t").encode(),
    "leading commas": lambda text: text.replace(", ", "\n,\t").encode(),
    "trailing comma": lambda text: text.replace("}", ",\n}").encode(),
    "brace on its own line": lambda text: text.replace("{", "\n{").encode(),
    "settings in braces": lambda text: (text + "description = {\nlines = 9\n{a}\n}").encode(),
    "settings in comments": lambda text: (text + ";lines = 9\n; {").encode(),
    "long line": lambda text: text.replace("\n", "\nhistory = " + "x" * 20_000 + "\n", 1).encode(),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_header_syntax(tmp_path, spelling):
    header = write_envi(tmp_path / "a.raw")
    header.write_bytes(SPELLINGS[spelling](format_header(**NM)))
    cube = hemo.open_cube(header)
    assert np.array_equal(cube.data, VALUES)
    assert cube.wavelengths_nm.tolist() == [500, 600, 700]


@pytest.mark.parametrize("key", ["header_offset", "headeroffset"])
def test_header_offset(tmp_path, key):
    header = write_envi(tmp_path / "a.hyspex", prefix=b"x" * 7, **{key: 7})
    assert np.array_equal(hemo.open_cube(header).data, VALUES)


@pytest.mark.parametrize("interleave", ["bil", "bip"])
def test_major_frame_offsets(tmp_path, interleave):
    header = write_envi(tmp_path / "a.raw", interleave=interleave, major_frame_offsets=[3, 5])
    lines = (b"abc" + encode_raw(line[None], interleave) + b"vwxyz" for line in VALUES)
    (tmp_path / "a.raw").write_bytes(b"".join(lines))
    assert np.array_equal(hemo.open_cube(header).data, VALUES)


def test_gzip(tmp_path):
    header = write_envi(tmp_path / "a.dat", file_compression=1)
    packed = gzip.compress(encode_raw())
    (tmp_path / "a.dat").write_bytes(packed)
    assert np.array_equal(hemo.open_cube(header).data, VALUES)
    for damaged in (packed[:-12], gzip.compress(encode_raw()[:-2]), encode_raw()):
        (tmp_path / "a.dat").write_bytes(damaged)
        with pytest.raises(hemo.HemoError, match=r"a\.dat"):
            hemo.open_cube(header)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"lines": 5}, "too short"),
        ({"lines": 10**7, "samples": 10**6}, "too short"),
        ({"lines": 10**7, "samples": 10**6, "file_compression": 1}, "fewer than"),
        ({"lines": 2}, "differ in size"),
        ({"lines": None}, 'lacks "lines"'),
        ({"lines": -4}, "an integer"),
        ({"lines": "four"}, "must hold numbers"),
        ({"LINES": 3}, "given twice"),
        ({"data_type": 6}, "complex"),
        ({"data_type": 7}, "data type 7"),
        ({"byte_order": 2}, "byte order"),
        ({"minor_frame_offsets": [1, 0]}, "minor frame"),
        ({"interleave": "bsq", "major_frame_offsets": [1, 0]}, "major frame"),
        ({"file_type": "ENVI Meta File"}, "not raw data"),
        ({"wavelength": "{500, 600"}, "never close"),
    ],
)
def test_refusals_name_the_file_and_the_cause(tmp_path, fields, cause):
    with pytest.raises(hemo.HemoError, match=cause) as refusal:
        hemo.open_cube(write_envi(tmp_path / "scan.raw", **fields))
    assert "scan." in str(refusal.value)
    assert "\n" not in str(refusal.value)


def test_a_missing_interleave_comes_from_the_name_and_is_never_guessed(tmp_path):
    for name in ("a.bil", "b.raw"):
        write_envi(tmp_path / name).write_text(format_header(interleave=None))
    assert np.array_equal(hemo.open_cube(tmp_path / "a.hdr").data, VALUES)
    with pytest.raises(hemo.HemoError, match="interleave"):
        hemo.open_cube(tmp_path / "b.hdr")


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"reflectance_scale_factor": 100}, VALUES / 100),
        ({"reflectance_scale_factor": 0}, VALUES),
        (
            {"data_gain_values": [1, 2, 3], "data_offset_values": [5, 0, 1]},
            VALUES * [1, 2, 3] + [5, 0, 1],
        ),
        ({"data_gain_values": [2, 2, 2], "reflectance_scale_factor": 100}, VALUES * 2),
        ({"data_gain_values": [1, 1, 1], "reflectance_scale_factor": 100}, VALUES / 100),
        ({"data_gain_values": [2, 2, 2], "data_reflectance_gain_values": [3, 3, 3]}, VALUES * 3),
        ({"data_gain_values": [2, 2]}, VALUES),
        (
            {"data_ignore_value": 4, "reflectance_scale_factor": 2},
            np.where(VALUES == 4, np.nan, VALUES / 2),
        ),
    ],
)
def test_scaling_reaches_measurements_and_is_reported(tmp_path, fields, expected):
    cube = hemo.open_cube(write_envi(tmp_path / "a.raw", **fields))
    np.testing.assert_allclose(cube.read(), expected, rtol=1e-6)
    assert np.array_equal(cube.data, VALUES)
    assert cube.notes


@pytest.mark.parametrize(
    "fields",
    [{"bbl": ["0.0", 1, "1e0"]}, {"data_gain_values": [0, 1, 2]}, {"wavelength": [0, 500, 600]}],
)
def test_bad_bands(tmp_path, fields):
    assert hemo.open_cube(write_envi(tmp_path / "a.raw", **fields)).good_bands.tolist() == [0, 1, 1]


@pytest.mark.parametrize(
    ("stated", "unit", "expected"),
    [
        ([0.5, 0.6, 0.7], "Micrometers", [500, 600, 700]),
        ([0.5, 0.6, 0.7], "µm", [500, 600, 700]),
        ([0.5, 0.6, 0.7], None, [500, 600, 700]),
        ([0.5, 0.6, 0.7], "Nanometers", [500, 600, 700]),
        ([500, 600, 700], "um", [500, 600, 700]),
        ([700, 500, 600], "Unknown", [700, 500, 600]),
        ([500, 600, 700], "SP1", None),
        ([500, 600, 700], "Index", None),
        ([500, 600, 700], "Wavenumber", None),
        ([650, 2000, 4000], None, None),
        ([1, 2, 3], None, None),
        ([500, 600], "nm", None),
    ],
)
def test_wavelength_units(tmp_path, stated, unit, expected):
    cube = hemo.open_cube(write_envi(tmp_path / "a.raw", wavelength=stated, wavelength_units=unit))
    if expected is None:
        assert cube.wavelengths_nm is None
        assert cube.notes
    else:
        assert cube.wavelengths_nm == pytest.approx(expected)


def test_wavenumbers_that_only_the_plot_titles_reveal(tmp_path):
    header = write_envi(
        tmp_path / "a.raw", wavelength=[900, 950, 999], z_plot_titles=["Wavenumber", "A"]
    )
    assert hemo.open_cube(header).wavelengths_nm is None


@pytest.mark.parametrize(
    ("stated", "bands"), [([3, 1, 2], (2, 0, 1)), ([1, 1, 1], ()), ([1, 2, 9], ())]
)
def test_default_bands(tmp_path, stated, bands):
    assert (
        hemo.open_cube(write_envi(tmp_path / "a.raw", default_bands=stated)).default_bands == bands
    )


def test_quoted_list_items_keep_their_commas(tmp_path):
    header = write_envi(tmp_path / "a.raw", band_names=['"a, b"', "c"])
    assert open_raster(header).header.get_items("band names") == ["a, b", "c"]


ESRI = "nrows 4\nNCOLS 5\nNBANDS 3\n"


@pytest.mark.parametrize(
    ("more", "dtype"),
    [
        ("NBITS 16\nBYTEORDER I", "<u2"),
        ("NBITS 16", ">u2"),
        ("NBITS 16\nBYTEORDER M\nPIXELTYPE SIGNEDINT", ">i2"),
        ("NBITS 16\nBYTEORDER I\nNODATA -9999", "<i2"),
        ("byteorder lsbfirst\ndatatype R32", "<f4"),
        ("BYTEORDER I", "<f4"),
        ("NBITS 32\nBYTEORDER I", "<u4"),
        ("NBITS 16\nBYTEORDER I\nBANDROWBYTES 900\nTOTALROWBYTES 2700", "<u2"),
    ],
)
def test_esri_types(tmp_path, more, dtype):
    (tmp_path / "a.bil").write_bytes(encode_raw(VALUES.astype(dtype)))
    (tmp_path / "a.hdr").write_text(ESRI + more)
    cube = hemo.open_cube(tmp_path / "a.bil")
    assert cube.data.dtype == dtype
    assert np.array_equal(cube.data, VALUES)


def test_esri_padding_and_wavelengths(tmp_path):
    rows = [[row.tobytes() + b"pp" for row in line.T] for line in VALUES]
    (tmp_path / "a.bil").write_bytes(b"skip" + b"".join(b"".join(line) + b"q" for line in rows))
    more = "NBITS 16\nBYTEORDER I\nSKIPBYTES 4\nBANDROWBYTES 12\nTOTALROWBYTES 37\n"
    (tmp_path / "a.hdr").write_text(ESRI + more + "WAVELENGTHS\n500\n600\n700\nWAVELENGTHS_END")
    cube = hemo.open_cube(tmp_path / "a.hdr")
    assert np.array_equal(cube.data, VALUES)
    assert cube.wavelengths_nm.tolist() == [500, 600, 700]


def test_a_file_that_shrinks_after_opening_gives_an_error_and_no_crash(tmp_path):
    cube = hemo.open_cube(write_envi(tmp_path / "a.raw"))
    (tmp_path / "a.raw").write_bytes(b"")
    with pytest.raises(hemo.HemoError, match="shrunk"):
        cube.read()


KEYS = (
    "lines|bands|data type|interleave|wavelength|wavelength units|fwhm|bbl|header offset|file type"
)
KEYS += "|data ignore value|reflectance scale factor|major frame offsets|default bands|class lookup"
WORDS = ["{", "}", ",", "0", "1", "3", "-1", "1e400", "nan", " ", "\n", "bip", "=", "nm", "library"]


@given(
    st.dictionaries(
        st.sampled_from(KEYS.split("|")), st.lists(st.sampled_from(WORDS)).map("".join), max_size=3
    )
)
def test_any_header_opens_and_reads_or_is_refused(tmp_path_factory, fields):
    path = write_envi(tmp_path_factory.mktemp("fuzz") / "a.raw")
    path.write_text(
        format_header(**{key.replace(" ", "_"): value for key, value in fields.items()})
    )
    with suppress(hemo.HemoError):
        cube = hemo.open_cube(path)
        assert cube.read().shape == cube.shape
