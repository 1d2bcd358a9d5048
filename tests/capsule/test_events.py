"""Events, verdicts and ranking, on frames with prescribed scores."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import napari_hemo as hemo
from napari_hemo.capsule.descriptors import FrameDescriptors


@cache
def scan_scenes():
    """Return a screening of mucosa, blood, bile and a darker mucosa, in that order."""
    study = hemo.simulate.capsule_study(2, side=96, bleeds=[range(1, 2)])
    mucosa, blood = study.frame(0), study.frame(1)
    tinted = [(mucosa * gains).astype(np.uint8) for gains in ((0.8, 1.1, 0.3), (0.7, 0.7, 0.7))]
    return hemo.capsule.scan([mucosa, blood, *tinted], threshold=0)


def create_screening(scores, scenes=0):
    scores, source = np.array(scores, np.float32), scan_scenes()
    values = source.descriptors.values[np.broadcast_to(scenes, scores.shape)]
    return replace(
        source,
        scores=scores,
        status=2 * np.isnan(scores).astype(np.int8),
        names=[str(index) for index in range(len(scores))],
        descriptors=FrameDescriptors(values),
        study=None,
    )


def list_spans(screening):
    return sorted(screening.events[["first_frame", "last_frame"]].to_numpy().tolist())


def list_frames(screening, verdict):
    return np.flatnonzero(screening.frames["verdict"] == verdict).tolist()


@given(
    st.lists(st.sampled_from([-1, -1, -0.1, 0.1, 1, 2, 9, np.nan]), min_size=1, max_size=70),
    st.integers(0, 69),
)
def test_every_flagged_frame_is_in_exactly_one_event(scores, judged_frame):
    screening = create_screening(scores, np.arange(len(scores)) // 9 % 4)
    screening = screening.judge(judged_frame % len(scores), "rejected")
    event_counts = np.zeros(len(scores))
    for event in screening.events.itertuples():
        span = slice(event.first_frame, event.last_frame + 1)
        event_counts[span] += 1
        assert event.score == screening.scores[event.peak_frame] == screening.scores[span].max()
    assert (event_counts[screening.scores > 0] == 1).all()
    assert screening.events["n_frames"].sum() == (screening.scores > 0).sum()


def test_accepting_one_bleed_leaves_a_second_in_the_same_run_unreviewed():
    scores = np.ones(107)
    scores[40:44], scores[50:53] = 9, 7
    screening = create_screening(scores).judge(41, "accepted")
    assert list_frames(screening, "accepted") == [40, 41, 42, 43]
    second = screening.events.iloc[1]
    assert (second.first_frame, second.last_frame, second.verdict) == (50, 52, "unreviewed")
    assert "107 frames flagged" in screening.summary


def test_a_scene_change_splits_a_run_of_equal_scores():
    screening = create_screening(np.ones(12), np.repeat([0, 2, 3], 4))
    assert list_spans(screening) == [[0, 3], [4, 7], [8, 11]]


def test_a_verdict_is_limited_to_25_frames_on_each_side_of_the_peak():
    screening = create_screening(2 - np.abs(np.arange(200) - 75) / 1000)
    assert list_frames(screening.judge(75, "accepted"), "accepted") == list(range(50, 101))


def test_a_verdict_covers_only_contiguous_shown_frames():
    screening = create_screening(np.ones(10))
    partly_judged = screening.judge(4, "accepted", shown={0, 3, 4, 5, 8})
    assert list_frames(partly_judged, "accepted") == [3, 4, 5]
    assert list_spans(partly_judged) == [[0, 2], [3, 5], [6, 9]]
    assert list_spans(partly_judged.judge(0, "accepted").judge(9, "accepted")) == [[0, 9]]


def test_a_rejected_run_that_splits_stays_rejected_only_where_it_was_viewed():
    scores = [3, *[2] * 10, 2.9]
    screening = create_screening(scores).judge(0, "rejected").with_options(threshold=2.5)
    assert screening.events["verdict"].tolist() == ["rejected", "unreviewed"]


def test_reranking_follows_similarity_and_hides_nothing():
    scores, scenes = np.full(60, -1.0), np.zeros(60, int)
    scores[::10], scenes[::10] = [6, 5, 4, 3, 2.1, 2], [2, 2, 1, 2, 3, 1]
    screening = create_screening(scores, scenes)
    assert screening.events["peak_frame"].tolist() == [0, 10, 20, 30, 40, 50]
    rejected = screening.judge(0, "rejected")
    assert rejected.events["peak_frame"][:2].tolist() == [0, 20]
    reranked = rejected.judge(20, "accepted")
    assert reranked.events["peak_frame"].tolist() == [0, 20, 50, 40, 10, 30]
    assert reranked.with_options(rerank=False).events["score"].is_monotonic_decreasing


def test_playback_skips_only_unflagged_duplicates():
    screening = create_screening([-1, -1, 1, -1, np.nan, -1, -1, -1], [0, 0, 0, 0, 0, 0, 2, 2])
    assert list(screening.iterate_playback()) == list(range(8))
    assert list(screening.iterate_playback(skip_duplicates=True)) == [0, 2, 4, 6]


def test_the_colour_bar_is_the_mean_colour_of_examined_frames():
    colours = [(200, 120, 80), (100, 60, 40), (0, 0, 0), (150, 140, 30)]
    screening = hemo.capsule.scan([np.full((64, 64, 3), colour, np.uint8) for colour in colours])
    expected = np.array([(150, 90, 60), (150, 140, 30)])
    assert screening.compute_colour_bar(2) == pytest.approx(expected, abs=1)
