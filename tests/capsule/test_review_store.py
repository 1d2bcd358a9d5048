import hashlib
import json
import os
import shutil
import sys
import zlib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import napari_hemo as hemo
from napari_hemo.capsule.review_store import (
    get_store_directory,
    load_stored_screening,
    merge_stored_review,
    store_review,
)

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.fixture
def frames(study, tmp_path):
    """Frames of equal size, so that only their content tells two studies apart."""
    (directory := tmp_path / "frames").mkdir()
    for number in range(40):
        Image.fromarray(study.frame(number)[::4, ::4]).save(directory / f"{number}.bmp")
    return directory


def scan_in_window(path, **options):
    return merge_stored_review(hemo.capsule.scan(path, **options))


def get_verdicts(path):
    stored = load_stored_screening(hemo.open_study(path))
    return stored and {verdict.seen: verdict.verdict for verdict in stored.review.verdicts}


def test_a_review_attaches_only_to_identical_frames(frames, tmp_path):
    store_review(scan_in_window(frames).judge(25, "accepted"))
    copy = Path(shutil.copytree(frames, tmp_path / "copy"))
    (copy / "Thumbs.db").write_bytes(b"cache")
    assert get_verdicts(copy) == {25: "accepted"}
    shutil.copy(copy / "0.bmp", copy / "27.bmp")
    assert get_verdicts(copy) is None


def test_two_windows_lose_nothing(frames):
    first, second = scan_in_window(frames), scan_in_window(frames, method="paper")
    store_review(first := first.judge(25, "accepted").with_landmark("a", 1).with_landmark("b", 2))
    store_review(second.with_options(threshold=9).judge(3, "accepted").with_landmark("c", 3))
    store_review(first.judge(25, "rejected").with_landmark("b", None))
    stored = load_stored_screening(hemo.open_study(frames))
    assert get_verdicts(frames) == {3: "accepted", 25: "rejected"}
    assert stored.review.landmarks == {"a": 1, "c": 3}
    assert stored.scores == pytest.approx(first.scores)


def test_two_windows_keep_both_conclusions_and_every_annotation(frames):
    first, second = scan_in_window(frames), scan_in_window(frames)
    mask = np.eye(40, dtype=np.uint8)
    store_review(first := first.with_conclusion("Draft.").with_finding(25, "clot", "Dark."))
    store_review(second.with_conclusion("Normal.").with_mask(3, mask).with_timestamps(range(40)))
    store_review(first.with_conclusion("Final."))
    stored = load_stored_screening(hemo.open_study(frames))
    assert stored.conclusion == "Normal.\nFinal."
    assert stored.get_finding(25) == ("clot", "Dark.")
    assert np.array_equal(stored.mask(3), mask)
    assert stored.times_s[-1] == 39


def test_undo_removes_only_its_own_edit_from_the_store(frames):
    first, second = scan_in_window(frames), scan_in_window(frames)
    store_review(first := first.judge(25, "accepted"))
    store_review(second.judge(3, "accepted"))
    store_review(first.undo())
    assert get_verdicts(frames) == {3: "accepted"}


def test_a_review_of_a_newer_version_is_left_intact(frames):
    store_review(scan_in_window(frames).judge(25, "accepted"))
    record = next(get_store_directory().glob("*/run.json"))
    content = record.read_text().replace('"review_version": 3', '"review_version": 4')
    record.write_text(content)
    with pytest.raises(hemo.HemoError, match="newer"):
        store_review(hemo.capsule.scan(frames))
    assert record.read_text() == content


def test_store_version_3_has_every_annotation(tmp_path, monkeypatch):
    root = shutil.copytree(FIXTURES / "review_store_v3/reviews", tmp_path / "store")
    monkeypatch.setenv("HEMO_REVIEWS", str(root))
    stored = load_stored_screening(hemo.open_study(FIXTURES / "review_store_v1/frames"))
    assert stored.get_finding(5) == ("clot", "Adherent.")
    assert stored.conclusion == "One clot."
    assert stored.mask(5).sum() == 12
    assert stored.times_s.tolist() == [frame**2 for frame in range(10)]


def test_two_scripts_update_one_result(frames, tmp_path):
    directory = hemo.capsule.scan(frames).save(tmp_path / "out")
    first, second = hemo.load(directory), hemo.load(directory)
    first.judge(25, "rejected").update(directory)
    second.judge(3, "accepted").update(directory)
    assert sorted(hemo.load(directory).events["verdict"]) == ["accepted", "rejected"]


