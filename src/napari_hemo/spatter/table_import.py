"""Stain tables from HemoSpat and FARO Zone 3D, and their conversion to a scene's stains."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from napari_hemo.core.errors import HemoError
from napari_hemo.core.options import Option, Parameter
from napari_hemo.core.paths import FilePath
from napari_hemo.core.spectrum import Array
from napari_hemo.io.stain_tables import StainColumns, read_stain_columns
from napari_hemo.spatter.events import MAX_EVENT_COUNT
from napari_hemo.spatter.surfaces import DOWN, Surface
from napari_hemo.spatter.table_geometry import (
    SURFACE_TOLERANCE_CM,
    compute_wall_velocities,
    find_normal,
    find_planes,
)

if TYPE_CHECKING:
    import pandas as pd

_CM_PER_UNIT = {"cm": 1.0, "mm": 0.1, "m": 100.0, "in": 2.54, "ft": 30.48}
UNIT = Parameter(
    "unit", str, None, Option("The unit of a stain table's coordinates."), tuple(_CM_PER_UNIT)
)
_POSITIONS, _NORMALS, _VELOCITIES = (
    [template.format(axis) for axis in "xyz"] for template in ("{}_cm", "normal_{}", "travel_{}")
)
_NUMBER_COLUMNS = ["impact_angle", "length_mm", "width_mm", *_POSITIONS, *_NORMALS]
# Stains that span less or more than this, in cm, suggest another unit.
_PLAUSIBLE_SPAN_CM = (10, 1000)
_SURFACE_MARGIN_CM, _MIN_IMPACT_ANGLE = 10, 1
_FALSE_CELLS = ("", "0", "false", "no", "n")
_UNKNOWN_DIRECTION = "direction relative to a photograph"


def read_stain_table(path: FilePath, *, unit: str | None = None) -> "pd.DataFrame":
    """Read the stain table that HemoSpat or FARO Zone 3D exports, for `reconstruct_scene`.

    The files state no `unit` for their coordinates, which may be cm, mm, m, in or ft. Without one,
    they are taken as cm if that gives a plausible size.

    The columns are `surface`, `label`, `pattern`, `x_cm`, `y_cm`, `z_cm`,
    `impact_angle`, `length_mm`, `width_mm`, the unit vectors `normal_x` to `normal_z` and
    `travel_x` to `travel_z`, and `exclusion`, which says why a stain cannot be used.
    """
    import pandas as pd

    UNIT.check(unit)
    path, scale = Path(path), _CM_PER_UNIT[unit or "cm"]
    columns = read_stain_columns(path)
    numbers, count = columns.numbers, len(columns.locations)
    positions = scale * np.column_stack([numbers[axis] for axis in "xyz"])
    if {"axis_mm", "second_axis_mm"} <= numbers.keys():
        sizes_mm = np.sort([numbers["axis_mm"], numbers["second_axis_mm"]], axis=0)
    elif {"length", "width"} <= numbers.keys():
        sizes_mm = 10 * scale * np.sort([numbers["length"], numbers["width"]], axis=0)
    else:
        raise HemoError(f"{path} needs the columns Length and Width, or M axis and m axis (mm).")
    is_invalid = (
        (sizes_mm[0] <= 0) | (numbers["alpha"] < _MIN_IMPACT_ANGLE) | (numbers["alpha"] > 90)
    )
    if is_invalid.any():
        raise HemoError(
            f"{columns.locations[is_invalid.argmax()]}: the size must be positive, and alpha from "
            f"{_MIN_IMPACT_ANGLE} to 90 degrees."
        )
    span = np.ptp(positions, axis=0).max()
    if unit is None and count > 1 and not _PLAUSIBLE_SPAN_CM[0] <= span <= _PLAUSIBLE_SPAN_CM[1]:
        raise HemoError(
            f"The stains in {path} span {span:g}, which is unlikely to be cm; give `unit`."
        )
    is_hemospat = "surface" in columns.texts or "axis_mm" in numbers
    geometry = (_interpret_hemospat if is_hemospat else _interpret_faro)(
        path, columns, positions, scale
    )
    surfaces, normals, velocities, exclusions = geometry
    is_excluded = [cell.lower() not in _FALSE_CELLS for cell in columns.texts.get("exclude", ())]
    labels = pd.Series(columns.texts.get("label", [""] * count))
    labels = labels.mask(labels == "", [str(number + 1) for number in range(count)])
    repeats = labels.groupby([surfaces, labels]).cumcount()
    table = pd.DataFrame(
        {
            "surface": surfaces,
            "label": labels.mask(repeats > 0, labels + " (" + (repeats + 1).astype(str) + ")"),
            "pattern": columns.texts.get("pattern", ""),
            **dict(zip(_POSITIONS, positions.T, strict=True)),
            "impact_angle": numbers["alpha"],
            "length_mm": sizes_mm[1],
            "width_mm": sizes_mm[0],
            **dict(zip([*_NORMALS, *_VELOCITIES], np.hstack([normals, velocities]).T, strict=True)),
            "exclusion": np.where(is_excluded or False, "excluded in the table", exclusions),
        }
    )
    notes = [f"The table's coordinates were read as {unit or 'cm'}."]
    if not is_hemospat:
        notes.append(
            "The table names no surfaces, so they were inferred from the stains' positions."
        )
    table.attrs = {"path": str(path.absolute()), "unit": unit or "cm", "notes": notes}
    return table


def _interpret_hemospat(
    path: Path, columns: StainColumns, positions: Array, scale: float
) -> tuple[Array, Array, Array, Array]:
    """HemoSpat gives the point at which each stain's line, traced back, leaves the room."""
    names = [f"intersect {axis}" for axis in "xyz"]
    if "surface" not in columns.texts or not columns.numbers.keys() >= set(names):
        raise HemoError(f"{path} needs HemoSpat's columns Surface and Intersect x, y and z.")
    chords = positions - scale * np.column_stack([columns.numbers[name] for name in names])
    lengths = np.linalg.norm(chords, axis=1, keepdims=True)
    if not lengths.all():
        raise HemoError(
            f"{columns.locations[lengths.argmin()]}: its intersection is the stain itself."
        )
    surfaces, normals = np.array(columns.texts["surface"]), np.empty_like(positions)
    if (is_unnamed := surfaces == "").any():
        raise HemoError(f"{columns.locations[is_unnamed.argmax()]}, has no surface; fill it in.")
    for name in dict.fromkeys(surfaces):
        rows = surfaces == name
        normal = find_normal(
            positions[rows], (chords / lengths)[rows], columns.numbers["alpha"][rows]
        )
        if normal is None:
            raise HemoError(
                f'{path}: the positions, alpha angles and intersections on "{name}" fit no plane.'
            )
        normals[rows] = normal
    return surfaces, normals, chords / lengths, np.full(len(positions), "")


