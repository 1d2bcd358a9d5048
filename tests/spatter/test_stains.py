import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageDraw
from scipy import ndimage
from scipy.spatial import KDTree
from skimage import draw, filters, measure

import napari_hemo as hemo
from napari_hemo.simulate.spatter import draw_stains, simulate_clumps
from napari_hemo.spatter.segmentation import compute_triangle_threshold


def match_nearest(detected, truth):
    distances, rows = KDTree(detected[["x", "y"]]).query(truth[["x", "y"]])
    return detected.iloc[rows].reset_index(drop=True), distances


def compute_angle_difference(one, other):
    return np.abs((np.asarray(one) - np.asarray(other) + 180) % 360 - 180)


@pytest.mark.parametrize("name", ["HP_5_BW_small", "test_image_BW"])
def test_agreement_with_attingers_tables(crops, name):
    expected = pd.read_csv(crops / f"{name}_stains.csv").query("FitEllipse == 1 and Newminor >= 5")
    actual, distances = match_nearest(
        hemo.spatter.measure(crops / f"{name}.png").ellipses, expected[["x", "y"]] - 1
    )
    assert np.median(distances) < 1
    # His axes are half a pixel shorter, as a fit to the outermost pixels' centres would make them.
    ratios = (actual[["a", "b"]].to_numpy() - 0.5) / expected[["NewMajor", "Newminor"]].to_numpy()
    assert np.median(np.abs(ratios - 1)) < 0.03


def test_every_direction_on_the_real_clock(crops):
    expected = pd.read_csv(crops / "clock_5_BW_stains.csv")
    detected = hemo.spatter.measure(crops / "clock_5_BW.png").ellipses
    assert len(detected) == len(expected)
    assert (
        compute_angle_difference(
            match_nearest(detected, expected)[0]["direction"], -expected["NewOrientation"]
        ).max()
        < 5
    )


def test_the_real_photograph_gives_its_stains_and_not_its_ruler(crops):
    pattern = hemo.spatter.measure(crops / "test_image.jpg")
    assert 650 < len(pattern.ellipses) < 900
    assert pattern.ellipses["y"].min() > 300
    assert pattern.origin is None
    assert pattern.ellipses["width_mm"].isna().all()
    assert "no scale" in pattern.summary