@pytest.mark.parametrize("damage", [Path.unlink, lambda path: path.write_text("frame\n0\n")])
def test_damaged_scores_lose_no_verdict(damage, frames):
    store_review(scan_in_window(frames).judge(25, "accepted"))
    damage(next(get_store_directory().glob("*/frames.csv")))
    with pytest.raises(hemo.HemoError):
        get_verdicts(frames)
    store_review(scan_in_window(frames).judge(3, "accepted"))
    assert get_verdicts(frames) == {25: "accepted", 3: "accepted"}


def test_a_damaged_record_is_set_aside(frames):
    store_review(scan_in_window(frames).judge(25, "accepted"))
    record = next(get_store_directory().glob("*/run.json"))
    record.write_text(record.read_text()[:-9])
    store_review(scan_in_window(frames))
    assert "accepted" in next(get_store_directory().glob("*.damaged-*/events.csv")).read_text()


@pytest.mark.parametrize("version", ["v1", "v2", "v3"])
def test_a_released_store_opens(version, tmp_path, monkeypatch):
    root = Path(shutil.copytree(FIXTURES / f"review_store_{version}/reviews", tmp_path / "store"))
    frames = Path(shutil.copytree(FIXTURES / "review_store_v1/frames", tmp_path / "frames"))
    monkeypatch.setenv("HEMO_REVIEWS", str(root))
    other = Path(shutil.copytree(frames, tmp_path / "other"))
    content = (other / "1.jpg").read_bytes()
    (other / "1.jpg").write_bytes(content[:-9] + bytes([content[-9] ^ 1]) + content[-8:])
    (frames / "Thumbs.db").write_bytes(b"cache")
    assert get_verdicts(other) is None
    assert get_verdicts(frames) == get_verdicts(frames) == {5: "accepted"}
    assert load_stored_screening(hemo.open_study(frames)).review.landmarks == {"first duodenal": 2}
    assert len(list(root.iterdir())) == 1


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no POSIX modes")
@pytest.mark.parametrize("exists", [False, True])
def test_the_store_is_private(exists, frames, tmp_path, monkeypatch):
    monkeypatch.setenv("HEMO_REVIEWS", str(root := tmp_path / "store"))
    if exists:
        root.mkdir(0o755)
    store_review(scan_in_window(frames))
    assert [os.stat(path).st_mode & 0o077 for path in (root, *root.iterdir())] == [0, 0]  # noqa: PTH116


def create_released_store(directory, monkeypatch, extra_name):
    """Return frames and their review in the first layout, whose digest covers `extra_name`."""
    root = Path(shutil.copytree(FIXTURES / "review_store_v1/reviews", directory / "store"))
    frames = Path(shutil.copytree(FIXTURES / "review_store_v1/frames", directory / "frames"))
    monkeypatch.setenv("HEMO_REVIEWS", str(root))
    (frames / extra_name).write_bytes(b"first")
    contents = {path.name: path.read_bytes() for path in sorted(frames.iterdir())}
    lines = (f"{hashlib.sha256(data).hexdigest()}  {name}\n" for name, data in contents.items())
    (record_path,) = root.glob("*/run.json")
    record = json.loads(record_path.read_text())
    record["inputs"]["files"][0] |= {
        "path": str(frames),
        "bytes": sum(map(len, contents.values())),
        "names_crc": zlib.crc32("/".join(contents).encode()),
        "sha256": hashlib.sha256("".join(lines).encode()).hexdigest(),
    }
    record_path.write_text(json.dumps(record))
    return frames, record_path.parent


def test_a_released_review_survives_added_files(tmp_path, monkeypatch):
    frames, _ = create_released_store(tmp_path, monkeypatch, "notes.txt")
    for name in ("Thumbs.db", "letter.txt"):
        (frames / name).write_bytes(b"added")
    assert get_verdicts(frames) == {5: "accepted"}


@pytest.mark.parametrize("is_moved", [False, True])
def test_an_unverifiable_review_is_reported(is_moved, tmp_path, monkeypatch):
    frames, review_directory = create_released_store(tmp_path, monkeypatch, "Thumbs.db")
    (frames / "Thumbs.db").write_bytes(b"second")
    if is_moved:
        frames = Path(shutil.move(frames, tmp_path / "archive/frames"))
    with pytest.raises(hemo.HemoError, match="An earlier review") as error:
        get_verdicts(frames)
    assert str(review_directory) in str(error.value)
    screening = scan_in_window(frames)
    assert not screening.review.verdicts
    assert review_directory.name in screening.summary
    assert len(hemo.load(review_directory).review.verdicts) == 1
