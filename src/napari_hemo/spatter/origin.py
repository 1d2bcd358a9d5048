"""The areas of origin of one pattern, in the coordinates of its image."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from napari_hemo.core.spectrum import Array
from napari_hemo.results.schema import saved_as
from napari_hemo.spatter.reconstruction import Reconstruction
from napari_hemo.spatter.regions import SceneOrigin, describe_origins
from napari_hemo.spatter.schemas import PatternOptions
from napari_hemo.spatter.surfaces import DOWN, Surface

# The image as a surface whose coordinates are x to the right, y up and z out from it.
IMAGE_SURFACE = Surface("the image", np.zeros(3), np.eye(3)[0], np.eye(3)[1], (1, 1))
_MAX_PATH_COUNT, _REFIT_TOLERANCE_CM = 60, 0.05


@saved_as(
    "origin",
    x_cm="x_cm",
    y_cm="y_cm",
    distance_cm="distance_cm",
    covariance_cm2="covariance_cm2",
    n_stains="n_stains",
    is_possibly_mixed="is_possibly_mixed",
)
@dataclass(frozen=True, eq=False)
class Origin(SceneOrigin):
    """An area of origin, in cm from the image's lower-left corner and out from its surface.

    Its coordinates are (x, y, distance). `paths_cm` holds some of its stains' measured
    trajectories as (stains, 2, 3): straight lines that end at the stains, at their impact angles.
    """

    paths_cm: Array

    coordinate_formats: ClassVar[tuple[str, ...]] = (
        "{} cm along",
        "{} cm up",
        "{} cm from the surface",
    )

    @property
    def x_cm(self) -> float:
        return float(self.position_cm[0])

    @property
    def y_cm(self) -> float:
        return float(self.position_cm[1])

    @property
    def distance_cm(self) -> float:
        return float(self.position_cm[2])


@dataclass(frozen=True)
class Sources:
    """Up to four origins, and a statement of them or of the reason why there is none."""

    origins: tuple[Origin, ...]
    statement: str

    @classmethod
    def from_reconstruction(cls, result: Reconstruction) -> "Sources":
        origins = []
        for origin in result.origins:
            lines = result.get_lines_cm(result.list_drawn_stains(_MAX_PATH_COUNT, origin.event))
            origins.append(Origin(**vars(origin), paths_cm=lines))
        return cls(tuple(origins), describe_origins(origins, result.rejection, result.warnings))


def describe_refit(saved: list[dict[str, Any]] | None, origins: tuple[Origin, ...]) -> list[str]:
    """Return a note if the `saved` origins, which another version fitted, are not `origins`."""
    if saved is None:
        return []
    positions = np.array([[entry["x_cm"], entry["y_cm"], entry["distance_cm"]] for entry in saved])
    pairs = zip(positions, origins, strict=False)
    if len(saved) == len(origins) and all(
        np.abs(origin.compute_offset(position)).max() < _REFIT_TOLERANCE_CM
        for position, origin in pairs
    ):
        return []
    listed = " and ".join("({:.1f}, {:.1f}, {:.1f}) cm".format(*position) for position in positions)
    return [f"The origin has been fitted again. The version that saved it gave {listed or 'none'}."]


def compute_image_gravity(options: PatternOptions) -> Array:
    """Return gravity's direction in the image's coordinates."""
    angle = np.radians(options.plumb_degrees)
    return np.array([np.sin(angle), -np.cos(angle), 0]) if options.surface == "wall" else DOWN
