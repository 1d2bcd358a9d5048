"""A scanned study with its review, and their saved form."""

import re
from collections.abc import Callable, Container
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from napari_hemo.capsule.descriptors import DESCRIPTOR_LENGTH, FrameDescriptors
from napari_hemo.capsule.review import Review, decode_review
from napari_hemo.capsule.reviewed_study import ReviewedStudy
from napari_hemo.capsule.schemas import ScreeningMetrics
from napari_hemo.capsule.scored_study import JOB, NO_VIEW, STATUSES, ViewScores
from napari_hemo.capsule.timing import format_duration
from napari_hemo.core.errors import HemoError, wrap_os_error
from napari_hemo.core.options import check_flag
from napari_hemo.core.paths import FilePath
from napari_hemo.core.progress import Progress, ignore_progress
from napari_hemo.core.spectrum import Array
from napari_hemo.io.atomic import write_atomically
from napari_hemo.io.images.decoder import get_file_version
from napari_hemo.io.mask_stacks import write_mask_stack
from napari_hemo.io.tables import Columns
from napari_hemo.results.files import read_image, read_table
from napari_hemo.results.integrity import wrap_corrupt_result_error
from napari_hemo.results.locking import UPDATE_TIMEOUT_S
from napari_hemo.results.provenance import add_digests, list_described_files
from napari_hemo.results.record import Record, convert_to_json, list_edits, read_record
from napari_hemo.results.schema import encode_state, read_section
from napari_hemo.results.source_records import find_original_study
from napari_hemo.results.store import Drawings, lock_result, update_result, write_result

if TYPE_CHECKING:
    import pandas as pd

_MAX_UNREVIEWED_IMAGES = 24
_DESCRIPTORS_NAME = "descriptors"
_DESCRIPTORS_FILE = f"{_DESCRIPTORS_NAME}.tif"
_IMAGE_NAME = re.compile(r"frame_\d+\.png")
# The columns of `main_table`, which are those that a report has room for.
_REPORTED_COLUMNS = (
    *("rank", "time", "peak_frame", "n_frames", "view", "score", "verdict", "finding"),
    *("comment", "after", "position_percent"),
)


@dataclass(eq=False)
class SavedState:
    """What a screening last loaded from or wrote to one directory."""

    review: Review = field(default_factory=Review)
    scores: Array | None = None
    scan_version: tuple[int, int] | None = None


