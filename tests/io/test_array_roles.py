"""The scene, its wavelengths and its band axis in files that hold several arrays."""

import h5py
import numpy as np
import pytest
import scipy.io
import tifffile

import napari_hemo as hemo

NM = np.arange(400.0, 461, 10)
VALUES = np.random.default_rng(0).integers(100, 900, (9, 12, len(NM)), np.uint16)
# The first and the last axis both have one entry for each wavelength.
AMBIGUOUS = VALUES[:7].transpose(2, 1, 0).copy()


def write_hdf5(path, datasets):
    with h5py.File(path, "w") as file:
        file.update(datasets)
    return path


@pytest.mark.parametrize(
    ("datasets", "expected"),
    [
        ({"a/wavelength": NM, "b/wavelength": NM + 500}, NM + 500),
        ({"wavelength": NM, "b/wavelength": NM + 500}, NM + 500),
        ({"a/wavelength": NM, "wavelength": NM + 500}, NM + 500),
        ({"a/meta/wl": NM, "b/meta/wl": NM + 500}, NM + 500),
        ({"meta/wl": NM}, NM),
        ({"a/wavelength": NM}, None),
        ({"wavelength": NM, "b/wavelength": NM[1:]}, None),
        ({"b/band": np.arange(200, 207), "b/wavelength": NM}, NM),
        ({"b/band": np.arange(200, 207), "wavelength": NM}, NM),
        ({"b/band": np.arange(200, 207)}, None),
    ],
)
def test_wavelengths_come_from_the_nearest_scope(datasets, expected, tmp_path):
    path = write_hdf5(tmp_path / "a.h5", {"a/cube": VALUES, "b/cube": VALUES} | datasets)
    np.testing.assert_equal(hemo.open_cube(path, variable="b/cube").wavelengths_nm, expected)


def test_own_attribute_precedes_group_and_group_precedes_root_attribute(tmp_path):
    path = write_hdf5(tmp_path / "a.h5", {"a/cube": VALUES, "a/wavelength": NM})
    for group_path, expected in (("/", NM), ("a/cube", NM + 500)):
        with h5py.File(path, "r+") as file:
            file[group_path].attrs["wavelength"] = NM + 500
        np.testing.assert_array_equal(hemo.open_cube(path).wavelengths_nm, expected)


def test_conflicting_wavelengths_are_refused_unless_given(tmp_path):
    path = write_hdf5(tmp_path / "a.h5", {"cube": VALUES, "wavelength": NM, "wl": NM + 500})
    with pytest.raises(hemo.HemoError, match="different wavelengths"):
        hemo.open_cube(path)
    np.testing.assert_array_equal(hemo.open_cube(path, NM + 500).wavelengths_nm, NM + 500)


def test_an_ambiguous_band_axis_is_refused(tmp_path):
    write_hdf5(tmp_path / "a.h5", {"cube": AMBIGUOUS, "wavelength": NM})
    scipy.io.savemat(tmp_path / "a.mat", {"cube": AMBIGUOUS, "wavelength": NM})
    tifffile.imwrite(tmp_path / "a.tif", AMBIGUOUS, metadata={"wavelength": NM.tolist()})
    np.save(tmp_path / "a.npy", AMBIGUOUS)
    for name, wavelengths in (("a.h5", None), ("a.mat", None), ("a.tif", None), ("a.npy", NM)):
        with pytest.raises(hemo.HemoError, match="2 axes fit"):
            hemo.open_cube(tmp_path / name, wavelengths)
    cube, target = hemo.open_cube(tmp_path / "a.npy"), hemo.Spectrum(NM, VALUES[0, 0])
    with pytest.raises(hemo.HemoError, match="2 axes fit"):
        hemo.blood.detect(cube, target, method="spectral-angle", wavelengths_nm=NM)


def test_a_dimension_label_decides_the_band_axis(tmp_path):
    path = write_hdf5(tmp_path / "a.h5", {"cube": AMBIGUOUS, "wavelength": NM})
    with h5py.File(path, "r+") as file:
        file["cube"].dims[0].label = "wavelength"
    np.testing.assert_array_equal(hemo.open_cube(path).data, np.moveaxis(AMBIGUOUS, 0, 2))


@pytest.mark.parametrize("name", ["white_reference", "darkCurrent", "white/data"])
def test_a_larger_reference_is_not_the_scene(name, tmp_path):
    path = write_hdf5(tmp_path / "a.h5", {"scene": VALUES, name: np.ones((20, 12, 7))})
    np.testing.assert_array_equal(hemo.open_cube(path).data, VALUES)
    assert hemo.open_cube(path, variable=name).shape == (20, 12, 7)


def test_a_preview_beside_a_flattened_cube_is_refused(tmp_path):
    flattened = np.random.default_rng(0).random((7, 900))
    path = write_hdf5(tmp_path / "a.h5", {"Y": flattened, "rgb": VALUES[..., :3]})
    with pytest.raises(hemo.HemoError, match="only references or previews"):
        hemo.open_cube(path)


def test_nested_matlab_cubes_precede_a_larger_preview(tmp_path):
    scene, cell = {"cube": VALUES, "wavelength": NM}, np.empty(2, object)
    cell[:] = "label", VALUES
    for variables in ({"hsi": scene}, {"a": {"b": scene}}, {"c": cell, "wl": NM}):
        scipy.io.savemat(tmp_path / "a.mat", variables | {"rgb": np.ones((90, 120, 3))})
        cube = hemo.open_cube(tmp_path / "a.mat")
        np.testing.assert_array_equal(cube.data, VALUES)
        np.testing.assert_array_equal(cube.wavelengths_nm, NM)


def test_a_cube_in_a_matlab_v73_cell(tmp_path):
    with h5py.File(path := tmp_path / "a.mat", "w", userblock_size=512) as file:
        file["#refs#/a"] = VALUES.T
        cell = file.create_dataset("c", (1, 1), h5py.ref_dtype)
        cell[0, 0], cell.attrs["MATLAB_class"] = file["#refs#/a"].ref, np.bytes_("cell")
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file")
    np.testing.assert_array_equal(hemo.open_cube(path).data, VALUES)