@pytest.mark.parametrize("angle", [15, 30, 45, 60])
def test_impact_angles_and_directions_of_simulated_stains_with_tails(angle):
    rng, cells = np.random.default_rng(angle), np.arange(30)
    b = rng.uniform(5, 12, 30)
    a = b / np.sin(np.radians(angle))
    truth = pd.DataFrame(
        {"x": cells % 6 * 250 + 125.3, "y": cells // 6 * 250 + 125.6, "a": a, "b": b}
    )
    truth = truth.assign(direction=rng.uniform(0, 360, 30), tail_px=a * rng.uniform(0.4, 1.2, 30))
    detected, distances = match_nearest(
        hemo.spatter.measure(draw_stains(truth, (1250, 1500)), dpi=254).ellipses, truth
    )
    assert np.median(np.abs(detected["impact_angle"] - angle)) < 2
    assert np.median(distances) < 0.5
    assert np.mean(compute_angle_difference(detected["direction"], truth["direction"]) < 10) > 0.9
    assert np.median(detected["width_mm"] / (0.2 * b)) == pytest.approx(1, abs=0.02)


def test_simulated_clumps_are_split():
    truth, shape = simulate_clumps(100, seed=3)
    detected = hemo.spatter.measure(draw_stains(truth, shape)).ellipses
    matched, distances = match_nearest(detected, truth)
    hits = np.sum((distances < 0.35 * truth["b"]) & (np.abs(matched["b"] / truth["b"] - 1) < 0.25))
    assert 2 * hits / (len(detected) + len(truth)) > 0.9


def test_rulers_pen_marks_and_sheet_edges_are_rejected_with_reasons(spatter):
    image = Image.fromarray(np.pad(spatter.scan.preview, ((0, 300), (0, 0), (0, 0)), "edge"))
    pen, top = ImageDraw.Draw(image), spatter.scan.shape[0]
    for x in range(100, 700, 12):
        pen.rectangle((x, top + 60, x + 2, top + 85), fill="black")
    pen.text((100, top + 95), "0 10 20 30 40 . 50 mm", fill="black", font_size=40)
    pen.ellipse((900, top + 100, 925, top + 120), fill=(20, 30, 160))
    pen.line((1000, top + 50, 1500, top + 160), fill=(60, 60, 60), width=3)
    pen.rectangle((0, top + 260, image.width, top + 300), fill=(30, 30, 30))
    pattern = hemo.spatter.measure(np.asarray(image), dpi=150)
    assert pattern.ellipses["y"].max() < top
    assert len(pattern.ellipses) > 0.95 * len(spatter.stains)
    assert {"ink or print", "line or sheet edge"} <= set(pattern.rejected["reason"])


@pytest.mark.parametrize("preset", ["default", "paper"])
@pytest.mark.parametrize("noise", [0, 4])
def test_a_blank_sheet_gives_an_empty_table(tmp_path, preset, noise):
    sheet = (
        np.random.default_rng(0).normal(np.linspace(150, 235, 900), noise, (700, 900)).astype("u1")
    )
    pattern = hemo.spatter.measure(sheet, dpi=600, preset=preset)
    assert pattern.ellipses.empty
    assert (pattern.origin, pattern.convergence) == (None, None)
    assert hemo.spatter.load(pattern.save(tmp_path / "blank")).ellipses.empty


def test_the_papers_preset_equals_its_steps_in_scikit_image(crops):
    mask = np.asarray(Image.open(crops / "HP_5_BW_small.png")) < 128
    regions = measure.regionprops(measure.label(ndimage.binary_opening(mask, iterations=4)))
    pattern = hemo.spatter.measure(crops / "HP_5_BW_small.png", preset="paper")
    assert pattern.ellipses["region"].nunique() + len(pattern.rejected) == len(regions)
    singles = pattern.ellipses.query("kind == 'single'")
    assert len(singles) > 50
    for stain in singles.itertuples():
        region = regions[stain.region - 1]
        assert (stain.y, stain.x) == pytest.approx(region.centroid)
        assert 2 * stain.a == pytest.approx(region.axis_major_length, rel=0.012)
        drawn = set(
            zip(
                *draw.ellipse(stain.y, stain.x, stain.b, stain.a, rotation=-np.radians(stain.phi)),
                strict=True,
            )
        )
        own = set(map(tuple, region.coords))
        assert stain.fit == pytest.approx(len(own & drawn) / len(own | drawn), abs=0.02)
        assert stain.fit >= 0.9


def test_the_triangle_threshold_is_scikit_images():
    rng = np.random.default_rng(0)
    values = np.append(np.abs(rng.normal(0, 6, 50_000)), rng.normal(150, 20, 900)).astype("u1")
    assert compute_triangle_threshold(np.bincount(values)) == pytest.approx(
        filters.threshold_triangle(values), abs=1
    )


def test_an_image_that_is_not_spatter_is_rejected():
    with pytest.raises(hemo.HemoError, match="plain surface"):
        hemo.spatter.measure(
            np.random.default_rng(0).choice(
                np.array([20, 200, 255], "u1"), (600, 600), p=[0.45, 0.1, 0.45]
            )
        )


def test_a_border_or_a_pens_circle_does_not_swallow_what_it_encloses(spatter, pattern):
    image = Image.fromarray(np.pad(spatter.scan.preview, ((2, 2), (2, 2), (0, 0))))
    ImageDraw.Draw(image).ellipse((500, 300, 1700, 1500), outline=(20, 30, 160), width=3)
    assert len(hemo.spatter.measure(np.asarray(image), dpi=150).ellipses) > 0.95 * len(
        pattern.ellipses
    )


@pytest.mark.parametrize("form", ["jpeg", "faint", "labels", "wide labels", "hot pixel"])
def test_unusual_images_give_each_stain_once(tmp_path, form):
    cells = np.arange(36)
    truth = pd.DataFrame(
        {
            "x": cells % 6 * 101 + 50,
            "y": cells // 6 * 101 + 50,
            "a": 14,
            "b": 8,
            "direction": 10 * cells,
            "tail_px": 0,
        }
    )
    image = draw_stains(truth, (620, 620))
    mask = image[..., 1] < 110
    Image.fromarray(np.where(mask[..., None], (120, 10, 10), 245).astype("u1")).save(
        tmp_path / "a.jpg"
    )
    hot = image[..., 1].astype("u2") * 4
    hot[5, 5] = 65535
    forms = {
        "jpeg": tmp_path / "a.jpg",
        "faint": np.where(mask, 220, 245).astype("u1"),
        "labels": measure.label(mask).astype("u1"),
        "wide labels": measure.label(mask),
        "hot pixel": hot,
    }
    assert len(hemo.spatter.measure(forms[form]).ellipses) == 36


def test_a_grid_of_ellipses_has_its_known_feret_diameter_and_density():
    x, y = (50 + 100 * axis.ravel() for axis in np.mgrid[:9, :9])
    truth = pd.DataFrame({"x": x, "y": y, "a": 20, "b": 10, "direction": 30, "tail_px": 0})
    stains = hemo.spatter.measure(draw_stains(truth, (900, 900)), dpi=254).ellipses
    assert stains["feret_diameter_mm"].median() == pytest.approx(4, rel=0.03)
    assert stains["solidity"].median() > 0.96
    # Ramanujan's perimeter of an ellipse with these axes is 96.88.
    assert stains["circularity"].median() == pytest.approx(4 * np.pi**2 * 200 / 96.88**2, rel=0.03)
    assert stains["density_per_cm2"].median() == pytest.approx(1, rel=0.3)