@dataclass(frozen=True, eq=False, repr=False)
class Screening(ReviewedStudy):
    """A score for each frame of a study, its ranked events, and their review.

    Each edit returns a new screening, which `save` or `update` writes.
    """

    # The directory that it was loaded from, in which the widget saves its review.
    folder: Path | None = None
    # By directory, and shared with every screening that is derived from this one.
    saved_states: dict[Path, SavedState] = field(default_factory=dict)

    table_name = "events"

    @property
    def main_table(self) -> "pd.DataFrame":
        """The accepted events in frame order, then the unreviewed and the rejected ones by rank."""
        events = self.events
        parts = [events.index[events["verdict"] == name] for name in ("unreviewed", "rejected")]
        accepted = events.query("verdict == 'accepted'").sort_values("peak_frame")
        table = events.loc[accepted.index.append(parts)]
        if "time_s" in table:
            table = table.assign(time=table["time_s"].map(format_duration))
        return table[[name for name in _REPORTED_COLUMNS if name in table]]

    @property
    def key_rows(self) -> int:
        return int((self.events["verdict"] == "accepted").sum())

    def save_masks(
        self, path: FilePath, *, overwrite: bool = False, progress: Progress = ignore_progress
    ) -> Path:
        """Write the mask of every frame as one page of a TIFF file, and return its path."""
        shape = len(self.scores), *self._get_study().shape
        return write_mask_stack(Path(path), shape, self.mask, overwrite, progress)

    def save(
        self,
        folder: FilePath,
        *,
        overwrite: bool = False,
        pictures: bool = True,
        drawings: Drawings | None = None,
    ) -> Path:
        """Write the frames, events and review, and images of the accepted and the top events."""
        check_flag("pictures", pictures)
        files = dict(drawings or {}) | (self._create_image_writers() if pictures else {})
        images = {_DESCRIPTORS_NAME: self.descriptors.values} if self.descriptors else {}
        record, tables = self._saved_record, self._saved_tables
        directory = write_result(
            Path(folder), record, images, tables, overwrite=overwrite, drawings=files
        )
        self.saved_states[directory] = self._get_saved_state(directory)
        return directory

    def update(self, folder: FilePath, *, pictures: bool = True) -> None:
        """Write the review to this screening's own result directory.

        The edits that another window or script has saved there are retained.
        """
        check_flag("pictures", pictures)
        directory = Path(folder).resolve()
        with lock_result(directory, UPDATE_TIMEOUT_S):
            if not directory.exists():
                self.save(directory, pictures=pictures)
                return
            stored = read_record(directory, JOB, with_recipe=False)
            state = self.saved_states.get(directory, SavedState())
            with wrap_corrupt_result_error(directory):
                review = decode_review(stored.options).apply_changes(state.review, self.review)
            merged = replace(self, review=review)
            is_same_scan = (
                state.scores is self.scores
                and state.scan_version == _get_scan_version(directory)
                and (self.descriptors is None or _DESCRIPTORS_FILE in stored.files)
            )
            if is_same_scan:
                merged._update_review(directory, stored, pictures)
            else:
                self._check_same_frames(directory, stored)
                merged.record.known_edits.update(stored.known_edits)
                merged.save(directory, overwrite=True, pictures=pictures)
            self.record.known_edits.update(list_edits(self._saved_record))
            self.saved_states[directory] = self._get_saved_state(directory)

    def _update_review(self, directory: Path, stored: Record, pictures: bool) -> None:
        current = self._saved_record
        names, written_names = set(stored.files), []
        if pictures and self.study is not None:
            for name, write in self._create_image_writers(excluded_names=names).items():
                with write_atomically(directory / f"{name}.png", overwrite=True) as path:
                    write(path)
                written_names.append(f"{name}.png")
            exported_names = {f"frame_{frame:06}.png" for frame in self._exported_frames}
            for name in set(filter(_IMAGE_NAME.fullmatch, names)) - exported_names:
                with wrap_os_error(directory):
                    (directory / name).unlink(missing_ok=True)
                names.remove(name)
        record = replace(
            stored, options=current.options, figures=current.figures, files=sorted(names)
        )
        update_result(directory, record, self._saved_tables, written_names)

    def _check_same_frames(self, directory: Path, stored: Record) -> None:
        """Refuse to replace the scores of another study, and so to adopt its review."""
        own_digests, stored_digests = (
            [file["sha256"] for file in list_described_files(add_digests(convert_to_json(inputs)))]
            for inputs in (self.record.inputs, stored.inputs)
        )
        if own_digests != stored_digests:
            raise HemoError(f"{directory} holds the result of other frames; save elsewhere.")

    def _get_saved_state(self, directory: Path) -> SavedState:
        return SavedState(self.review, self.scores, _get_scan_version(directory))

    @property
    def _exported_frames(self) -> list[int]:
        events = self.main_table.query("verdict != 'rejected'")
        return events["peak_frame"].head(self.key_rows + _MAX_UNREVIEWED_IMAGES).tolist()

    def _create_image_writers(
        self, excluded_names: Container[str] = ()
    ) -> dict[str, Callable[[Path], None]]:
        from PIL import Image

        names = {frame: f"frame_{frame:06}" for frame in sorted(self._exported_frames)}
        return {
            name: partial(Image.fromarray(image).save, format="png", compress_level=1)
            for frame, name in names.items()
            if self.study
            and f"{name}.png" not in excluded_names
            and (image := self.picture(frame)) is not None
        }

    @property
    def _saved_tables(self) -> dict[str, Columns]:
        return {"frames": self.get_frame_columns(), "events": self.events}

    @property
    def _saved_record(self) -> Record:
        figures = {
            "summary": self.summary,
            "frames": len(self.scores),
            "not_examined": int(np.count_nonzero(self.status)),
            "flagged": int(np.count_nonzero(self.scores > self.threshold)),
            "events": len(self.events),
            "accepted": self.key_rows,
        }
        # JSON turns frame keys into strings, and an edit must have the same token once saved.
        review = convert_to_json(encode_state(self.review, with_tags=False))
        record = self.record.with_options(review=review)
        return replace(record, figures=figures)


def _get_scan_version(directory: Path) -> tuple[int, int] | None:
    """Return the version of a file that changes whenever another scan replaces the scores."""
    paths = (directory / _DESCRIPTORS_FILE, directory / "frames.csv")
    return next((get_file_version(path) for path in paths if path.exists()), None)


def load_result(folder: FilePath, *, with_study: bool = True) -> Screening:
    """Load a saved screening with its review. The source frames are not required."""
    directory = Path(folder).resolve()
    record, table = read_record(directory, JOB), read_table(directory, "frames", ["name"])
    with wrap_corrupt_result_error(directory):
        review = decode_review(record.options)
        options = {name: value for name, value in record.options.items() if name != "review"}
        frame_count = read_section(ScreeningMetrics, record.figures).frames
        table = table.sort_values("frame")
        if not np.array_equal(table["frame"], np.arange(frame_count)):
            raise ValueError("rows are missing from frames.csv")
        descriptors = None
        if _DESCRIPTORS_FILE in record.files:
            shape = frame_count, DESCRIPTOR_LENGTH
            descriptors = FrameDescriptors(read_image(directory, _DESCRIPTORS_NAME, shape))
        screening = Screening(
            table["score"].to_numpy(np.float32),
            _parse_status(table["status"]),
            table["name"].tolist(),
            replace(record, options=options),
            review,
            descriptors=descriptors,
            views=_parse_views(table),
        )
        _ = screening.summary
    screening.saved_states[directory] = screening._get_saved_state(directory)
    study = find_original_study(record, frame_count) if with_study else None
    return replace(screening, study=study, folder=directory)


def _parse_status(column: "pd.Series") -> Array:
    return np.array([STATUSES.index(name) for name in column], np.int8)


def _parse_views(table: "pd.DataFrame") -> ViewScores | None:
    scores, names = table.filter(like="score_view_"), table.filter(like="status_view_")
    if scores.empty:
        return None
    status = [_parse_status(names[column].fillna(STATUSES[0])) for column in names]
    status_codes = np.where(names.isna(), np.int8(NO_VIEW), np.column_stack(status))
    return ViewScores(scores.to_numpy(np.float32), status_codes)
