"""Cubes in every format other than plain ENVI, their wavelengths, and their references."""

import h5py
import numpy as np
import pytest
import scipy.io
import spectral
import tifffile
from envi_files import write_envi
from PIL import Image

import napari_hemo as hemo
from napari_hemo.cli import main
from napari_hemo.io import arrays

NM = np.arange(400.0, 461, 10)
VALUES = np.random.default_rng(0).integers(100, 900, (9, 12, len(NM)), np.uint16)
BANDS_FIRST = VALUES.transpose(2, 0, 1)
NAMES = [f"{wavelength:g} nm" for wavelength in NM]


def save_matlab_v73(path):
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, values in (("cube", VALUES), ("bands", NM[None])):
            dataset = file.create_dataset(name, data=values.T)
            dataset.attrs["MATLAB_class"] = np.bytes_("uint16" if name == "cube" else "double")
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file")


def save_hdf5(path):
    with h5py.File(path, "w") as file:
        file.create_dataset("scan/data", data=BANDS_FIRST, compression="gzip")
        file["scan/rgb"] = VALUES[..., :3]
        file["scan/Wavelength"] = NM / 1000
        file["scan/Wavelength"].attrs["units"] = "um"


def save_hdf5_attribute(path):
    with h5py.File(path, "w") as file:
        file["data"] = VALUES.transpose(0, 2, 1).astype(">u2")
        file["data"].attrs["wavelengths"] = NM


def save_geotiff(path):
    import rasterio

    options = {"driver": "GTiff", "height": 9, "width": 12, "count": len(NM), "dtype": "uint16"}
    transform = rasterio.Affine.translation(5, 5)
    with rasterio.open(path, "w", compress="lzw", transform=transform, **options) as file:
        file.write(BANDS_FIRST)
        for band, wavelength in enumerate(NM, start=1):
            file.update_tags(band, wavelength=wavelength, wavelength_units="Nanometers")


def save_named_pages(path):
    with tifffile.TiffWriter(path) as writer:
        for band, name in zip(BANDS_FIRST, NAMES, strict=True):
            writer.write(band, extratags=[(285, "s", 0, name)])


def save_band_images(name_format):
    def save(path):
        path.mkdir()
        Image.new("RGB", (12, 9)).save(path / "scene_RGB.bmp")
        for index, band in enumerate(BANDS_FIRST):
            Image.fromarray(band).save(path / name_format.format(nm=NM[index], index=index + 8))

    return save


WITH_WAVELENGTHS = {
    "v5.mat": lambda path: scipy.io.savemat(path, {"ref": VALUES, "wl": NM}, do_compression=True),
    "first.mat": lambda path: scipy.io.savemat(path, {"ref": BANDS_FIRST, "lambda": NM}),
    "struct.mat": lambda path: scipy.io.savemat(path, {"s": {"cube": VALUES, "wavelength": NM}}),
    "v73.mat": save_matlab_v73,
    "a.h5": save_hdf5,
    "attribute.hdf5": save_hdf5_attribute,
    "a.npz": lambda path: np.savez_compressed(path, cube=VALUES, wavelengths_nm=NM),
    "gdal.tif": save_geotiff,
    "pages.tif": save_named_pages,
    "imagej.tif": lambda path: tifffile.imwrite(
        path, BANDS_FIRST, imagej=True, metadata={"Labels": NAMES}
    ),
    "a.ome.tif": lambda path: tifffile.imwrite(
        path, BANDS_FIRST, metadata={"axes": "CYX", "Channel": {"Name": NAMES}}
    ),
    "with_unit": save_band_images("scene 2_{nm:g}nm.png"),
    "without_unit": save_band_images("{nm:g}.tif"),
    "with_index": save_band_images("band{index}_{nm:.1f}nm.png"),
}
WITHOUT_WAVELENGTHS = {
    "a.npy": lambda path: np.save(path, VALUES),
    "first.npy": lambda path: np.save(path, BANDS_FIRST),
    "a.mat": lambda path: scipy.io.savemat(path, {"cube": VALUES}),
    "samples.tif": lambda path: tifffile.imwrite(path, VALUES, planarconfig="contig"),
    "planes.tif": lambda path: tifffile.imwrite(path, BANDS_FIRST, planarconfig="separate"),
    "pages.tif": lambda path: tifffile.imwrite(path, BANDS_FIRST, compression="lzw"),
    "lines.tif": lambda path: tifffile.imwrite(path, VALUES),
    "numbered": save_band_images("scene_ms_{index}.png"),
}


@pytest.mark.parametrize("is_on_disk", [False, True])
@pytest.mark.parametrize("name", WITH_WAVELENGTHS)
def test_values_and_wavelengths_from_the_file(name, is_on_disk, tmp_path, monkeypatch):
    if is_on_disk:
        monkeypatch.setattr(arrays, "_MIN_TEMPORARY_FILE_BYTES", 0)
    WITH_WAVELENGTHS[name](tmp_path / name)
    cube = hemo.open_cube(tmp_path / name)
    np.testing.assert_array_equal(cube.read(), VALUES)
    np.testing.assert_allclose(cube.wavelengths_nm, NM)
    assert main(["info", str(tmp_path / name)]) == 0


