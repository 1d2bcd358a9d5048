"""An examiner's decisions about which stains are fitted, and how."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from numbers import Integral
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from napari_hemo.core.errors import HemoError
from napari_hemo.core.spectrum import Array
from napari_hemo.results.schema import saved_as
from napari_hemo.spatter.events import MAX_EVENT_COUNT

if TYPE_CHECKING:
    import pandas as pd

# A stain's label in a pattern, or "surface: label" in a scene.
StainKey = int | str


@saved_as(
    "stain_decisions",
    excluded="excluded",
    selected="selected",
    directions="directions",
    events="events",
)
@dataclass(frozen=True)
class Decisions:
    """Decisions by stain key. If any stain is `selected`, no other is fitted.

    `directions` pairs a key with a direction of travel, in degrees from the surface's right axis
    towards its up axis. `events` pairs a key with an event's number.
    """

    excluded: tuple[Any, ...] = ()
    selected: tuple[Any, ...] = ()
    directions: tuple[tuple[Any, float], ...] = ()
    events: tuple[tuple[Any, int], ...] = ()

    @classmethod
    def from_saved(cls, saved: Mapping[str, Sequence[Any]]) -> Self:
        """Create decisions from their JSON form, in which tuples are lists."""
        return cls(
            **{
                entry.name: tuple(
                    tuple(item) if isinstance(item, list) else item
                    for item in saved.get(entry.name, ())
                )
                for entry in fields(cls)
            }
        )

    def with_reversals(self, directions_by_key: Mapping[Any, float]) -> Self:
        """Reverse stains from their present directions. A second reversal cancels the first."""
        directions = dict(self.directions)
        for key, degrees in directions_by_key.items():
            if directions.pop(key, None) is None:
                directions[key] = round((float(degrees) + 180) % 360, 1)
        return replace(self, directions=tuple(directions.items()))

    def with_assignments(
        self, keys: Iterable[StainKey], event: int | None, event_count: int
    ) -> Self:
        """Assign stains to one of `event_count` events or to the next. None clears them."""
        limit = min(MAX_EVENT_COUNT, event_count + 1)
        if event is not None and not (isinstance(event, Integral) and 1 <= event <= limit):
            raise HemoError(f"`event` must be None or an integer from 1 to {limit}, got {event!r}.")
        events = dict(self.events) | dict.fromkeys(keys, event)
        return replace(self, events=tuple((key, int(n)) for key, n in events.items() if n))

    def list_keys(self) -> set[Any]:
        return {*self.excluded, *self.selected, *dict(self.directions), *dict(self.events)}

    def rename_keys(self, new_keys: Mapping[Any, Any]) -> Self:
        """Return the decisions under `new_keys`, without those of stains that have none."""
        return replace(
            self,
            excluded=tuple(new_keys[key] for key in self.excluded if key in new_keys),
            selected=tuple(new_keys[key] for key in self.selected if key in new_keys),
            directions=tuple((new_keys[key], n) for key, n in self.directions if key in new_keys),
            events=tuple((new_keys[key], n) for key, n in self.events if key in new_keys),
        )

    def apply(self, table: "pd.DataFrame", keys: "pd.Series") -> "pd.DataFrame":
        """Apply the decisions to a table of `MEASURED_COLUMNS` whose rows have these `keys`."""
        table = table.copy()
        if self.selected:
            is_selected = keys.isin(self.selected)
            # Choosing a stain overrules the automatic checks of its shape.
            is_usable = is_selected & table["axis_degrees"].notna()
            exclusions = table["exclusion"].mask(~is_selected, "not selected").mask(is_usable, "")
            table = table.assign(is_selected=is_selected, exclusion=exclusions)
        table.loc[keys.isin(self.excluded), "exclusion"] = "excluded"
        if self.directions:
            stated = keys.map(dict(self.directions)).to_numpy(float)
            is_stated = np.isfinite(stated)
            axes = align_direction(table["axis_degrees"].to_numpy(float), stated)
            table.loc[is_stated, "axis_degrees"] = axes[is_stated]
            table.loc[is_stated, "direction_source"] = "examiner"
        if self.events:
            assigned = keys.map(dict(self.events)).fillna(table["assigned_event"])
            table["assigned_event"] = assigned.astype(int)
        return table


def align_direction(axis_degrees: Array, direction_degrees: Array) -> Array:
    """Return the sense of each axis that is nearer to a direction, from 0 to 360 degrees.

    >>> align_direction(np.array([10, 10]), np.array([200, 350]))
    array([190.,  10.])
    """
    return (axis_degrees + 180 * np.round((direction_degrees - axis_degrees) / 180)) % 360


def match_stains(old: Array, new: Array, tolerances: Array) -> Array:
    """Return the index of the `new` position within tolerance of each `old` one, or else -1."""
    from scipy.spatial import KDTree

    if not (len(old) and len(new)):
        return np.full(len(old), -1)
    distances, indices = KDTree(new).query(old)
    return np.where(distances < tolerances, indices, -1)
