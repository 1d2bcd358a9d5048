from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import pyvips

import napari_hemo as hemo
from napari_hemo.simulate.spatter import simulate_drop_impacts
from napari_hemo.spatter.convergence import find_convergence
from napari_hemo.spatter.impacts import Impacts
from napari_hemo.spatter.origin import IMAGE_SURFACE, Sources
from napari_hemo.spatter.reconstruction import reconstruct
from napari_hemo.spatter.source_fitting import create_fit
from napari_hemo.spatter.stain_table import tabulate_ellipses
from napari_hemo.spatter.surfaces import Surface

SHEET = {"sheet_cm": (90, 90), "dpi": 254}
HP_34_CM = (34.5, 27.5, 30)
WALL, FLOOR = (0, -1, 0), (0, 0, -1)


def estimate_sources(stains, gravity=WALL, height_px=9000, mm_per_px=0.1, trajectories="ballistic"):
    table = tabulate_ellipses(stains, IMAGE_SURFACE.name, height_px, mm_per_px)
    return Sources.from_reconstruction(
        reconstruct(table, [IMAGE_SURFACE], np.array(gravity), trajectories)
    )


@pytest.mark.slow
def test_the_real_scan_whole_mirrored_and_cropped(real_pattern):
    pattern = real_pattern
    assert np.linalg.norm(pattern.origin.position_cm - HP_34_CM) < 5
    assert pattern.origin.contains(HP_34_CM)
    corner = pattern.within([(5200, 0), (17000, 0), (17000, 21000), (5200, 21000)])
    assert np.linalg.norm(corner.origin.position_cm - HP_34_CM) < 5
    stains = pattern.ellipses
    mirrored = stains.assign(
        x=16999 - stains["x"], phi=180 - stains["phi"], direction=180 - stains["direction"]
    )
    (origin,) = estimate_sources(mirrored, WALL, 26534, 25.4 / 600).origins
    assert np.linalg.norm(origin.position_cm - (71.97 - 34.5, 27.5, 30)) < 5


@pytest.mark.slow
@pytest.mark.parametrize(("dpi", "kernel"), [(125, "linear"), (200, "lanczos3")])
def test_downsampling_the_real_scan_keeps_its_origin(crops, dpi, kernel):
    image = pyvips.Image.new_from_file(crops / "HP_34_BW.png").resize(dpi / 600, kernel=kernel)
    origin = hemo.spatter.measure(image.numpy(), dpi=dpi).origin
    assert np.linalg.norm(origin.compute_offset(HP_34_CM)) < 4


@pytest.mark.slow
def test_two_copies_of_the_real_pattern_13_cm_apart_are_separated(real_pattern):
    stains = real_pattern.ellipses
    shifted = stains.assign(x=stains["x"] + stains.index % 2 * 13 * 600 / 2.54)
    first, second = estimate_sources(shifted, WALL, 26534, 25.4 / 600).origins
    assert first.contains(HP_34_CM)
    assert second.contains(np.add(HP_34_CM, (13, 0, 0)))


def measure_line_distances(origin):
    starts, ends = origin.paths_cm.transpose(1, 0, 2)
    areas = np.linalg.norm(np.cross(ends - starts, origin.position_cm - starts), axis=1)
    return areas / np.linalg.norm(ends - starts, axis=1)


def test_drawn_trajectories_are_the_measured_lines(pattern):
    origin, stains = pattern.origin, pattern.stains
    assert np.median(measure_line_distances(origin)) > 0.5
    cm_per_px = pattern.mm_per_px / 10
    for (start, end), distance in zip(origin.paths_cm, measure_line_distances(origin), strict=True):
        stain = stains.loc[((stains["x"] + 0.5) * cm_per_px - end[0]).abs().idxmin()]
        step = (end - start) / np.linalg.norm(end - start)
        assert -step[2] == pytest.approx(stain["b"] / stain["a"])
        assert np.degrees(np.arctan2(-step[1], step[0])) % 360 == pytest.approx(
            stain["travel_direction"]
        )
        assert stain["used"]
        assert stain["residual_cm"] >= distance - 1e-6


def test_decisions_on_a_pattern_are_applied_saved_and_transferred(pattern, tmp_path):
    used = pattern.stains[pattern.stains["used"]]
    first, *_ = labels = used["label"].tolist()[::4]
    edited = pattern.use_only(*labels).reverse(first)
    stains = edited.stains.set_index("label")
    assert set(stains.index[stains["status"] != "not selected"]) == set(labels)
    assert stains.loc[first, "direction_source"] == "examiner"
    turn = stains.loc[first, "direction"] - used["travel_direction"].iloc[0]
    assert turn % 360 == pytest.approx(180)
    assert edited.reverse(first).edits == pattern.use_only(*labels).edits
    assert hemo.load(edited.save(tmp_path / "saved")).summary == edited.summary
    relabelled = replace(
        pattern, detected=pattern.detected.assign(label=pattern.detected["label"] + 7)
    )
    assert relabelled.with_edits_of(edited).edits.selected == tuple(label + 7 for label in labels)


def test_an_origin_saved_by_another_method_is_named_when_it_is_refitted(pattern, tmp_path):
    saved = hemo.load(pattern.save(tmp_path / "saved"))
    assert saved.notes == pattern.notes
    saved.record.figures["origins"][0].update(x_cm=1, y_cm=2, distance_cm=3)
    assert "(1.0, 2.0, 3.0) cm" in saved.notes[-1]


