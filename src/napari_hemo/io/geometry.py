"""Writing points, lines and triangle meshes in centimetres, for CAD and 3-D viewers."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from napari_hemo.core.errors import HemoError
from napari_hemo.core.spectrum import Array
from napari_hemo.io.atomic import write_atomically
from napari_hemo.io.tables import write_columns

_HEADER = "napari-hemo scene, in centimetres, right-handed with z up"


@dataclass(frozen=True, eq=False)
class Element:
    """A mesh if it has `faces`, and otherwise one point or the two ends of a line.

    `layer` groups elements, and holds only letters, digits and spaces. `colour` is "#rrggbb".
    """

    layer: str
    name: str
    colour: str
    vertices: Array
    faces: Array | None = None

    @property
    def rgb(self) -> tuple[int, ...]:
        return tuple(bytes.fromhex(self.colour[1:]))

    @property
    def is_line(self) -> bool:
        return len(self.vertices) == 2


def write_geometry(path: Path, elements: Sequence[Element], *, overwrite: bool) -> Path:
    """Write `elements` in the format of the suffix of `path`."""
    if (write := _WRITERS.get(path.suffix.lower())) is None:
        raise HemoError(f"{path} must end in one of {', '.join(_WRITERS)}.")
    with write_atomically(path, overwrite=overwrite) as staging:
        write(staging, elements)
    return path


def _write_dxf(path: Path, elements: Sequence[Element]) -> None:
    from ezdxf import units
    from ezdxf.filemanagement import new

    document = new("R2010", units=units.CM)
    space = document.modelspace()
    for element in elements:
        if element.layer not in document.layers:
            document.layers.add(element.layer).rgb = element.rgb  # type: ignore[assignment]
        attributes, vertices = {"layer": element.layer}, element.vertices
        if element.faces is not None:
            for triangle in vertices[element.faces].tolist():
                space.add_3dface(triangle, attributes)
        elif element.is_line:
            space.add_line(vertices[0].tolist(), vertices[1].tolist(), attributes)
        else:
            space.add_point(vertices[0].tolist(), attributes)
    document.saveas(path)


def _write_obj(path: Path, elements: Sequence[Element]) -> None:
    lines, first_index = [f"# {_HEADER}"], 1
    for element in elements:
        # An object's name is one token, in which "#" would start a comment.
        lines.append("o " + re.sub(r"[^\w.-]+", "_", f"{element.layer} {element.name}"))
        lines += [f"v {_format_point(vertex)}" for vertex in element.vertices]
        if element.faces is not None:
            lines += ["f {} {} {}".format(*face) for face in element.faces + first_index]
        elif element.is_line:
            lines.append(f"l {first_index} {first_index + 1}")
        else:
            lines.append(f"p {first_index}")
        first_index += len(element.vertices)
    path.write_text("\n".join([*lines, ""]), encoding="utf-8", newline="\n")


def _write_ply(path: Path, elements: Sequence[Element]) -> None:
    vertices: list[str] = []
    faces, edges = [], []
    for element in elements:
        if element.faces is not None:
            faces += ["3 {} {} {}".format(*face) for face in element.faces + len(vertices)]
        elif element.is_line:
            edges.append(f"{len(vertices)} {len(vertices) + 1}")
        colour = "{} {} {}".format(*element.rgb)
        vertices += [f"{_format_point(vertex)} {colour}" for vertex in element.vertices]
    header = [
        *("ply", "format ascii 1.0", f"comment {_HEADER}", f"element vertex {len(vertices)}"),
        *(f"property double {axis}" for axis in "xyz"),
        *(f"property uchar {channel}" for channel in ("red", "green", "blue")),
        *(f"element face {len(faces)}", "property list uchar int vertex_indices"),
        *(f"element edge {len(edges)}", "property int vertex1", "property int vertex2"),
    ]
    lines = [*header, "end_header", *vertices, *faces, *edges, ""]
    path.write_text("\n".join(lines), encoding="ascii", newline="\n")


def _write_csv(path: Path, elements: Sequence[Element]) -> None:
    counts = [len(element.vertices) for element in elements]
    coordinates = np.vstack([element.vertices for element in elements]).round(3).T
    columns = {
        "layer": np.repeat([element.layer for element in elements], counts),
        "name": np.repeat([element.name for element in elements], counts),
        "vertex": np.concatenate([np.arange(count) + 1 for count in counts]),
    }
    write_columns(
        path, [*columns.items(), *zip(("x_cm", "y_cm", "z_cm"), coordinates, strict=True)]
    )


def _format_point(point: Array) -> str:
    return "{:.3f} {:.3f} {:.3f}".format(*point)


_WRITERS: dict[str, Callable[[Path, Sequence[Element]], None]] = {
    ".dxf": _write_dxf,
    ".obj": _write_obj,
    ".ply": _write_ply,
    ".csv": _write_csv,
}
GEOMETRY_SUFFIXES = tuple(_WRITERS)
