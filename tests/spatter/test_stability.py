import numpy as np
import pytest

import napari_hemo as hemo
from napari_hemo.core import scan as scan_module
from napari_hemo.core.progress import ignore_progress
from napari_hemo.spatter.stability import VARIANT_CHECKS, create_variants


def draw_grid(level, background=255):
    """Return an image with 100 stains of grey `level`, centred at 20, 60, ... 380."""
    y, x = np.indices((400, 400)) % 40 - 20
    return np.where(np.hypot(x, y) < 5, level, background).astype(np.uint8)


def count_stains(pattern):
    variants = create_variants(pattern, ignore_progress)
    return {check: len(stains) for check, stains in zip(VARIANT_CHECKS, variants, strict=True)}


def test_brightening_erases_faint_stains_only_on_a_saturated_background():
    counts = count_stains(hemo.spatter.measure(draw_grid(215)))
    assert (counts["as measured"], counts["brighter"], counts["compressed"]) == (100, 0, 100)
    assert counts["central crop"] == 36
    assert count_stains(hemo.spatter.measure(draw_grid(169, background=200)))["brighter"] == 100


@pytest.mark.parametrize("foreground", [1, 255])
def test_a_mask_keeps_its_stains(foreground):
    counts = count_stains(hemo.spatter.measure(draw_grid(foreground, background=0)))
    assert counts["brighter"] == counts["compressed"] == 100


def test_edits_apply_to_the_measured_variants():
    pattern = hemo.spatter.measure(draw_grid(60))
    edited = pattern.exclude(1).within([(0, 0), (400, 0), (400, 200), (0, 200)])
    counts = count_stains(edited.add(40, 40, 4, 3, 0).add(80, 40, 4, 3, 0))
    assert counts["as measured"] == counts["brighter"] == counts["compressed"] == 51
    assert count_stains(pattern)["compressed"] == 100


def test_a_scan_read_in_strips_gives_the_same_variants(monkeypatch):
    expected = create_variants(hemo.spatter.measure(draw_grid(60)), ignore_progress)
    monkeypatch.setattr(scan_module, "_PREVIEW_PIXELS", 50_000)
    monkeypatch.setattr(scan_module, "_STRIP_PIXELS", 20_000)
    actual = create_variants(hemo.spatter.measure(draw_grid(60)), ignore_progress)
    for index in (-2, -1):
        assert actual[index]["darkness"].mean() == pytest.approx(
            expected[index]["darkness"].mean(), abs=0.01
        )
    assert actual[-2]["darkness"].mean() == pytest.approx(1 - 72 / 255, abs=0.01)
