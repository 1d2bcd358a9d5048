"""Loading a saved pattern."""

from dataclasses import replace
from pathlib import Path

from napari_hemo.core.paths import FilePath
from napari_hemo.imaging.ellipses import read_table_ellipses
from napari_hemo.results.files import read_preview, read_table
from napari_hemo.results.integrity import wrap_corrupt_result_error
from napari_hemo.results.record import read_record
from napari_hemo.results.source_records import find_original_scan
from napari_hemo.spatter.edits import Edits
from napari_hemo.spatter.pattern import JOB, Pattern


def load(folder: FilePath) -> Pattern:
    """Load a saved pattern with its edits. The source scan is not required."""
    directory = Path(folder)
    record = read_record(directory, JOB)
    saved_image = read_preview(directory, record)
    with wrap_corrupt_result_error(directory):
        options = dict(record.options)
        edits = Edits.from_saved(options.pop("edits"))
        detected = read_table(directory, "detected").sort_values("label", ignore_index=True)
        pattern = Pattern(
            detected,
            read_table(directory, "rejected"),
            replace(record, options=options),
            edits,
            None,
            saved_image,
        )
        # These accesses raise for a missing column or a malformed record.
        _ = (
            read_table_ellipses(pattern.ellipses),
            pattern.assumptions,
            pattern.simulated,
            1 / min(pattern.shape),
        )
        _ = read_table_ellipses(pattern.rejected), pattern.rejected["region"]
    return replace(pattern, scan=find_original_scan(record, pattern.shape))
