import numpy as np
import pytest

import napari_hemo as hemo
from napari_hemo.capsule.detectors import BLEEDING, NORMAL, SUSPICIOUS
from napari_hemo.capsule.rule import get_colour_classes


def test_the_table_equals_the_formulas_on_every_colour():
    table = get_colour_classes((109, 37, 13), 0.754, 0.96, 0).reshape(256, 256, 256)
    typical = np.array([109.0, 37, 13])
    green, red = np.indices((256, 256), float)
    for blue in range(256):
        colours = np.dstack([red, green, np.full_like(red, blue)])
        length, reference = np.linalg.norm(colours, axis=2), np.linalg.norm(typical)
        with np.errstate(invalid="ignore"):
            chroma = colours @ typical / (length * reference) >= 0.96
        intensity = 1 - np.abs(length - reference) / reference >= 0.754
        expected = np.select(
            [chroma & intensity, chroma | intensity], [BLEEDING, SUSPICIOUS], NORMAL
        )
        assert np.array_equal(table[blue], expected)


def create_patch_frame():
    frame = np.zeros((120, 120, 3), np.uint8)
    frame[10:110, 10:110] = 200, 190, 170
    frame[20:30, 20:30] = frame[50:54, 50:54] = 109, 37, 13
    frame[70:80, 20:30], frame[90:95, 60:70] = (218, 74, 26), (9, 3, 1)
    return frame


def test_three_classes_with_small_regions_demoted_and_dark_left_out():
    screening = hemo.capsule.scan(create_patch_frame(), method="paper")
    mask = screening.mask(0)
    positions = [(25, 25), (52, 52), (75, 25), (40, 80), (92, 65), (2, 2)]
    assert [mask[position] for position in positions] == [
        BLEEDING,
        SUSPICIOUS,
        SUSPICIOUS,
        NORMAL,
        0,
        0,
    ]
    assert screening.frames[["score", "bleeding"]].iloc[0].tolist() == [100, True]
    assert not hemo.capsule.scan(create_patch_frame(), method="paper", smallest_px=101).frames[
        "bleeding"
    ][0]


def test_a_recalibrated_rule_accepts_its_whole_sample():
    sample = np.random.default_rng(0).normal((170, 50, 60), 6, (900, 3)).astype(np.uint8)
    sample[:40] = 168, 51, 62
    options = hemo.capsule.calibrate_rule(sample)
    assert (options["red"], options["green"], options["blue"]) == (168, 51, 62)
    frame = create_patch_frame()
    frame[40:70, 70:100] = sample.reshape(30, 30, 3)
    mask = hemo.capsule.scan(frame, method="paper", **options).mask(0)
    assert (mask[40:70, 70:100] == BLEEDING).all()
    assert mask[25, 25] != BLEEDING
    with pytest.raises(hemo.HemoError, match="No bleeding pixels"):
        hemo.capsule.calibrate_rule([])
