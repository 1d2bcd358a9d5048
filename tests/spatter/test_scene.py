import re
from dataclasses import replace

import ezdxf
import numpy as np
import pandas as pd
import pytest
from scipy.spatial import ConvexHull
from scipy.spatial.transform import Rotation

import napari_hemo as hemo
from napari_hemo.spatter import SurfacePlacement, reconstruct_scene
from napari_hemo.spatter.surfaces import PRESETS


@pytest.fixture(scope="module")
def placements(room):
    return [
        SurfacePlacement(hemo.spatter.measure(sheet.scan), **sheet.placement)
        for sheet in room.sheets
    ]


@pytest.fixture(scope="module")
def built(placements):
    return reconstruct_scene(placements)


def create_true_placements(room, pattern):
    """Return placements of a room's true ellipses, which need no rendering."""
    placements = []
    for sheet in room.sheets:
        side_px = round(sheet.size_cm[0] * sheet.dpi / 2.54)
        record = pattern.record.with_options(dpi=sheet.dpi).with_inputs(shape=[side_px] * 2)
        stains = sheet.stains.assign(label=np.arange(len(sheet.stains)) + 1)
        truth = replace(pattern, detected=stains, record=record, scan=None)
        placements.append(SurfacePlacement(truth, **sheet.placement))
    return placements


def test_three_surfaces_give_one_origin_that_is_tighter_than_any_alone(room, placements, built):
    (origin,) = built.origins
    assert np.linalg.norm(origin.compute_offset(room.sources_cm[0])) < 1.5
    assert origin.contains(room.sources_cm[0])
    assert not origin.contains(room.sources_cm[0] + (5, 0, 0))
    for placement in placements:
        assert origin.margins_cm.prod() < placement.pattern.origin.margins_cm.prod()
    assert built.stains["used"].sum() == origin.n_stains
    assert built.stains.groupby("surface")["used"].any().all()


def test_residuals_are_distances_to_the_measured_lines(built):
    used = built.stains[built.stains["used"]]
    positions = used[["x_cm", "y_cm", "z_cm"]].to_numpy()
    velocities = used[["travel_x", "travel_y", "travel_z"]].to_numpy()
    chords = positions - built.origins[0].position_cm
    is_behind = (chords * velocities).sum(axis=1) > 0
    expected = np.linalg.norm(np.cross(chords, velocities), axis=1)
    np.testing.assert_allclose(used["residual_cm"][is_behind], expected[is_behind])
    on_floor = (used["surface"] == "floor").to_numpy()
    np.testing.assert_allclose(positions[on_floor, 2], 0, atol=1e-9)
    sines = np.sin(np.radians(used["impact_angle"][on_floor]))
    np.testing.assert_allclose(-velocities[on_floor, 2], sines)


def test_rotating_and_moving_the_room_moves_the_origin_with_it(placements, built):
    rotation, shift = Rotation.from_euler("z", 37, degrees=True), np.array([500, -200, 90])
    moved = [
        replace(
            item,
            corner_cm=rotation.apply(item.corner_cm) + shift,
            right=rotation.apply(item.right),
            up=rotation.apply(item.up),
        )
        for item in placements
    ]
    (origin,) = reconstruct_scene(moved).origins
    expected = rotation.apply(built.origins[0].position_cm) + shift
    assert origin.position_cm == pytest.approx(expected, abs=0.1)


def test_straight_lines_on_tilted_surfaces_are_traced_exactly(pattern):
    source, rng, placements = np.array([10, -20, 60]), np.random.default_rng(0), []
    height_px, px_per_cm = pattern.shape[0], pattern.dpi / 2.54
    for right, up, normal in Rotation.random(2, random_state=1).as_matrix():
        # The source is 30 cm in front of the point (12, 20) of each surface.
        corner = source - 12 * right - 20 * up - 30 * normal
        u, v = rng.uniform(0, 32, (2, 80))
        chords = u - 12 + 1j * (v - 20)
        stains = pd.DataFrame({"x": u * px_per_cm - 0.5, "y": height_px - 0.5 - v * px_per_cm})
        stains = stains.assign(
            a=10 * np.hypot(np.abs(chords), 30) / 30, b=10, phi=-np.angle(chords, deg=True) % 180
        ).assign(label=np.arange(80), direction=np.nan, kind="single")
        placements.append(SurfacePlacement(replace(pattern, detected=stains), corner, right, up))
    (origin,) = reconstruct_scene(placements, trajectories="straight").origins
    assert origin.position_cm == pytest.approx(source, abs=0.1)


@pytest.mark.slow
def test_the_real_scan_in_three_pieces_gives_the_origin_of_the_whole(real_pattern):
    right, corner = np.array([np.cos(1), np.sin(1), 0]), np.array([30, -50, 80])
    bounds = [(0, 7000), (7000, 9500), (9500, 17000)]
    pieces = [real_pattern.within([(a, 0), (b, 0), (b, 30000), (a, 30000)]) for a, b in bounds]
    scene = reconstruct_scene(
        [SurfacePlacement(piece, corner, right, (0, 0, 1)) for piece in pieces]
    )
    expected = corner + real_pattern.origin.position_cm @ [
        right,
        (0, 0, 1),
        np.cross(right, (0, 0, 1)),
    ]
    assert scene.origins[0].position_cm == pytest.approx(expected, abs=0.2)


