import cv2
import numpy as np
import pandas as pd
import pytest
from PIL import Image

import napari_hemo as hemo
from napari_hemo.evaluation.overlap import compute_mask_dice
from napari_hemo.io.video import write_video


@pytest.fixture(scope="module")
def screening(video):
    return hemo.capsule.scan(video, capture_rate=2)


def test_bleeds_rank_as_top_events_even_for_a_single_frame(study, screening):
    best = screening.events.head(3).sort_values("first_frame")
    assert best[["first_frame", "last_frame"]].to_numpy().tolist() == [
        [20, 29],
        [70, 70],
        [100, 103],
    ]
    assert best["time_s"].tolist()[1] == 35
    assert compute_mask_dice(screening.mask(70) == 1, study.footage.blood(70) > 0.3) > 0.7


def test_the_thread_count_changes_nothing(video, screening, monkeypatch):
    monkeypatch.setenv("HEMO_THREADS", "1")
    assert np.array_equal(hemo.capsule.scan(video).scores, screening.scores)


@pytest.mark.parametrize("colour", [(0, 0, 0), (255, 255, 255), (30, 30, 120), (150, 20, 20)])
def test_borders_text_and_size_do_not_move_the_score(study, colour):
    frames = [study.frame(number) for number in (5, 25, 50, 70)]
    outside = np.hypot(*np.indices((160, 160)) - 79.5) > 78.5
    changed = []
    for frame in frames:
        bordered = np.full((200, 260, 3), colour, np.uint8)
        bordered[20:180, 50:210] = np.where(outside[..., None], colour, frame)
        cv2.putText(bordered, "BLOOD", (2, 14), cv2.FONT_HERSHEY_PLAIN, 1, (200, 0, 0), 2)
        changed.append(cv2.resize(bordered, None, fx=2.5, fy=2.5))
    assert hemo.capsule.scan(changed).scores == pytest.approx(
        hemo.capsule.scan(frames).scores, abs=0.6
    )


def test_exported_images_exclude_pixels_outside_the_field(study, screening, tmp_path):
    assert study.frame(70)[:12, :30].max() > 150
    image = np.asarray(Image.open(screening.save(tmp_path / "out") / "frame_000070.png"))
    assert image[:12, :25].max() < 30
    assert image[60:100, 60:100].mean() > 40


def test_frames_that_were_not_examined_are_never_normal(study, tmp_path):
    for number in range(5):
        Image.fromarray(study.frame(number)).save(tmp_path / f"{number}.png")
    (tmp_path / "1.png").write_bytes(b"broken")
    Image.fromarray(study.frame(2)).convert("L").save(tmp_path / "2.png")
    Image.fromarray(study.frame(3) // 20).save(tmp_path / "3.png")
    result = hemo.capsule.scan(tmp_path)
    assert result.frames["status"].tolist() == [
        "examined",
        "unreadable",
        "grey",
        "too dark",
        "examined",
    ]
    assert result.frames["bleeding"].isna().tolist() == [False, True, True, True, False]
    assert "Not examined (unreadable): frames 1." in result.summary
    saved = pd.read_csv(result.save(tmp_path / "out") / "frames.csv")
    assert saved["bleeding"].isna().sum() == 3
    assert hemo.load(tmp_path / "out").summary == result.summary


def test_a_truncated_video_keeps_what_was_scanned(video, screening, tmp_path):
    (tmp_path / "cut.mp4").write_bytes(video.read_bytes()[: video.stat().st_size // 2])
    result = hemo.capsule.scan(tmp_path / "cut.mp4")
    assert result.frames["bleeding"][20:30].all()
    assert result.frames["bleeding"][90:].isna().all()
    assert len(result.frames) == 120
    assert "-119" in result.summary


def test_grey_video_is_refused(study, tmp_path):
    frames = (frame[..., [1, 1, 1]].copy() for frame in study.footage.read(0, 10))
    with pytest.raises(hemo.HemoError, match="is grey"):
        hemo.capsule.scan(write_video(tmp_path / "grey.mp4", frames))


def test_review_persists_after_threshold_change_and_save(screening, tmp_path):
    reviewed = screening.judge(70, "accepted").judge(22, "rejected")
    reviewed = reviewed.with_landmark("first duodenal", 50).with_landmark("first caecal", 90)
    strict = hemo.load(reviewed.with_options(threshold=99).save(tmp_path / "out"))
    assert strict.events[["peak_frame", "verdict", "position_percent"]].to_numpy().tolist() == [
        [70, "accepted", 50]
    ]
    verdicts = strict.with_options(threshold=-99).frames.groupby("verdict").groups
    assert verdicts["rejected"].tolist() == list(range(20, 30))
    assert verdicts["accepted"].tolist() == [70]
    assert np.array_equal(strict.scores, screening.scores)
    assert np.array_equal(strict.mask(70), screening.mask(70))


def add_title_bar(frame):
    return np.concatenate([np.full((14, *frame.shape[1:]), (40, 60, 130), np.uint8), frame])


LAYOUTS = {
    "title bar": add_title_bar,
    "side bars": lambda frame: np.pad(
        np.maximum(frame, 45 * (frame.max(2, keepdims=True) < 9)), ((0, 0), (30, 30), (0, 0))
    ).astype(np.uint8),
    "ruled": lambda frame: np.pad(frame, ((2, 2), (2, 2), (0, 0)), constant_values=200),
    "off centre": lambda frame: np.pad(frame, ((30, 30), (130, 5), (0, 0))),
    "no border": lambda frame: frame[30:130, 30:130].copy(),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("as_video", [False, True])
def test_text_overlay_is_cropped_for_every_border_layout(study, layout, as_video, tmp_path):
    frames = [cv2.resize(LAYOUTS[layout](study.frame(n)), None, fx=2, fy=2) for n in (5, 25, 50)]
    for frame in frames:
        cv2.putText(frame, "DOE", (6, 16), cv2.FONT_HERSHEY_PLAIN, 0.8, (0, 255, 0))
    result = hemo.capsule.scan(write_video(tmp_path / "a.mp4", frames) if as_video else frames)
    assert result.frames["bleeding"].tolist() == [False, True, False]
    image = result.picture(1).astype(int)
    assert (image[..., 1] - image[..., 0]).max() < 40


def test_renaming_a_frame_detaches_the_result_from_its_study(study, tmp_path):
    (frames := tmp_path / "frames").mkdir()
    for number in range(3):
        Image.fromarray(study.frame(number)).save(frames / f"{number}.png")
    saved = hemo.capsule.scan(frames).save(tmp_path / "out")
    assert hemo.load(saved).study is not None
    (frames / "0.png").rename(frames / "9.png")
    assert hemo.load(saved).study is None
