"""An examiner's edits of one pattern's stains, in pixels."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from napari_hemo.core.spectrum import Array
from napari_hemo.results.schema import saved_as
from napari_hemo.spatter.decisions import Decisions, align_direction, match_stains

if TYPE_CHECKING:
    import pandas as pd

DRAWN_COLUMNS = ["label", "x", "y", "a", "b", "phi"]


@saved_as(
    "pattern_edits",
    excluded="excluded",
    drawn="drawn",
    region="region",
    selected="selected",
    directions="directions",
    events="events",
)
@dataclass(frozen=True)
class Edits(Decisions):
    """`drawn` holds the `DRAWN_COLUMNS` of each stain that was added or adjusted."""

    drawn: tuple[tuple[float, ...], ...] = ()
    region: tuple[tuple[float, ...], ...] = ()

    def edit_ellipses(self, table: "pd.DataFrame") -> "pd.DataFrame":
        """Return the detected stains in `table`, with the edits to their presence and shape."""
        import pandas as pd

        if self.drawn:
            drawn = pd.DataFrame(self.drawn, columns=DRAWN_COLUMNS).astype({"label": int})
            # An adjusted stain keeps the sense of its tail, along its new axis.
            tail_directions = drawn["label"].map(table.set_index("label")["direction"])
            drawn["direction"] = align_direction(drawn["phi"], tail_directions)
            unedited = table[~table["label"].isin(drawn["label"])]
            table = pd.concat([unedited, drawn.assign(kind="drawn")]).sort_values("label")
        table = table[~table["label"].isin(self.excluded)]
        if self.region:
            x, y = (table[name].to_numpy(float) for name in "xy")
            table = table[_is_inside_polygon(x, y, self.region)]
        if self.directions:
            # The image's y axis points down, so its angles turn the other way.
            stated = align_direction(table["phi"], -table["label"].map(dict(self.directions)))
            table = table.assign(direction=np.where(np.isnan(stated), table["direction"], stated))
        return table

    def transfer(self, old: "pd.DataFrame", new: "pd.DataFrame") -> "Edits":
        """Return the edits of the detected stains `old`, for `new` ones of the same image."""
        drawn = [entry for entry in self.drawn if entry[0] not in self.excluded]
        touched = old[old["label"].isin({*self.list_keys(), *(entry[0] for entry in drawn)})]
        indices = match_stains(touched[["x", "y"]], new[["x", "y"]], (touched["b"] / 2).clip(1))
        pairs = zip(touched["label"].tolist(), indices, strict=True)
        labels = {label: int(new["label"].iloc[index]) for label, index in pairs if index >= 0}
        next_label = int(new["label"].max()) + 1 if len(new) else 1
        unmatched = (int(entry[0]) for entry in drawn if entry[0] not in labels)
        labels |= {label: next_label + index for index, label in enumerate(unmatched)}
        moved = tuple((labels[int(label)], *ellipse) for label, *ellipse in drawn)
        return replace(self.rename_keys(labels), drawn=moved)


def _is_inside_polygon(x: Array, y: Array, corners: tuple[tuple[float, ...], ...]) -> Array:
    """Return whether each (x, y) is inside the polygon `corners`, by the even-odd rule."""
    inside = np.zeros(len(x), bool)
    for (x0, y0), (x1, y1) in zip(corners, (*corners[1:], corners[0]), strict=True):
        if y0 != y1:
            inside ^= ((y0 > y) != (y1 > y)) & (x < x0 + (y - y0) * (x1 - x0) / (y1 - y0))
    return inside
