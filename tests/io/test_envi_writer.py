from dataclasses import replace

import numpy as np
import pytest
import rasterio
import spectral
from envi_files import VALUES, write_envi

import napari_hemo as hemo
from napari_hemo.io.envi.reader import ClassMap
from napari_hemo.io.envi.writer import write_class_map

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")


@pytest.mark.parametrize("name", ["out.hdr", "out.bsq", "out.bip", "out.bil.hdr", "out"])
@pytest.mark.parametrize("dtype", [">u2", "f4", "i1", "f2", "u1"])
def test_spectral_and_gdal_read_back_what_is_written(tmp_path, name, dtype):
    cube = hemo.Cube(VALUES.astype(dtype), [500, 600.25, 700], gains=[1, 2, 3], no_data=7)
    header, data = hemo.write_cube(tmp_path / name, cube)
    peer = spectral.envi.open(header, data)
    assert np.array_equal(peer.open_memmap(), VALUES)
    assert peer.bands.centers == [500, 600.25, 700]
    with rasterio.open(data) as gdal:
        assert np.array_equal(gdal.read().transpose(1, 2, 0), VALUES)
        assert (gdal.scales, gdal.nodata) == ((1, 2, 3), 7)
    np.testing.assert_array_equal(hemo.open_cube(header).read(), cube.read())


def test_many_blocks_and_many_bands(tmp_path):
    values = np.random.default_rng(0).integers(0, 999, (70, 40, 2000), dtype="u2")
    _, data = hemo.write_cube(tmp_path / "a.bsq", hemo.Cube(values, np.linspace(400, 1000, 2000)))
    with rasterio.open(data) as gdal:
        assert np.array_equal(gdal.read(2000), values[..., -1])
        assert float(gdal.tags(2000)["wavelength"]) == 1000


def test_a_calibrated_cube_is_saved_as_reflectance(tmp_path):
    cube = hemo.calibrate(hemo.Cube(VALUES), hemo.Cube(np.full_like(VALUES, 100)))
    header, _ = hemo.write_cube(tmp_path / "a.hdr", cube)
    np.testing.assert_allclose(hemo.open_cube(header).data, VALUES / 100, rtol=1e-6)


def test_class_maps(tmp_path):
    labels = np.array([[0, 1], [2, 1]])
    classes = ClassMap(
        labels, ("none", "a, b}\nlines = 9"), np.array([[0, 0, 0], [255, 0, 0], [0, 0, 9]])
    )
    _, data = write_class_map(tmp_path / "a.hdr", classes)
    with rasterio.open(data) as gdal:
        assert np.array_equal(gdal.read(1), labels)
        assert gdal.colormap(1)[1] == (255, 0, 0, 255)
    names = spectral.open_image(str(tmp_path / "a.hdr")).metadata["class names"]
    assert names == ["none", "a b lines = 9", "Class 2"]


def test_overwrite_is_required_and_never_replaces_the_original(tmp_path):
    header = write_envi(tmp_path / "a.img", gps="52.1, 4.3")
    cube = hemo.open_cube(header)
    with pytest.raises(hemo.HemoError, match="original"):
        hemo.write_cube(header, cube, overwrite=True)
    copy, _ = hemo.write_cube(tmp_path / "b.hdr", cube)
    assert "52.1" not in copy.read_text()
    other = replace(cube, data=VALUES + 1, source=None)
    with pytest.raises(hemo.HemoError, match="already exists"):
        hemo.write_cube(copy, other)
    hemo.write_cube(copy, other, overwrite=True)
    assert np.array_equal(hemo.open_cube(copy).data, VALUES + 1)


def test_failed_write_leaves_no_files(tmp_path):
    def fail(step, done):
        raise OSError(28, "No space left on device")

    with pytest.raises(hemo.HemoError, match="No space"):
        hemo.write_cube(tmp_path / "a.hdr", hemo.Cube(VALUES), progress=fail)
    assert not list(tmp_path.iterdir())