@pytest.mark.parametrize(
    "sources",
    [
        [(35, 40, 40), (45, 40, 40)],
        pytest.param(
            [(30, 30, 30), (60, 35, 50), (35, 65, 40), (65, 65, 30)], marks=pytest.mark.slow
        ),
    ],
)
def test_events_are_separated_with_their_stains(pattern, sources):
    room = hemo.simulate.spatter_room(sources, side_cm=100, dpi=300, drops=800)
    scene = reconstruct_scene(create_true_placements(room, pattern))
    assert len(scene.origins) == len(sources)
    true_events = pd.concat([sheet.stains["event"] for sheet in room.sheets], ignore_index=True)
    for origin in scene.origins:
        errors = np.linalg.norm(room.sources_cm - origin.position_cm, axis=1)
        assert errors.min() < 4
        members = true_events[scene.stains["used"] & (scene.stains["event"] == origin.event)]
        assert (members == errors.argmin() + 1).mean() > 0.7


def test_straight_lines_do_not_divide_a_ballistic_event(pattern):
    room = hemo.simulate.spatter_room([(50, 50, 60)], side_cm=100, drops=1500, seed=1)
    scene = reconstruct_scene(create_true_placements(room, pattern), trajectories="straight")
    (origin,) = scene.origins
    assert origin.position_cm[2] > 63
    assert origin.contains(room.sources_cm[0])
    assert "overestimate height" in scene.summary


def test_an_origin_behind_a_surface_names_it(placements):
    west, south, _ = placements
    summary = reconstruct_scene([west, replace(south, corner_cm=(0, 0, 0))]).summary
    assert "lies behind west wall" in summary


@pytest.mark.parametrize("name", ["'=x", "=1+1", "007", "$type"])
def test_any_surface_name_is_saved_and_reopened(placements, tmp_path, name):
    scene = reconstruct_scene([replace(placements[0], name=name)])
    assert set(hemo.load(scene.save(tmp_path / "scene")).stains["surface"]) == {name}


def test_a_misplaced_surface_is_not_reported_as_a_plain_origin(placements):
    misplaced = replace(placements[0], corner_cm=placements[0].corner_cm + np.array([0, 25, 0]))
    assert "placement" in reconstruct_scene([misplaced, *placements[1:]]).summary


def test_the_examiner_chooses_excludes_reverses_and_assigns(built):
    used = built.stains[built.stains["used"]]
    selected = built.use_only(used.iloc[::8])
    assert set(selected.stains.index[selected.stains["used"]]) <= set(used.index[::8])
    assert (selected.origins[0].margins_cm > built.origins[0].margins_cm).all()
    assert selected.use_only(None).summary == built.summary
    assert "it takes 6" in built.use_only(used.iloc[:3]).summary

    row = used["impact_angle"][used["surface"] == "floor"].idxmin()
    pair = [tuple(used.loc[row, ["surface", "label"]])]
    assert built.exclude(pair).stains.loc[row, "status"] == "excluded"
    assert built.exclude(pair).include(pair).decisions == built.decisions
    reversed_stain = built.reverse(pair).stains.loc[row]
    assert (reversed_stain["direction"] - used.loc[row, "direction"]) % 360 == pytest.approx(180)
    assert (reversed_stain["status"], reversed_stain["direction_source"]) == ("outlier", "examiner")

    assigned = built.assign(pair, 2)
    assert assigned.stains.loc[row, "event"] == 2
    assert [origin.event for origin in assigned.origins] == [1]
    assert "Event 2 has no origin" in assigned.summary
    assert "do not show that events 1 and 2 differ" in built.assign(used.iloc[::3], 2).summary
    for action in (lambda: built.assign(pair, 3), lambda: built.exclude([("floor", -1)])):
        with pytest.raises(hemo.HemoError):
            action()


def test_decisions_survive_saving_rerunning_and_a_new_placement(placements, built, tmp_path):
    used = built.stains[built.stains["used"]]
    edited = built.exclude(used.iloc[:2]).reverse(used.iloc[2:3]).assign(used.iloc[3:5], 1)
    edited = edited.assuming(known_origin_cm=(25, 22, 20))
    loaded = hemo.load(edited.save(tmp_path / "scene"))
    pd.testing.assert_frame_equal(loaded.stains, edited.stains, check_dtype=False, rtol=1e-4)
    assert loaded.origin_table["error_z_cm"].item() == pytest.approx(
        edited.origins[0].position_cm[2] - 20, abs=1e-3
    )
    assert hemo.rerun(tmp_path / "scene").is_same
    with pytest.raises(hemo.HemoError, match="edits"):
        built.save(tmp_path / "scene", overwrite=True)
    renamed = [replace(item, name=f"new {item.name}") for item in placements]
    carried = reconstruct_scene(renamed).with_edits_of(edited)
    assert carried.stains["status"].tolist() == edited.stains["status"].tolist()