@pytest.mark.parametrize("name", WITHOUT_WAVELENGTHS)
def test_wavelengths_from_the_user_select_the_band_axis(name, tmp_path):
    WITHOUT_WAVELENGTHS[name](tmp_path / name)
    cube = hemo.open_cube(tmp_path / name)
    assert cube.wavelengths_nm is None
    target = hemo.Spectrum(NM, VALUES[0, 0])
    result = hemo.blood.detect(cube, target, method="spectral-angle", wavelengths_nm="400:10:460")
    np.testing.assert_array_equal(result.cube.read(), VALUES)
    directory = result.save(tmp_path / "out")
    np.testing.assert_array_equal(hemo.load(directory).cube.wavelengths_nm, NM)
    assert hemo.rerun(directory).is_same


def test_forms_of_the_wavelengths_option(tmp_path):
    np.save(path := tmp_path / "a.npy", VALUES)
    rows = (f"{index};{wavelength:g},0" for index, wavelength in enumerate(NM))
    (tmp_path / "nm.csv").write_text("\n".join(["band;nm", *rows]))
    for choice in ("400-460 nm", "400:10:460", str(NM.tolist()), NM, tmp_path / "nm.csv"):
        np.testing.assert_allclose(hemo.open_cube(path, wavelengths_nm=choice).wavelengths_nm, NM)
    for choice in ("red", "400:0:460", "400, 410", NM / 1000, "400-400", {}):
        with pytest.raises(hemo.HemoError, match="wavelengths_nm"):
            hemo.open_cube(path, wavelengths_nm=choice)


def test_a_range_is_refused_where_it_could_mislabel_bands(tmp_path):
    np.save(tmp_path / "first.npy", BANDS_FIRST)
    with pytest.raises(hemo.HemoError, match="with its step"):
        hemo.open_cube(tmp_path / "first.npy", "400-460")
    with pytest.raises(hemo.HemoError, match="its own wavelengths"):
        hemo.open_cube(write_envi(tmp_path / "a.raw", VALUES, wavelength=NM.tolist()), "500-900")


def test_several_arrays(tmp_path):
    scipy.io.savemat(tmp_path / "a.mat", {"scene": VALUES[1:], "other": VALUES + 1})
    with pytest.raises(hemo.HemoError, match=r"scene, other.*variable="):
        hemo.open_cube(tmp_path / "a.mat")
    cube = hemo.open_cube(tmp_path / "a.mat", variable="other")
    np.testing.assert_array_equal(cube.data, VALUES + 1)
    assert "Not analysed: scene" in " ".join(cube.notes)


def test_packed_hdf5_values_and_axis_labels(tmp_path):
    with h5py.File(tmp_path / "a.nc", "w") as file:
        file["r"] = BANDS_FIRST
        file["r"].attrs.update({"scale_factor": 0.5, "_FillValue": VALUES[0, 0, 0]})
        for axis, label in zip(file["r"].dims, ("band", "y", "x"), strict=True):
            axis.label = label
    expected = np.where(VALUES[0, 0, 0] == VALUES, np.nan, VALUES / 2)
    np.testing.assert_array_equal(hemo.open_cube(tmp_path / "a.nc").read(), expected)


