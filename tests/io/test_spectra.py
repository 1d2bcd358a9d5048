from contextlib import suppress

import numpy as np
import pytest
import spectral
from hypothesis import given
from hypothesis import strategies as st

import napari_hemo as hemo

CLEAN = "wavelength_nm,blood,paint\n500.5,0.125,0.5\n600,0.25,0.75\n1000.25,0.5,0.875\n"
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
FORMS = {
    "clean": CLEAN,
    "semicolons and decimal commas": EUROPEAN,
    "grouped thousands": EUROPEAN.replace("1000,", "1.000,"),
    "tabs": CLEAN.replace(",", "\t"),
    "aligned with spaces": CLEAN.replace(",", "    "),
    "spaces and decimal commas": EUROPEAN.replace(";", " "),
    "quoted decimal commas": '"' + EUROPEAN.strip().replace(";", '","').replace("\n", '"\n"') + '"',
    "title and empty rows": "Library, March 2026\n\n,,\n" + CLEAN.replace("\n", "\n\n"),
    "settings above": "Exposure,20\nAverages,5\n" + CLEAN,
    "footer": CLEAN + "Measured by the lab\n",
    "byte-order mark": "\ufeff" + CLEAN.upper().replace("BLOOD", "blood").replace("PAINT", "paint"),
    "units row": CLEAN.replace("paint\n", "paint\nnm,R,R\n"),
    "a column of remarks": CLEAN.replace("\n", ",checked\n"),
    "a row of means": CLEAN + "Mean,0.3,0.7\n",
    "trailing separators": CLEAN.replace("\n", ",,\n"),
    "micrometres": "Wavelength (µm),blood,paint\n"
    ".5005,0.125,0.5\n0.6,0.25,0.75\n1.00025,0.5,0.875\n",
    "per cent": "nm,blood,paint\n500.5,12.5%,50%\n600,25%,75%\n1000.25,50%,87.5%\n",
    "descending, with an index": ",blood,lambda,paint\n"
    "0,0.5,1000.25,0.875\n1,0.25,600,0.75\n2,0.125,500.5,0.5\n",
}


def read(tmp_path, text):
    (tmp_path / "library.csv").write_text(text, encoding="utf-8")
    return hemo.read_spectra(tmp_path / "library.csv")


@pytest.mark.parametrize("form", FORMS)
def test_table_dialects(tmp_path, form):
    library = read(tmp_path, FORMS[form])
    assert list(library) == ["blood", "paint"]
    assert library["paint"].wavelengths_nm == pytest.approx([500.5, 600, 1000.25])
    assert library["blood"].values.tolist() == [0.125, 0.25, 0.5]
    assert library["paint"].values.tolist() == [0.5, 0.75, 0.875]


@pytest.mark.parametrize("gap", [",", ";", "\t", "  "])
@pytest.mark.parametrize("count", [29, 30, 31, 32, 200])
def test_numeric_fast_path_matches_the_general_parser(tmp_path, gap, count):
    table = np.column_stack([400 + np.arange(count), np.random.default_rng(0).random((count, 2))])
    lines = ["A title", gap.join(["nm", "a", "b"]), *(gap.join(map(str, row)) for row in table)]
    for ending in ("\n", "\n\nThe end\n"):
        library = read(tmp_path, "\n".join(lines) + ending)
        actual = [library["a"].wavelengths_nm, library["a"].values, library["b"].values]
        assert np.array_equal(np.transpose(actual), table)
    lines[-1] = gap.join(["nan", "1", "2"])
    with pytest.raises(hemo.HemoError, match=f"line {count + 2}: the wavelength is missing"):
        read(tmp_path, "\n".join(lines))


def test_decimal_comma_in_the_first_rows_applies_to_all_rows(tmp_path):
    text = "nm;a\n" + "".join(f"{nm};{'0,5' if nm < 410 else '1.000'}\n" for nm in range(400, 500))
    assert read(tmp_path, text)["a"].values[[0, -1]].tolist() == [0.5, 1000]


def test_spectra_in_rows_no_header_gaps_and_repeated_names(tmp_path):
    library = read(tmp_path, "name,500,510,520,530\na,1,2,3,4\na,5,,7,n/a\n")
    assert library["a"].wavelengths_nm.tolist() == [500, 510, 520, 530]
    np.testing.assert_array_equal(library["a (2)"].values, [5, np.nan, 7, np.nan])
    assert read(tmp_path, "500,0.1\n600,0.2\n")["library"].values.tolist() == [0.1, 0.2]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no table"),
        ("nm,a\n500,1\n600,oops\n700,2", 'line 3: "oops"'),
        ("nm,a,b\n5OO,1,2\n600,1,2\n700,1,2", 'line 2: "5OO"'),
        ("nm,a\n#VALUE!,1\n600,2\n700,3", 'line 2: "#VALUE!"'),
        ("nm,a\n500,1\n#N/A,2\n700,3", "line 3: the wavelength is missing"),
        ("nm,a\n500,1\n500,2\n", "more than once"),
        ("nm,a\n500,0,1\n600,0,2\n", "decimal marks"),
        ("nm;a\n500;1,234\n600;2,345\n", "decimals or thousands"),
        ("nm,a\n500,1\n,2\n700,3\n", "line 3: the wavelength is missing"),
        ("nm,a,nm,b\n500,1,510,2\n600,1,610,2\n", "several wavelength columns"),
        ("wavenumber,a\n900,1\n950,2\n", "does not hold wavelengths"),
    ],
)
def test_ambiguous_tables_are_refused_with_the_cause(tmp_path, text, cause):
    with pytest.raises(hemo.HemoError, match=cause):
        read(tmp_path, text)


@pytest.mark.parametrize("name", ["out.csv", "out.sli"])
def test_round_trip(tmp_path, name):
    spectrum = hemo.Spectrum([500, 600.5, 700], [0.1, np.nan, 1 / 3], spread=[0.01, 0.02, 0.03])
    hemo.write_spectra(tmp_path / name, {"=1+1": spectrum})
    back = hemo.read_spectra(tmp_path / name)["=1+1"]
    for field in ("wavelengths_nm", "values", "spread"):
        np.testing.assert_array_equal(getattr(back, field), getattr(spectrum, field))
    if name.endswith("csv"):
        assert (tmp_path / name).read_text().startswith("wavelength_nm,'=1+1,")
    else:
        assert spectral.envi.open(tmp_path / "out.hdr").spectra[0, 2] == 1 / 3


@given(
    st.lists(
        st.sampled_from([*',;\t" \n\n.%-#', "nm", "a", "500", "600", "0", "1", "e9"]), max_size=40
    ).map("".join)
)
def test_any_text_is_read_or_refused(tmp_path_factory, text):
    with suppress(hemo.HemoError):
        assert all(
            len(spectrum.values) > 1
            for spectrum in read(tmp_path_factory.mktemp("fuzz"), text).values()
        )