def test_a_scene_file_gives_the_same_scene_and_a_report(room_file, built, tmp_path):
    scene = reconstruct_scene(room_file)
    assert scene.origins[0].position_cm == pytest.approx(built.origins[0].position_cm, abs=1e-3)
    page = hemo.write_report(scene, tmp_path / "report.html").read_text(encoding="utf-8")
    assert "south wall: lower-left corner (45.0, 0.0, 0.0) cm, right (-1, 0, 0)" in page


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("corner_cm", "corner", "the key `corner`"),
        ('preset = "floor"', 'preset = "roof"', "surface 3: `preset` must be one of"),
        ('preset = "floor"', "right = [1, 0, 0]\nup = [1, 1, 0]", "45.0° apart"),
        ('preset = "floor"', 'preset = "floor"\nup = [0, 1, 0]', "`up` cannot be given with"),
        ("[45.0, 0.0, 0.0]", "[45.0, 0.0]", "three finite numbers"),
        ("dpi = 130", "", "has no scale"),
        ("dpi = 130", 'dpi = "130"', "must be a number"),
        ("dpi = 130", "dpi = 130,5", "not valid TOML"),
        ("floor.png", "absent.png", "absent.png"),
    ],
)
def test_a_faulty_scene_file_raises_hemo_error(room_file, old, new, message):
    path = room_file.with_name("faulty.txt.toml")
    path.write_text(room_file.read_text().replace(old, new))
    with pytest.raises(hemo.HemoError, match=re.escape(message)):
        reconstruct_scene(path)
    path.unlink()


def test_presets_face_the_inside_of_the_box_and_follow_a_plumb_line(pattern):
    normals = [np.cross(*PRESETS[name]).tolist() for name in PRESETS]
    assert normals == [[0, -1, 0], [-1, 0, 0], [0, 1, 0], [1, 0, 0], [0, 0, 1], [0, 0, -1]]
    tilted = pattern.assuming(plumb_degrees=20)
    placement = SurfacePlacement.from_preset(tilted, "North wall", (0, 0, 0))
    # The plumb line runs 20 degrees right of the image's down.
    plumb = np.sin(np.radians(20)) * placement.right - np.cos(np.radians(20)) * placement.up
    assert plumb == pytest.approx((0, 0, -1))
    assert "plumb" not in reconstruct_scene([placement]).summary
    assert (
        "plumb"
        in reconstruct_scene([SurfacePlacement(tilted, (0, 0, 0), *PRESETS["north wall"])]).summary
    )


def test_every_export_holds_the_same_geometry(built, tmp_path):
    (origin,) = built.origins
    paths = {
        suffix: built.export_geometry(tmp_path / f"a.{suffix}")
        for suffix in ("dxf", "obj", "ply", "csv")
    }
    table = pd.read_csv(paths["csv"])
    vertices = table[["x_cm", "y_cm", "z_cm"]].to_numpy()
    assert vertices[table["layer"] == "fitted origins"][0] == pytest.approx(
        origin.position_cm, abs=1e-3
    )

    document = ezdxf.readfile(paths["dxf"])
    assert not document.audit().has_errors
    assert document.header["$INSUNITS"] == ezdxf.units.CM
    ends = [tuple(line.dxf.end) for line in document.modelspace().query("LINE")]
    used = built.stains[built.stains["used"]]
    np.testing.assert_allclose(ends, used[["x_cm", "y_cm", "z_cm"]], atol=1e-9)

    records = [line.split() for line in paths["obj"].read_text().splitlines()]
    np.testing.assert_allclose(
        [list(map(float, row[1:])) for row in records if row[0] == "v"], vertices
    )
    faces = np.array([list(map(int, row[1:])) for row in records if row[0] == "f"]) - 1
    header, body = paths["ply"].read_text().split("end_header\n")
    counts = dict(re.findall(r"element (\w+) (\d+)", header))
    assert counts == {"vertex": str(len(vertices)), "face": str(len(faces)), "edge": str(len(used))}
    ply_faces = np.loadtxt(body.splitlines()[len(vertices) :][: len(faces)], int)
    np.testing.assert_array_equal(ply_faces[:, 1:], faces)

    # By the divergence theorem, a closed mesh whose faces point outwards has this signed volume.
    region = vertices[faces[2 * len(built.surfaces) :]] - origin.position_cm
    volume = np.linalg.det(region).sum() / 6
    assert volume == pytest.approx(ConvexHull(region.reshape(-1, 3)).volume, rel=0.01)
    expected = 4 / 3 * np.pi * np.sqrt(np.linalg.det(7.815 * origin.covariance_cm2))
    assert volume == pytest.approx(expected, rel=0.05)
    with pytest.raises(hemo.HemoError, match="already exists"):
        built.export_geometry(paths["obj"])