def _interpret_faro(
    path: Path, columns: StainColumns, positions: Array, scale: float
) -> tuple[Array, Array, Array, Array]:
    """FARO's gamma is relative to each photograph, which is known to be upright only on a wall."""
    points, normals = find_planes(positions)
    if not len(points):
        raise HemoError(f"{path} has no three stains on one wall or floor.")
    distances = np.abs(np.einsum("npi,pi->np", positions[:, None] - points, normals))
    indices, is_off_plane = distances.argmin(axis=1), distances.min(axis=1) > SURFACE_TOLERANCE_CM
    velocities, names = np.full_like(positions, np.nan), list[str]()
    for index, normal in enumerate(normals):
        kind = {1: "floor", -1: "ceiling", 0: "wall"}[round(normal[2])]
        names.append(f"{kind} {sum(name.startswith(kind) for name in names) + 1}")
        if kind == "wall" and (rows := (indices == index) & ~is_off_plane).any():
            angles = (columns.numbers[name][rows] for name in ("alpha", "gamma"))
            velocities[rows] = compute_wall_velocities(positions[rows], normal, *angles)
    causes = [is_off_plane, np.isnan(velocities[:, 0])]
    exclusions = np.select(causes, ["on no wall or floor", _UNKNOWN_DIRECTION], "")
    return np.array(names)[indices], normals[indices], velocities, exclusions


def find_table_source(table: "pd.DataFrame") -> tuple[Path | None, str | None]:
    """Return the file and the unit of a table from `read_stain_table`, unless it was changed."""
    path, unit = table.attrs.get("path"), table.attrs.get("unit")
    if path and Path(path).is_file() and table.equals(read_stain_table(path, unit=unit)):
        return Path(path), unit
    return None, None


