import shutil

import numpy as np
import pytest

import napari_hemo as hemo
from napari_hemo.capsule.dataset_sources import as_labelled_frames
from napari_hemo.io.video import write_video


@pytest.fixture(scope="module")
def screening(video):
    return hemo.capsule.scan(video)


@pytest.fixture(scope="module")
def reviewed(screening):
    """The bleed at frames 20 to 29 is flagged and has no verdict."""
    for index, verdict in {70: "accepted", 101: "accepted", 5: "rejected", 45: "rejected"}.items():
        screening = screening.judge(index, verdict)
    return screening


@pytest.mark.parametrize("relative_path", ["", "result", "result/frames.csv"])
def test_only_frames_with_a_verdict_are_labels(reviewed, tmp_path, relative_path):
    reviewed.save(tmp_path / "result", pictures=False)
    dataset = as_labelled_frames(tmp_path / relative_path)
    actual = dict(zip([view.frame_index for view in dataset.frames], dataset.bleeding, strict=True))
    assert actual == {5: False, 45: False} | dict.fromkeys([70, 100, 101, 102, 103], True)


def test_training_on_a_review_uses_corrected_masks_and_can_be_rerun(reviewed, study, tmp_path):
    mask = study.footage.blood(70) > 0.5
    directory = reviewed.with_mask(70, mask).save(tmp_path / "result", pictures=False)
    assert np.array_equal(as_labelled_frames(directory).read_frame(2)[1], mask)
    model = hemo.capsule.train(directory, steps=10)
    assert "Adapted the bundled model to 7 frames" in model.summary
    assert hemo.rerun(model.save(tmp_path / "model")).is_same


def test_accepted_frame_labels_only_its_flagged_view(study, tmp_path):
    frames = [np.hstack([study.frame(index), study.frame(index + 10)]) for index in range(16)]
    screening = hemo.capsule.scan(write_video(tmp_path / "pair.mp4", frames))
    directory = screening.judge(12, "accepted").judge(2, "rejected").save(tmp_path / "result")
    dataset = as_labelled_frames(directory)
    labels = zip(dataset.frames, dataset.bleeding, strict=True)
    assert {(view.view_index, label) for view, label in labels} == {
        (0, False),
        (1, False),
        (1, True),
    }


def test_unreviewed_result_raises_hemo_error(screening, tmp_path):
    with pytest.raises(hemo.HemoError, match="no accepted or rejected frames"):
        hemo.capsule.train(screening.save(tmp_path / "result", pictures=False))


def test_result_without_its_study_raises_hemo_error(video, tmp_path):
    shutil.copy(video, path := tmp_path / "study.mp4")
    directory = hemo.capsule.scan(path).judge(70, "accepted").save(tmp_path / "result")
    path.unlink()
    with pytest.raises(hemo.HemoError, match="moved or changed"):
        hemo.capsule.train(directory)
