import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from napari_hemo.evaluation.curves import compute_curves
from napari_hemo.evaluation.overlap import compute_mask_dice


@given(st.lists(st.tuples(st.integers(0, 8), st.booleans()), max_size=40))
def test_areas_equal_scikit_learns_even_with_ties(pairs):
    scores, positive = map(np.array, zip((3, True), (4, False), *pairs, strict=True))
    actual = compute_curves(scores.astype(float), positive)
    precision, recall, _ = metrics.precision_recall_curve(positive, scores)
    assert actual.auc_pr == pytest.approx(metrics.auc(recall, precision))
    assert actual.auc_roc == pytest.approx(metrics.roc_auc_score(positive, scores))
    assert compute_mask_dice(scores > 3, positive) == pytest.approx(
        metrics.f1_score(positive, scores > 3)
    )


def test_an_unexamined_pixel_ranks_last():
    assert compute_curves(np.array([np.nan, 1, 0]), np.array([True, True, False])).auc_roc == 0.5