def convert_stain_table(
    table: "pd.DataFrame",
) -> tuple["pd.DataFrame", tuple[Surface, ...], list[str]]:
    """Return a stain table as `MEASURED_COLUMNS`, with its surfaces and the caveats."""
    import pandas as pd

    _check_table(table)
    table = table.reset_index(drop=True).astype({"surface": str, "label": str})
    surfaces, parts = [], []
    for name, stains in table.groupby("surface", sort=False):
        surface = _create_surface(
            name, stains[_POSITIONS].to_numpy(float), stains[_NORMALS].iloc[0]
        )
        u, v, _ = surface.axes @ (stains[_POSITIONS].to_numpy(float) - surface.corner_cm).T
        right, up, _ = surface.axes @ stains[_VELOCITIES].to_numpy(float).T
        axes = np.degrees(np.arctan2(up, right)) % 360
        parts.append(pd.DataFrame({"u_cm": u, "v_cm": v, "axis_degrees": axes}, stains.index))
        surfaces.append(surface)
    measured = table.drop(columns=[*_NORMALS, *_VELOCITIES]).join(pd.concat(parts))
    has_direction = measured["axis_degrees"].notna()
    exclusions = measured.get("exclusion", pd.Series("", measured.index)).fillna("")
    exclusions = exclusions.mask((exclusions == "") & ~has_direction, "no direction")
    events, caveats = _number_patterns(measured.get("pattern", pd.Series("", measured.index)))
    measured = measured.assign(
        width_px=np.nan,
        direction_source=np.where(has_direction, "table", ""),
        exclusion=exclusions,
        is_selected=True,
        assigned_event=events,
    )
    counts = exclusions[exclusions != ""].value_counts()
    caveats += [f"Not analysed: {count:,} stains ({reason})." for reason, count in counts.items()]
    return measured, tuple(surfaces), caveats


def _check_table(table: "pd.DataFrame") -> None:
    required = ["surface", "label", *_NUMBER_COLUMNS, *_VELOCITIES]
    if missing := [name for name in required if name not in table]:
        raise HemoError(f"The table has no column `{missing[0]}`; read it with `read_stain_table`.")
    numbers = table[_NUMBER_COLUMNS].select_dtypes("number")
    is_finite = numbers.shape[1] == len(_NUMBER_COLUMNS) and np.isfinite(numbers).all(axis=None)
    if not (len(table) and is_finite and (numbers[_NUMBER_COLUMNS[:3]] > 0).all(axis=None)):
        raise HemoError(
            "The table needs rows with finite positions, and positive angles and sizes."
        )
    if table.duplicated(["surface", "label"]).any():
        raise HemoError("The table repeats a label on one surface; make the labels unique.")


def _number_patterns(patterns: "pd.Series") -> tuple[Any, list[str]]:
    """Return event numbers for the analyst's grouping of stains, if there are several groups."""
    names = [name for name in patterns.dropna().unique() if name]
    if len(names) > MAX_EVENT_COUNT:
        raise HemoError(
            f"The table has {len(names)} patterns, and a scene holds {MAX_EVENT_COUNT} events; "
            "select the rows of some of them."
        )
    if len(names) < 2:
        return 0, []
    numbers = {name: number for number, name in enumerate(names, 1)}
    listed = ", ".join(f'{number} is "{name}"' for name, number in numbers.items())
    return patterns.map(numbers).fillna(0).astype(int), [f"The events are the table's: {listed}."]


def _create_surface(name: str, positions: Array, normal: Any) -> Surface:
    """Return the rectangle around `positions` on their plane, with a horizontal lower edge."""
    normal = np.asarray(normal, float) / np.linalg.norm(normal)
    right = np.cross(-DOWN if np.hypot(*normal[:2]) > 1e-3 else (0, 1, 0), normal)
    right /= np.linalg.norm(right)
    axes = np.array([right, np.cross(normal, right), normal])
    local = positions @ axes.T
    corner = np.append(local[:, :2].min(axis=0) - _SURFACE_MARGIN_CM, np.median(local[:, 2]))
    width, height = (np.ptp(local[:, :2], axis=0) + 2 * _SURFACE_MARGIN_CM).tolist()
    return Surface(name, corner @ axes, axes[0], axes[1], (width, height), name)
