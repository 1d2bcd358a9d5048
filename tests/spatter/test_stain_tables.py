import numpy as np
import pandas as pd
import pytest

import napari_hemo as hemo
from napari_hemo.runs.dispatch import open_path
from napari_hemo.spatter import read_stain_table, reconstruct_scene

SOURCE = np.array([40.0, 55.0, 120.0])


def trace_stains(normal_axis, count, seed):
    """Return positions on a coordinate plane, unit velocities from SOURCE, and impact angles."""
    positions = SOURCE + np.random.default_rng(seed).uniform(-40, 50, (count, 3))
    positions[:, normal_axis] = 0
    velocities = (positions - SOURCE) / np.linalg.norm(positions - SOURCE, axis=1, keepdims=True)
    return positions, velocities, np.degrees(np.arcsin(-velocities[:, normal_axis]))


@pytest.fixture
def hemospat_table():
    parts = []
    for axis, name in enumerate(("Front Wall", "Left Wall")):
        positions, velocities, angles = trace_stains(axis, 10, axis)
        columns = {"Project": "p", "Pattern": "one", "Stain": [f"{axis}-{n}" for n in range(10)]}
        columns |= {f"Location {n}": values for n, values in zip("xyz", positions.T, strict=True)}
        columns |= {
            "Surface": name,
            "M axis (mm)": 4.0,
            "m axis (mm)": 4 * np.sin(np.radians(angles)),
        }
        columns |= {"alpha": angles, "beta": 0, "gamma": 0}
        intersections = (positions - 200 * velocities).T
        columns |= {
            f"Intersect {n}": values for n, values in zip("xyz", intersections, strict=True)
        }
        parts.append(pd.DataFrame(columns))
    return pd.concat(parts).round(1)


def test_a_hemospat_table_gives_its_source_and_reruns(hemospat_table, tmp_path):
    hemospat_table.to_csv(tmp_path / "case.csv", index=False)
    table = read_stain_table(tmp_path / "case.csv")
    assert table[["normal_x", "normal_y", "normal_z"]].drop_duplicates().to_numpy().tolist() == [
        [1, 0, 0],
        [0, 1, 0],
    ]
    scene = reconstruct_scene(table, trajectories="straight")
    assert scene.origins[0].position_cm == pytest.approx(SOURCE, abs=0.3)
    scene.exclude([("Left Wall", "1-3")]).save(tmp_path / "saved")
    assert hemo.rerun(tmp_path / "saved").is_same
    assert open_path(tmp_path / "case.csv").origins[0].contains(SOURCE)
    # A changed table is no longer the file's, so a rerun must not read the file in its place.
    reconstruct_scene(table.iloc[2:]).save(tmp_path / "subset")
    assert hemo.rerun(tmp_path / "subset").is_same


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
def test_a_spreadsheets_form_of_a_table_reads_the_same(hemospat_table, tmp_path, suffix):
    hemospat_table.to_csv(tmp_path / "clean.csv", index=False)
    path = tmp_path / f"saved.{suffix}"
    if suffix == "xlsx":
        hemospat_table.to_excel(path, index=False, startrow=2)
    else:
        path.write_text(
            "Case 7\n\n" + hemospat_table.to_csv(sep=";", decimal=",", index=False).upper()
        )
    numbers = [
        read_stain_table(file).select_dtypes("number") for file in (path, tmp_path / "clean.csv")
    ]
    pd.testing.assert_frame_equal(*numbers)
    assert isinstance(open_path(path), hemo.spatter.Scene)


@pytest.mark.parametrize("sense", [1, -1])
def test_a_faro_table_in_metres_gives_its_source_under_either_sense_of_gamma(tmp_path, sense):
    positions, velocities, angles = trace_stains(0, 20, 0)
    gammas = np.degrees(np.arctan2(velocities[:, 2], sense * velocities[:, 1])) % 360
    columns = {"#": "1-Jan", **dict(zip("Xyz", positions.T / 100, strict=True))}
    columns |= {"Length": 0.004, "Width": 0.003, "Gamma": gammas, "Alpha": angles}
    columns |= {"Description": "", "Exclude": ["True"] + [""] * 19}
    pd.DataFrame(columns).to_csv(tmp_path / "faro.csv", index=False)
    with pytest.raises(hemo.HemoError, match="give `unit`"):
        read_stain_table(tmp_path / "faro.csv")
    scene = reconstruct_scene(
        read_stain_table(tmp_path / "faro.csv", unit="m"), trajectories="straight"
    )
    assert scene.origins[0].position_cm == pytest.approx(SOURCE, abs=0.3)
    assert scene.stains["label"].is_unique
    assert scene.stains["used"].tolist() == [False] + [True] * 19


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("alpha", 120, "line 2: the size must be positive, and alpha"),
        ("Location y", "n/a", "line 2: y must be a number"),
        ("Intersect x", -50, "fit no plane"),
    ],
)
def test_a_faulty_table_raises_hemo_error(hemospat_table, tmp_path, column, value, message):
    table = hemospat_table.astype(object)
    table.iloc[:4, table.columns.get_loc(column)] = value
    table.to_csv(tmp_path / "case.csv", index=False)
    with pytest.raises(hemo.HemoError, match=message):
        read_stain_table(tmp_path / "case.csv")


@pytest.mark.parametrize(
    ("name", "count", "surface_count"), [("Ink_Trial", 45, 4), ("FARO_Trial_10", 37, 2)]
)
def test_real_cast_off_has_no_origin(data, name, count, surface_count):
    table = read_stain_table(data / f"spatter/castoff/{name}.csv")
    assert (len(table), table["surface"].nunique()) == (count, surface_count)
    assert "cast-off" in reconstruct_scene(table).summary
    for column in ("surface", "pattern"):
        for _, stains in table.groupby(column):
            assert reconstruct_scene(stains).origins == ()
