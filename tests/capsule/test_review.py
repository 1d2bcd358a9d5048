"""A reader's edits: their effect on the tables and the report, and their persistence."""

import shutil
from datetime import timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tifffile

import napari_hemo as hemo

MASK = np.pad(np.ones((20, 20), np.uint8), 70)
EDITS = {
    "verdict": lambda screening: screening.judge(70, "accepted"),
    "finding": lambda screening: screening.with_finding(70, "clot"),
    "comment": lambda screening: screening.with_finding(70, comment="=1+1 <b>dark</b>"),
    "conclusion": lambda screening: screening.with_conclusion("One <i>clot</i>."),
    "landmark": lambda screening: screening.with_landmark("first duodenal", 10),
    "mask": lambda screening: screening.with_mask(70, MASK),
    "timestamps": lambda screening: screening.with_timestamps(np.arange(120) ** 2),
}


@pytest.fixture(scope="module")
def screening(video):
    return hemo.capsule.scan(video)


@pytest.fixture(scope="module")
def reviewed(screening):
    for edit in EDITS.values():
        screening = edit(screening)
    return screening.with_landmark("first gastric", 2).with_landmark("first caecal", 110)


def test_frames_csv_has_the_verdict_and_the_final_label(screening, tmp_path):
    directory = screening.save(tmp_path / "out")
    hemo.load(directory).judge(70, "rejected").judge(5, "accepted").update(directory)
    table = pd.read_csv(directory / "frames.csv", keep_default_na=False)
    columns = ["flagged", "verdict", "label", "bleeding"]
    assert table.loc[[5, 6, 25, 70], columns].to_numpy().tolist() == [
        [False, "accepted", "bleeding", True],
        [False, "", "normal", False],
        [True, "", "bleeding", True],
        [True, "rejected", "normal", False],
    ]
    assert screening.mask(70).any()
    assert not hemo.load(directory).mask(70).any()


@pytest.mark.parametrize("name", EDITS)
def test_each_edit_blocks_an_overwrite_and_can_be_undone(screening, name, tmp_path):
    edited = EDITS[name](screening)
    directory = edited.save(tmp_path / "out")
    with pytest.raises(hemo.HemoError, match="holds edits"):
        screening.save(directory, overwrite=True)
    assert hemo.load(directory).review == edited.review != screening.review
    edited.undo().save(directory, overwrite=True)
    assert hemo.load(directory).review == screening.review


def test_a_rerun_keeps_every_edit(reviewed, tmp_path):
    rerun = hemo.rerun(reviewed.save(tmp_path / "out"))
    assert rerun.is_same, rerun.summary
    assert rerun.result.review == reviewed.review
    assert "'=1+1" in (tmp_path / "out/events.csv").read_text()


def test_transit_times_and_positions_use_the_timestamps(reviewed):
    assert reviewed.transit_times == {
        "gastric": timedelta(seconds=10**2 - 2**2),
        "small bowel": timedelta(seconds=110**2 - 10**2),
    }
    assert reviewed.events["position_percent"][0] == pytest.approx(40)
    assert list(reviewed.with_landmark("first caecal", 5).transit_times) == ["gastric"]
    assert reviewed.with_timestamps(None).transit_times == {}


def test_the_report_has_the_clinical_content_as_text(reviewed, tmp_path):
    noted = reviewed.judge(25, "rejected").with_finding(25, comment="Only a fold.")
    page = hemo.write_report(noted, tmp_path / "report.html").read_text(encoding="utf-8")
    for expected in (
        "Conclusion: One &lt;i&gt;clot&lt;/i&gt;.",
        "Gastric transit time: 0:01:36. Small bowel transit time: 3:20:00.",
        "<figcaption>Accepted, clot: 1:21:40 (frame 70), at 40% of small bowel transit. =1+1 &lt;b",
        "not an accepted event: Only a fold.",
    ):
        assert expected in page
    assert page.count("data:image/jpeg") == 1


def test_saved_masks_include_corrections(reviewed, tmp_path):
    masks = tifffile.imread(reviewed.save_masks(tmp_path / "masks.tif"))
    assert masks.shape == (120, 160, 160)
    assert np.array_equal(masks[70], MASK)
    assert np.array_equal(masks[25], reviewed.mask(25))
    assert not np.array_equal(reviewed.with_mask(70, None).mask(70), MASK)


@pytest.mark.parametrize(
    "edit",
    [
        lambda screening: screening.undo(),
        lambda screening: screening.judge(120, "accepted"),
        lambda screening: screening.judge(1.5, "accepted"),
        lambda screening: screening.judge(1, "maybe"),
        lambda screening: screening.with_mask(1, np.ones((3, 3))),
        lambda screening: screening.with_conclusion(None),
        lambda screening: screening.with_timestamps([0, 1]),
        lambda screening: screening.with_timestamps(["a"] * 120),
    ],
)
def test_invalid_edit_raises_hemo_error(screening, edit):
    with pytest.raises(hemo.HemoError):
        edit(screening)


@pytest.mark.parametrize("name", ["v2", "v3", "models_v3"])
def test_a_released_result_keeps_its_verdicts_through_a_new_edit(name, tmp_path):
    fixture = Path(__file__).parents[1] / "fixtures" / name / "screening"
    directory = shutil.copytree(fixture, tmp_path / "copy")
    released = hemo.load(directory)
    released.with_conclusion("Reviewed again.").update(directory)
    upgraded = hemo.load(directory)
    assert upgraded.review.verdicts == released.review.verdicts != ()
    assert upgraded.frames["verdict"][2] == "accepted"
    assert upgraded.conclusion == "Reviewed again."


def test_landmark_spelling_does_not_affect_transit_times(screening):
    marked = screening.with_options(capture_rate=2).with_landmark("First Duodenal", 10)
    marked = marked.with_landmark("first cecal", 110).with_landmark("Polyp", 50)
    assert marked.transit_times == {"small bowel": timedelta(seconds=50)}
    remaining = marked.with_landmark("first cecal", None).review.landmarks
    assert remaining == {"first duodenal": 10, "Polyp": 50}


def test_shown_frames_may_be_a_table_column(screening):
    shown = pd.Series([24, 25, 26])
    judged = screening.judge(25, "rejected", shown=shown)
    assert judged.frames.query("verdict == 'rejected'")["frame"].tolist() == [24, 25, 26]


def test_a_timestamp_column_named_times_has_no_unit(screening, tmp_path):
    (table := tmp_path / "times.csv").write_text("\n".join(["Times", *map(str, range(120))]))
    with pytest.raises(hemo.HemoError, match="no unit"):
        screening.with_timestamps(table)
