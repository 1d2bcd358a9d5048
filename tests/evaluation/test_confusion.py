import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from napari_hemo.evaluation.confusion import Confusion
from napari_hemo.evaluation.splits import assign_grouped_folds


def test_metrics_match_scikit_learn():
    predicted, truth = np.random.default_rng(0).random((2, 500)) < [[0.3], [0.4]]
    actual = (
        Confusion.from_masks(predicted[:99], truth[:99])
        + Confusion.from_masks(predicted[99:], truth[99:])
    ).metrics
    reference_functions = {
        "accuracy": "accuracy_score",
        "precision": "precision_score",
        "recall": "recall_score",
    }
    for name, function_name in (
        reference_functions | {"dice": "f1_score", "mcc": "matthews_corrcoef"}
    ).items():
        assert actual[name] == pytest.approx(getattr(metrics, function_name)(truth, predicted))


@given(st.lists(st.integers(0, 30), min_size=1), st.integers(2, 10))
def test_folds_are_grouped_and_stratified(groups, count):
    groups = np.array(groups)
    folds = assign_grouped_folds(groups, count, groups % 3)
    assert all(len(set(folds[groups == group])) == 1 for group in groups)
    for stratum in set(groups % 3):
        members = groups % 3 == stratum
        assert len(set(folds[members])) == min(count, len(set(groups[members])))
