import numpy as np
import pandas as pd
import pytest
from PIL import Image

import napari_hemo as hemo
from napari_hemo.cli import main
from napari_hemo.spatter.conditions import (
    compute_errors_by_condition,
    get_group_ids,
    match_conditions,
    read_conditions,
)
from napari_hemo.spatter.validation import Validation


@pytest.fixture
def pattern(tmp_path):
    (tmp_path / "impact").mkdir()
    Image.new("L", (40, 40), 255).save(tmp_path / "impact/1.png")
    return hemo.spatter.measure(tmp_path / "impact/1.png")


@pytest.mark.parametrize("name", ["1", "1.png", "impact/1", "impact\\1.png"])
def test_a_row_matches_by_name_or_path(pattern, tmp_path, name):
    (tmp_path / "groups.csv").write_text(
        f"Trials;;\nFile;Group;Speed\ngunshot/1.png;a;1\n{name};b;2,5\n"
    )
    rows = read_conditions(tmp_path / "groups.csv")
    assert match_conditions(pattern, rows) == {"group": "b", "speed": "2,5"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "must have the columns"),
        ("name,distance\n1,30", "must have the columns"),
        ("name,group,group\n1,a,b", "duplicate column"),
        ("name,group\n1,a\n1,b", "line 3 lists"),
        ("name,group\n1,a,b", "more cells"),
        ("name,group\n2,a", "does not list"),
    ],
)
def test_an_invalid_table_raises_hemo_error(pattern, tmp_path, text, message):
    (tmp_path / "groups.csv").write_text(text)
    with pytest.raises(hemo.HemoError, match=message):
        match_conditions(pattern, read_conditions(tmp_path / "groups.csv"))


def test_distance_is_read_from_the_sidecar(pattern, tmp_path):
    (tmp_path / "impact/1.txt").write_bytes(b"24 \xb1 1 C\r\nx_o=34.5 cm\r\nx_t=4.5 cm\r\n")
    assert match_conditions(pattern, None) == {"distance_cm": "30"}


def test_patterns_without_a_group_are_separate():
    group_ids = get_group_ids(pd.DataFrame([{"group": "a"}, {}, {"group": "A"}, {}]))
    assert group_ids[0] == group_ids[2]
    assert len(set(group_ids)) == 3


def test_errors_are_counted_by_level():
    table = pd.DataFrame(
        {"hypothesis": "gunshot", "is_first": True, "log10_lr": [1, 1, 1, 1, 0, -0.1, -1, -1, 1]}
    )
    conditions = pd.DataFrame(
        {"distance": [str(20 * n) for n in range(1, 10)], "gun": ["rifle"] * 7 + [np.nan, "pistol"]}
    )
    errors = compute_errors_by_condition(conditions, Validation(table))
    assert errors.drop(columns="hypothesis").to_numpy().tolist() == [
        ["distance", "20 to 60", 3, 3, 0, 0],
        ["distance", "80 to 120", 3, 1, 2, 0],
        ["distance", "140 to 180", 3, 1, 0, 2],
        ["gun", "pistol", 1, 1, 0, 0],
        ["gun", "rifle", 7, 4, 2, 1],
    ]


@pytest.mark.slow
def test_groups_survive_saving_reporting_and_rerunning(population_directories, tmp_path):
    rows = [
        f"{name}{index},={name}{index // 2},0{30 * (1 + index % 2)}"
        for name in population_directories
        for index in range(9)
    ]
    table, output_directory = tmp_path / "groups.csv", tmp_path / "reference"
    table.write_text("\n".join(["name,group,distance_cm", *rows]))
    arguments = *population_directories.values(), "--groups", table, "--out", output_directory
    assert main(["spatter", "reference", *map(str, arguments), "--report"]) == 0
    reference = hemo.spatter.load_reference(output_directory)
    assert "each of 10 groups" in reference.summary
    assert reference.errors_by_condition["patterns"].tolist() == [5, 4, 5, 4]
    page = (output_directory / "report.html").read_text(encoding="utf-8")
    assert "Ratios of impact patterns by distance_cm" in page
    table.unlink()
    assert hemo.rerun(output_directory).differences == []


@pytest.mark.slow
def test_too_few_groups_raise_hemo_error(population_directories):
    groups = {f"{name}{index}": index // 3 for name in population_directories for index in range(9)}
    with pytest.raises(hemo.HemoError, match="has 3 groups"):
        hemo.spatter.reference(population_directories, groups)
