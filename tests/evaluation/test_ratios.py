import numpy as np
import pytest
from lir import metrics
from lir.algorithms.bayeserror import elub
from lir.data.models import LLRData
from lir.plotting.expected_calibration_error import calculate_ece

from napari_hemo.evaluation.ratios import (
    Calibrator,
    calibrate_pav,
    compute_cross_entropy,
    compute_elub_bounds,
)


@pytest.mark.parametrize("seed", range(8))
def test_metrics_match_lir(seed):
    rng = np.random.default_rng(seed)
    is_first = np.arange(90) < 35
    ratios = (rng.normal(0, 1, 90) + np.where(is_first, 1, -1) * (0.4 + seed / 4)).round(1) + 0.004
    lir_data = LLRData(features=ratios.copy(), labels=is_first.astype(int))
    assert compute_cross_entropy(ratios, is_first) == pytest.approx(metrics.cllr(lir_data))
    assert compute_cross_entropy(calibrate_pav(ratios, is_first), is_first) == pytest.approx(
        metrics.cllr_min(lir_data)
    )
    expected = calculate_ece(10**ratios, is_first.astype(int), np.array([1 / 11]))
    assert compute_cross_entropy(ratios, is_first, -1) == pytest.approx(expected[0])
    assert compute_elub_bounds(ratios, is_first) == pytest.approx(
        elub(ratios.copy(), is_first.astype(int)), abs=0.021
    )


def test_calibration_ignores_the_sizes_of_the_populations_and_never_reverses_scores():
    rng, is_first = np.random.default_rng(0), np.arange(6000) < 1000
    scores = rng.normal(0, 1, 6000) + np.where(is_first, 0.5, -0.5)
    # For these two normal distributions, the natural log of the true ratio is the score itself.
    assert Calibrator.fit(scores, is_first)(np.array([-1, 0, 1])) == pytest.approx(
        [-0.43, 0, 0.43], abs=0.06
    )
    assert Calibrator.fit(-scores, is_first)(2.0) == 0
