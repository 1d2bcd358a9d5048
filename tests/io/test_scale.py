import numpy as np
import pytest
import tifffile
from PIL import Image

import napari_hemo as hemo
from napari_hemo.cli import main

PAPER = np.full((40, 60), 240, np.uint8)
MAKE, MODEL, SOFTWARE, EXPOSURE_TIME = 271, 272, 305, 33434


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif"])
@pytest.mark.parametrize(
    ("dpi", "tags", "expected"),
    [
        (72, {}, (None, 72, None)),
        (300, {}, (None, 300, None)),
        (350, {}, (None, 350, None)),
        (300, {SOFTWARE: "CamScanner"}, (None, 300, None)),
        (600, {}, (600, None, "the file's density tag")),
        (300, {MAKE: "EPSON", MODEL: "Perfection V600"}, (300, None, "the scanner's tags")),
        (300, {SOFTWARE: "VueScan 9"}, (300, None, "the scanner's tags")),
        (300, {MAKE: "Canon", MODEL: "CanoScan 9000F"}, (300, None, "the scanner's tags")),
        (600, {MAKE: "Basler", MODEL: "ace Area Scan acA1920"}, (None, 600, None)),
        (300, {MAKE: "CamScanner"}, (None, 300, None)),
        (300, {MODEL: "PDF Scanner"}, (None, 300, None)),
        (72, {MODEL: "ScanJet"}, (None, 72, None)),
        (600, {MAKE: "Nikon", MODEL: "D850"}, (None, 600, None)),
        (600, {MAKE: "Nikon", EXPOSURE_TIME: 0.01}, (None, None, None)),
    ],
)
def test_a_density_tag_needs_evidence(suffix, dpi, tags, expected, tmp_path):
    (exif := Image.Exif()).update(tags)
    Image.fromarray(PAPER).save(tmp_path / f"a.{suffix}", dpi=(dpi, dpi), exif=exif)
    scan = hemo.open_scan(tmp_path / f"a.{suffix}")
    assert (scan.dpi, scan.suggested_dpi, scan.scale_source) == expected


def test_exposure_in_a_tiffs_exif_directory(tmp_path):
    (exif := Image.Exif())[34665] = {EXPOSURE_TIME: 0.01}
    Image.fromarray(PAPER).save(tmp_path / "a.tif", dpi=(600, 600), exif=exif.tobytes())
    assert hemo.open_scan(tmp_path / "a.tif").dpi is None


@pytest.mark.parametrize(
    ("unit", "pixels_per_unit", "expected"),
    [
        ("mm", 10, 254),
        ("um", 0.5, 12_700),
        ("cm", 100, 254),
        ("inch", 300, None),
        ("pixel", 9, None),
    ],
)
def test_imagej_calibration(unit, pixels_per_unit, expected, tmp_path):
    resolution = pixels_per_unit, pixels_per_unit
    tifffile.imwrite(
        tmp_path / "a.tif", PAPER, imagej=True, resolution=resolution, metadata={"unit": unit}
    )
    assert hemo.open_scan(tmp_path / "a.tif").dpi == expected


def test_a_sidecar_overrides_a_tag_and_names_the_conflict(tmp_path):
    Image.fromarray(PAPER).save(tmp_path / "a.jpg", dpi=(300, 300))
    (tmp_path / "a.txt").write_text("Image Scale: 599,5 dpi")
    scan = hemo.open_scan(tmp_path / "a.jpg")
    assert (scan.dpi, scan.scale_source) == (599.5, "a .txt sidecar")
    assert "300 dpi" in scan.notes[0]
    (tmp_path / "a.txt").write_text("Image Scale: 1,200 dpi")
    with pytest.raises(hemo.HemoError, match="ambiguous"):
        hemo.open_scan(tmp_path / "a.jpg")


def test_every_result_names_the_source_of_its_scale(stain, stain_file, hand, strokes, tmp_path):
    ruler = "--ruler", "0", "0", "100", "0", "10"
    assert main(["spatter", "measure", str(stain_file), *ruler, "--out", str(tmp_path)]) == 0
    model = hemo.veins.train(hand.cube, strokes=strokes)
    results = [
        (hemo.load(tmp_path / "stain"), "254 dpi, from a marked ruler"),
        (hemo.stains.segment(stain_file), "254 dpi, from the scanner's tags"),
        (hemo.stains.segment(stain_file).with_scale(100), "100 dpi, from the user"),
        (hemo.stains.segment([stain.picture] * 2, dpi=50), "50 dpi, from the user"),
        (model.predict(hand.cube, mm_per_px=0.5), "0.5 mm a pixel, from the user"),
    ]
    for index, (result, expected) in enumerate(results):
        assert f"Scale: {expected}." in hemo.load(result.save(tmp_path / str(index))).summary
    assert hemo.rerun(tmp_path / "stain").is_same


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-be", "utf-32"])
def test_a_sidecar_scale_in_another_encoding_is_refused(encoding, tmp_path):
    Image.fromarray(PAPER).save(tmp_path / "a.png", dpi=(1200, 1200))
    (tmp_path / "a.txt").write_text("Image Scale: 600 dpi", encoding=encoding)
    with pytest.raises(hemo.HemoError, match=r"a\.txt is not UTF-8"):
        hemo.open_scan(tmp_path / "a.png")
