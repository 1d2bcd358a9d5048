from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.path import Path as Polygon

import napari_hemo as hemo


def test_edits_change_what_follows_and_are_saved(pattern, tmp_path):
    corners = [(100, 50), (1900, 300), (1000, 900), (1700, 1800), (200, 1700)]
    inside = Polygon(corners).contains_points(pattern.ellipses[["x", "y"]])
    first, second = pattern.ellipses["label"][inside].iloc[:2]
    edited = (
        pattern.exclude(first)
        .adjust(second, 500, 600, 4, 8, 10)
        .add(700, 800, 9, 3, 45)
        .within(corners)
    )
    stains = edited.ellipses.set_index("label")
    assert set(stains.index) == set(pattern.ellipses["label"][inside]) - {first} | {
        len(pattern.ellipses) + 1
    }
    assert stains.loc[second, ["a", "b", "phi", "impact_angle"]].tolist() == pytest.approx(
        [8, 4, 100, 30]
    )
    assert edited.origin.n_stains < pattern.origin.n_stains
    back = hemo.spatter.load(edited.assuming(trajectories="straight").save(tmp_path / "saved"))
    pd.testing.assert_frame_equal(back.ellipses, edited.ellipses, check_dtype=False)
    assert back.edits == edited.edits
    assert "straight paths" in back.assumptions
    assert len(back.within(None).ellipses) == len(pattern.ellipses)
    assert back.summary.startswith("Simulated.")


@pytest.mark.parametrize(
    "mistake",
    [
        lambda p: p.exclude(10**6),
        lambda p: p.add(-5, 5, 3, 2, 0),
        lambda p: p.add(5, 5, 3, 0, 0),
        lambda p: p.within([(0, 0), (1, 1)]),
        lambda p: p.assuming(surface="ceiling"),
        lambda p: p.assuming(dpi=300),
    ],
)
def test_mistaken_edits_are_refused(pattern, mistake):
    with pytest.raises(hemo.HemoError):
        mistake(pattern)


def test_a_pattern_and_a_reference_in_each_released_format_still_open():
    fixtures = Path(__file__).parents[1] / "fixtures"
    pattern = hemo.spatter.load(fixtures / "spatter_pattern_v1")
    pd.testing.assert_frame_equal(
        pattern.ellipses, pd.read_csv(fixtures / "spatter_pattern_v1/stains.csv"), check_dtype=False
    )
    assert pattern.edits.excluded == (1,)
    saved = pattern.record.figures["weight"]["log10_lr"]
    assert np.isfinite(saved)
    assert hemo.spatter.load_reference(fixtures / "spatter_reference_v1").weigh(
        pattern
    ).log10_lr == pytest.approx(saved)