def test_an_oversized_array_is_refused_before_decoding(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("cube", (10**5, 10**5, 100), "f4", compression="gzip")
    with pytest.raises(hemo.HemoError, match="limit of 64 GB"):
        hemo.open_cube(tmp_path / "a.h5")


@pytest.mark.parametrize("name", ["v5.mat", "v73.mat", "a.h5", "a.npz", "gdal.tif", "pages.tif"])
def test_a_truncated_file_is_refused(name, tmp_path):
    WITH_WAVELENGTHS[name](path := tmp_path / name)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(hemo.HemoError, match="truncated or damaged"):
        hemo.open_cube(path)


@pytest.mark.parametrize(
    "fields",
    [
        {"wavelengths": NM.tolist()},
        {"band_names": [f"Band ({nm / 1000} Micrometers)" for nm in NM]},
    ],
)
def test_envi_wavelengths_under_other_keys(fields, tmp_path):
    cube = hemo.open_cube(write_envi(tmp_path / "a.raw", VALUES, **fields))
    np.testing.assert_allclose(cube.wavelengths_nm, NM)


def test_spectral_python_images_and_the_scale_factor(tmp_path):
    fields = {"wavelength": NM.tolist(), "reflectance_scale_factor": 10_000}
    header = write_envi(tmp_path / "a.raw", VALUES, **fields)
    copy, _ = hemo.write_cube(tmp_path / "copy.hdr", hemo.open_cube(header))
    image = spectral.open_image(str(copy))
    np.testing.assert_allclose(np.asarray(image.load()), VALUES / 10_000, rtol=1e-6)
    window = spectral.io.spyfile.SubImage(image, (0, 9), (0, 12))
    for source in (image, image.load(), window):
        np.testing.assert_allclose(hemo.open_cube(source).read(), VALUES / 10_000, rtol=1e-6)
    np.testing.assert_array_equal(hemo.open_cube(image.load()).wavelengths_nm, NM)


def write_capture(directory, scene_fields, white_fields, white_dark_level=None):
    """The scene's reflectance is VALUES / 1000 at half the white reference's exposure."""
    levels = {
        "WHITEREF": 2000 + (white_dark_level or 10),
        "DARKREF": 10,
        "WHITEDARKREF": white_dark_level,
    }
    write_envi(directory / "capture/7.raw", VALUES + 10, **scene_fields)
    for prefix, level in levels.items():
        if level is not None:
            values = np.full_like(VALUES[:2], level)
            write_envi(directory / f"capture/{prefix}_7.raw", values, **white_fields)
    return directory


@pytest.mark.parametrize("white_dark_level", [None, 30])
@pytest.mark.parametrize("key", ["tint", "shutter", "integration_time", "exposure_time"])
def test_white_is_scaled_by_integration_time(key, white_dark_level, tmp_path):
    cube = hemo.open_cube(write_capture(tmp_path, {key: 5.5}, {key: 11}, white_dark_level))
    np.testing.assert_allclose(cube.read(), VALUES / 1000, rtol=1e-5)
    recalibrated = hemo.calibrate(cube, panel_reflectance=0.5)
    np.testing.assert_allclose(recalibrated.read(), VALUES / 2000, rtol=1e-5)


@pytest.mark.parametrize(
    ("scene_fields", "white_fields"),
    [
        ({"exposure_time": "5 ms"}, {"exposure_time": "0.01 s"}),
        ({"exposure_time": "5000\u00b5s"}, {"exposure_time": "1/100 sec"}),
        ({"exposure_time_(us)": 5000}, {"integration_time_ms": 10}),
        ({"tint": 5}, {"exposure_time": 0.01, "exposure_time_units": "seconds"}),
        ({"description": "{Integration time = 5000 us}"}, {"shutter": 10}),
    ],
)
def test_integration_times_are_converted_to_one_unit(scene_fields, white_fields, tmp_path):
    cube = hemo.open_cube(write_capture(tmp_path, scene_fields, white_fields))
    np.testing.assert_allclose(cube.read(), VALUES / 1000, rtol=1e-5)


@pytest.mark.parametrize("white_time", ["0.01", "10 lines"])
def test_incomparable_integration_times_are_refused(white_time, tmp_path):
    fields = {"exposure_time": "5 ms", "wavelength": NM}
    write_capture(tmp_path, fields, fields | {"exposure_time": white_time})
    scene, white = tmp_path / "capture/7.hdr", tmp_path / "capture/WHITEREF_7.hdr"
    with pytest.raises(hemo.HemoError, match="state the unit in both headers"):
        hemo.open_cube(tmp_path)
    with pytest.raises(hemo.HemoError, match="state the unit in both headers"):
        hemo.calibrate(scene, white)
    calibrated = hemo.calibrate(scene, np.ones(VALUES.shape[:2], bool))
    np.testing.assert_allclose(calibrated.read().mean(axis=(0, 1)), 1, rtol=1e-4)


def test_two_sensors_keep_their_integration_times_on_writing(tmp_path):
    sensors = {"vimg1": [1, 3], "vimg2": [4, 7]}
    write_capture(tmp_path, {"tint1": 5, "tint2": 8} | sensors, {"tint1": 10, "tint2": 8} | sensors)
    expected = VALUES / np.repeat([1000, 2000], [3, 4])
    np.testing.assert_allclose(hemo.open_cube(tmp_path).read(), expected, rtol=1e-5)
    copy, _ = hemo.write_cube(tmp_path / "copy.hdr", hemo.open_cube(tmp_path / "capture/7.hdr"))
    assert hemo.open_cube(copy).integration_time.tolist() == [5] * 3 + [8] * 4


@pytest.mark.parametrize("has_reflectance", [False, True])
def test_panel_reflectance_on_a_capture_directory(has_reflectance, tmp_path):
    capture = write_capture(tmp_path / "7", {}, {}, 30)
    if has_reflectance:
        write_envi(capture / "results/REFLECTANCE_7.dat", (VALUES / 2000).astype("f4"))
    np.save(tmp_path / "mask.npy", np.eye(9, 12))
    options = "--method", "ace", "--target-mask", tmp_path / "mask.npy", "--panel-reflectance", 0.5
    assert main(list(map(str, ("blood", "detect", capture, *options, "--out", tmp_path)))) == 1
    output = tmp_path / "out"
    assert main(list(map(str, ("blood", "detect", capture, *options, "--out", output)))) == 0
    np.testing.assert_allclose(hemo.load(output / "7").cube.read(), VALUES / 4000, rtol=1e-5)
