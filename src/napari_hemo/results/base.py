"""The base class of every result and model."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from napari_hemo.core.cube import Cube
from napari_hemo.core.paths import FilePath
from napari_hemo.core.scan import Scan
from napari_hemo.core.spectrum import Array
from napari_hemo.core.study import Study
from napari_hemo.io.tables import Columns
from napari_hemo.results.notebook import as_html
from napari_hemo.results.record import Record
from napari_hemo.results.schema import read_section
from napari_hemo.results.sections import ScaleOptions
from napari_hemo.results.store import Drawings, write_result

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Outputs:
    """What a result saves: `images` as TIFF, `tables` as CSV, and `metrics` in `run.json`.

    `model` is the encoded state of a trained model.
    """

    images: Mapping[str, Array] = field(default_factory=dict)
    tables: Mapping[str, Columns] = field(default_factory=dict)
    metrics: Mapping[str, Any] = field(default_factory=dict)
    model: dict[str, Any] | None = None


class Result:
    """The base class of results and models.

    A subclass has a `record` and a `summary`, and overrides `get_outputs`. `table_name` names the
    attribute with its main table.
    """

    record: Record
    table_name: ClassVar[str | None] = None

    def __post_init__(self) -> None:
        # An edited copy inherits the edits that its original may replace, but not the reverse.
        record = replace(self.record, known_edits=set(self.record.known_edits))
        object.__setattr__(self, "record", record)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.record.name!r}: {self.summary}>"

    def _repr_html_(self) -> str:
        return as_html(self)

    @property
    def summary(self) -> str:
        raise NotImplementedError

    @property
    def notes(self) -> list[str]:
        return self.record.notes

    @property
    def source(self) -> Cube | Scan | Study | None:
        """The cube, scan or study that was analysed, from the attribute of that name."""
        sources = (getattr(self, name, None) for name in ("cube", "scan", "study"))
        return next((source for source in sources if source is not None), None)

    @property
    def scale_source(self) -> str | None:
        """The evidence for the scale of its measurements, if they have one and it was recorded."""
        return self.record.shared_inputs.scale_source

    @property
    def main_table(self) -> "pd.DataFrame | None":
        return getattr(self, self.table_name) if self.table_name else None

    @property
    def key_rows(self) -> int:
        """The number of leading rows of `main_table` that a report must not truncate."""
        return 0

    @property
    def overlay(self) -> Array | None:
        """The input with the findings drawn on it as 8-bit RGB, or None if there is none."""
        return None

    def get_outputs(self) -> Outputs:
        raise NotImplementedError

    def save(
        self, folder: FilePath, *, overwrite: bool = False, drawings: Drawings | None = None
    ) -> Path:
        """Write the result and its `run.json` into the directory `folder`, and return its path."""
        return self._write(folder, self.record, self.get_outputs(), overwrite, drawings)

    def _write(
        self,
        directory: FilePath,
        record: Record,
        outputs: Outputs,
        overwrite: bool,
        drawings: Drawings | None = None,
    ) -> Path:
        metrics = {"summary": self.summary, **outputs.metrics}
        return write_result(
            Path(directory),
            replace(record, figures=metrics),
            outputs.images,
            outputs.tables,
            overwrite=overwrite,
            drawings=drawings,
            model=outputs.model,
        )

    def _list_qualifications(self) -> list[str]:
        """Return the sentences that end a summary: the origin of the scale, and the caveats."""
        if self.scale_source is None:
            return self.record.caveats
        scale = read_section(ScaleOptions, self.record.options)
        size = f"{scale.mm_per_px:.4g} mm a pixel" if scale.dpi is None else f"{scale.dpi:.5g} dpi"
        return [f"Scale: {size}, from {self.scale_source}.", *self.record.caveats]
