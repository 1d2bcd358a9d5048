"""The typed sections of a scene's record. Each field name is a saved key."""

from dataclasses import dataclass
from typing import Any

from napari_hemo.results.provenance import FileDescription
from napari_hemo.spatter.schemas import TrajectoriesOption


@dataclass(frozen=True)
class SceneOptions:
    trajectories: TrajectoriesOption
    known_origin_cm: list[float] | None = None


@dataclass(frozen=True)
class SceneInputs:
    """`files` holds the scene file or stain table, and `patterns` each image's own inputs.

    `table_unit` is set if the stains are exactly those of a table file.
    """

    files: list[FileDescription]
    patterns: list[dict[str, Any]]
    simulated: bool
    table_unit: str | None = None


@dataclass(frozen=True)
class SceneRecipe:
    """`patterns` holds the options, edits and recipe with which each image was measured."""

    patterns: list[dict[str, Any]]
