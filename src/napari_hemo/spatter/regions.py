"""An area of origin as a position with its 95% region, and the sentences that report it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from napari_hemo.core.spectrum import Array
from napari_hemo.results.schema import saved_as
from napari_hemo.spatter.events import CHI_SQUARED_95
from napari_hemo.spatter.surfaces import parse_vector

_OUTLINE_POINT_COUNT = 49
_COUNT_WORDS = {2: "Two", 3: "Three", 4: "Four"}


@saved_as(
    "scene_origin",
    event="event",
    position_cm="position_cm",
    covariance_cm2="covariance_cm2",
    n_stains="n_stains",
    is_possibly_mixed="is_possibly_mixed",
)
@dataclass(frozen=True, eq=False)
class SceneOrigin:
    """The area of origin of one event, in room coordinates.

    Attributes
    ----------
    position_cm, covariance_cm2
        The estimate (x, y, z), and the covariance that defines its 95% ellipsoid.
    n_stains
        The number of stains that were used for it.
    event
        Its number in the stain table, from 1.
    is_possibly_mixed
        Whether the stains suggest two events that they cannot separate. The region holds both.
    """

    position_cm: Array
    covariance_cm2: Array
    n_stains: int
    event: int
    is_possibly_mixed: bool

    coordinate_formats: ClassVar[tuple[str, ...]] = ("x = {} cm", "y = {} cm", "z = {} cm")

    @property
    def margins_cm(self) -> Array:
        """The half-widths of the 95% region along each axis."""
        return np.sqrt(CHI_SQUARED_95 * np.diag(self.covariance_cm2))

    def compute_offset(self, point_cm: Any) -> Array:
        """Return the estimate minus `point_cm`, such as a known origin."""
        return self.position_cm - parse_vector(point_cm, "point_cm")

    def contains(self, point_cm: Any) -> bool:
        """Return whether `point_cm` lies within the 95% region."""
        offset = self.compute_offset(point_cm)
        return bool(offset @ np.linalg.solve(self.covariance_cm2, offset) <= CHI_SQUARED_95)

    def outline_cm(self, axes: tuple[int, int]) -> Array:
        """Return the outline of the 95% region projected onto two `axes`, as (points, 2)."""
        angles = np.linspace(0, 2 * np.pi, _OUTLINE_POINT_COUNT)
        root = np.linalg.cholesky(CHI_SQUARED_95 * self.covariance_cm2[np.ix_(axes, axes)])
        return self.position_cm[list(axes)] + (root @ [np.cos(angles), np.sin(angles)]).T

    def __str__(self) -> str:
        parts = zip(self.coordinate_formats, self.position_cm, self.margins_cm, strict=True)
        return ", ".join(
            text.format(f"{value:.1f} ± {margin:.1f}") for text, value, margin in parts
        )


def describe_origins(
    origins: Sequence[SceneOrigin], rejection: str, warnings: Sequence[str]
) -> str:
    """Return the sentences that give the origins, or the reason why there is none."""
    if not origins:
        return f"No origin: {rejection}."
    sentences = []
    for origin in origins:
        title = "Origin" if len(origins) == origin.event == 1 else f"Event {origin.event}"
        sentences.append(f"{title}: {origin} (95%).")
        if origin.is_possibly_mixed:
            sentences.append("It is possibly a mixture of two events, and its region covers both.")
    heading = [f"{_COUNT_WORDS[len(origins)]} sources were fitted."] if origins[1:] else []
    return " ".join([*heading, *sentences, *warnings])