def test_likelihood_gradient_matches_finite_differences():
    room = hemo.simulate.spatter_room(drops=60)
    tables = [
        tabulate_ellipses(sheet.stains, sheet.placement["name"], 4429, 25.4 / sheet.dpi)
        for sheet in room.sheets
    ]
    surfaces = [
        Surface(
            entry["name"],
            *(np.array(entry[key], float) for key in ("corner_cm", "right", "up")),
            (75, 75),
        )
        for entry in (sheet.placement for sheet in room.sheets)
    ]
    impacts = Impacts.from_table(pd.concat(tables), surfaces, np.array(FLOOR))
    fit = create_fit(impacts, np.array([(38, 33, 30), (45, 28, 40)]))
    for index, step in enumerate(1e-3 * np.eye(len(fit.parameters))):
        upper, lower = (replace(fit, parameters=fit.parameters + n * step) for n in (1, -1))
        expected = np.log(upper.likelihoods / lower.likelihoods) / 2e-3
        np.testing.assert_allclose(fit.scores[:, index], expected, rtol=0.02, atol=0.02)


def test_straight_flights_are_traced_exactly():
    x, y = np.random.default_rng(0).uniform(0, 90, (2, 200))
    chord = x - 20 + 1j * (y - 35)
    stains = pd.DataFrame(
        {"x": 100 * x - 0.5, "y": 9000 - 100 * y - 0.5, "a": 10 * np.hypot(np.abs(chord), 40) / 40}
    )
    stains = stains.assign(b=10, phi=-np.angle(chord, deg=True), direction=np.nan, kind="single")
    (origin,) = estimate_sources(stains, trajectories="straight").origins
    assert origin.position_cm == pytest.approx((20, 35, 40), abs=0.2)
    assert measure_line_distances(origin).max() < 0.3
    assert np.abs(origin.paths_cm[:, -1, 2]).max() < 1e-9
    meeting = find_convergence(stains)
    assert (meeting.x, meeting.y) == pytest.approx((1999.5, 5499.5), abs=0.1)


@pytest.mark.slow
def test_simulated_ballistic_patterns_and_their_stated_regions():
    misses, straight_misses, inside = [], [], []
    for seed in range(20):
        source = np.random.default_rng(seed).uniform((20, 20, 30), (70, 45, 60))
        stains = simulate_drop_impacts(source, drops=300, seed=seed, **SHEET)
        for origin in estimate_sources(stains).origins:
            misses.append(np.linalg.norm(origin.position_cm - source))
            inside.append(origin.contains(source))
        straight_misses += [
            np.linalg.norm(estimate.position_cm - source)
            for estimate in estimate_sources(stains, trajectories="straight").origins
        ]
    assert 18 <= len(misses) <= 20
    assert np.quantile(misses, 0.9) < 5
    assert np.mean(inside) >= 0.85
    assert np.median(misses) < np.median(straight_misses)


def test_a_floor():
    (origin,) = estimate_sources(
        simulate_drop_impacts((40, 50, 35), drops=500, surface="floor", **SHEET), FLOOR
    ).origins
    assert origin.position_cm[:2] == pytest.approx((40, 50), abs=1)
    assert origin.contains((40, 50, 35))


def test_plumb_angle_corrects_a_rotated_image(spatter, pattern):
    turned = hemo.spatter.measure(np.rot90(spatter.scan.preview), dpi=150, plumb_degrees=90)
    x, y, distance = pattern.origin.position_cm
    assert turned.origin.position_cm == pytest.approx((32 - y, x, distance), abs=0.3)
    assert pattern.origin.contains(spatter.source_cm)
    assert "90 degrees right" in turned.assumptions


@pytest.mark.parametrize("second", [(65, 35, 30), (45, 30, 45), (25, 60, 35)])
def test_two_sources_are_separated_without_a_single_origin(second):
    parts = [
        simulate_drop_impacts(position, drops=300, seed=1, **SHEET)
        for position in ((22, 25, 30), second)
    ]
    result = estimate_sources(pd.concat(parts, ignore_index=True))
    assert "Two sources" in result.statement
    for origin, truth in zip(result.origins, ((22, 25, 30), second), strict=True):
        assert np.linalg.norm(origin.position_cm - truth) < 6


@pytest.mark.parametrize("kind", ["round", "random", "parallel", "few", "inward", "five sources"])
def test_stains_that_fix_no_origin_get_none(kind):
    stains, rng = simulate_drop_impacts((45, 35, 30), drops=300, **SHEET), np.random.default_rng(0)
    stains = {
        "round": stains.assign(
            a=stains["b"] * rng.uniform(1, 1.04, 300), phi=rng.uniform(0, 180, 300)
        ),
        "random": stains.assign(phi=rng.uniform(0, 180, 300)),
        "parallel": stains.assign(a=2 * stains["b"], phi=rng.normal(30, 2, 300)),
        "few": stains[:8],
        "inward": stains.assign(direction=stains["direction"] + 180),
        "five sources": pd.concat(
            [
                simulate_drop_impacts((x, 90 - x, 25), drops=100, **SHEET)
                for x in (10, 28, 45, 62, 80)
            ],
            ignore_index=True,
        ),
    }[kind]
    result = estimate_sources(stains if kind == "inward" else stains.assign(direction=np.nan))
    assert result.origins == ()
    assert result.statement.startswith("No origin")


def test_a_foreshortened_image_is_not_classified_as_two_sources(spatter):
    from PIL import Image

    image = Image.fromarray(spatter.scan.preview)
    squashed = image.resize((image.width, round(0.91 * image.height)))
    result = hemo.spatter.measure(np.asarray(squashed), dpi=150).sources
    assert result.origins == ()
    assert "rectify" in result.statement
