"""Scanning a study: the entry point shared by the widget, the command line and scripts."""

import itertools
from bisect import bisect_left
from collections.abc import Callable
from os import PathLike
from typing import Any

import cv2
import numpy as np

from napari_hemo.capsule.corruption import find_corrupt_frames
from napari_hemo.capsule.descriptors import (
    DESCRIPTOR_LENGTH,
    FrameDescriptors,
    combine_view_descriptors,
    compute_descriptors,
)
from napari_hemo.capsule.detectors import DETECTORS, Frame, Method
from napari_hemo.capsule.field import SAMPLED_FRAMES, SIDE
from napari_hemo.capsule.model import Model, load, load_default_model
from napari_hemo.capsule.review import REVIEW_VERSION, Review
from napari_hemo.capsule.schemas import (
    CaptureRateOption,
    MethodOption,
    ThresholdOption,
    TimestampsOption,
)
from napari_hemo.capsule.scored_study import (
    EXAMINED,
    GREY,
    JOB,
    NO_VIEW,
    NOT_SCANNED,
    NOT_SCORED,
    STATUSES,
    TOO_DARK,
    UNREADABLE,
    ViewScores,
)
from napari_hemo.capsule.screening import Screening
from napari_hemo.capsule.timing import encode_times
from napari_hemo.capsule.views import MAX_VIEWS, create_views, find_shared_fields
from napari_hemo.core.errors import HemoError
from napari_hemo.core.options import validate_options
from napari_hemo.core.paths import FilePath
from napari_hemo.core.progress import Progress, ignore_progress
from napari_hemo.core.spectrum import Array
from napari_hemo.core.stream import get_thread_count, map_parallel
from napari_hemo.core.study import Study
from napari_hemo.io.cameras import CameraFrames
from napari_hemo.io.frames import as_study
from napari_hemo.results.jobs import job
from napari_hemo.results.models import compute_model_digest
from napari_hemo.results.record import Record
from napari_hemo.results.source_records import describe_source

_CHUNK_FRAMES = 240
_MAX_BATCH_FRAMES = 24
# The allocator unmaps larger batches when they are freed, which costs a page fault for each page.
_BATCH_BYTES = 1_500_000


@job
def scan(
    study: Study | FilePath | Any,
    *,
    method: MethodOption = "default",
    model: Model | FilePath | None = None,
    threshold: ThresholdOption = None,
    capture_rate: CaptureRateOption = None,
    timestamps: TimestampsOption = None,
    progress: Progress = ignore_progress,
    watch: Callable[[Screening], None] | None = None,
    **options: Any,
) -> Screening:
    """Score every camera view in a video, a directory of frames or a still for bleeding.

    A list of videos or directories is one study with several cameras. `model` replaces the default
    method's own. `timestamps` is as in `Screening.with_timestamps`. `watch` is called with each
    partial result. Unreadable frames are listed as not examined.

    Raises
    ------
    HemoError
        If the study cannot be opened, or is grey.
    """
    selected_method, study = choose_method(method, model, options), as_study(study)
    scanner = _Scanner(study, selected_method)
    scanner.check_has_colour()
    inputs, settings, recipe = describe_method(selected_method)
    inputs |= describe_source(study) | {"simulated": study.simulated}
    if study.times_s is not None:
        inputs["frame_times"] = encode_times(study.times_s)
    # `watch` receives the record before `job` adds the options to it.
    display_options = {
        "threshold": selected_method.detector.threshold if threshold is None else threshold,
        "capture_rate": capture_rate,
        "rerank": True,
        "review_version": REVIEW_VERSION,
    }
    record = Record(
        JOB,
        study.name,
        inputs,
        display_options | settings,
        caveats=list(study.notes),
        recipe=recipe,
    )
    # An invalid table fails here, before any frame is scanned.
    review = scanner.create_screening(record, Review()).with_timestamps(timestamps).review
    chunks = split_into_chunks(study)
    for _ in map_parallel(scanner.scan_chunk, chunks, step="Scanning", progress=progress):
        if watch is not None:
            watch(scanner.create_screening(record, review))
    screening = scanner.create_screening(record, review)
    if EXAMINED not in screening.status:
        cause = STATUSES[np.bincount(screening.status).argmax()]
        raise HemoError(f"No frame of {study.label} could be examined ({cause}); check the export.")
    return screening


class _Scanner:
    """Scores the views of a study's frames. Each thread writes to its own rows of the arrays."""

    def __init__(self, study: Study, method: Method) -> None:
        self._study, self._method, self._fields = study, method, find_shared_fields(study)
        self._view_scores = np.full((len(study), MAX_VIEWS), np.nan, np.float32)
        self._view_status = np.full((len(study), MAX_VIEWS), NO_VIEW, np.int8)
        self._scores = np.full(len(study), np.nan, np.float32)
        self._status = np.full(len(study), NOT_SCANNED, np.int8)
        self._descriptors = np.zeros((len(study), DESCRIPTOR_LENGTH), np.uint8)
        self._partial_span_cache: dict[int, tuple[int, int]] = {}

    def check_has_colour(self) -> None:
        frames = self._study.sample(SAMPLED_FRAMES)
        codes = _assess_quality(
            [view for pixels in frames for view in create_views(pixels, self._fields)]
        )
        if GREY in codes and EXAMINED not in codes:
            raise HemoError(
                f"{self._study.label} is grey, and bleeding is found by its colour; export it in "
                "colour."
            )

    def scan_chunk(self, chunk: range) -> None:
        batch: dict[int, list[Frame]] = {}
        frames = self._study.footage.read(chunk.start, chunk.stop)
        for index, pixels in zip(chunk, frames, strict=True):
            if pixels is None:
                self._status[index] = UNREADABLE
                continue
            batch[index] = create_views(pixels, self._fields)
            if len(batch) * pixels.nbytes > _BATCH_BYTES or len(batch) == _MAX_BATCH_FRAMES:
                self._scan_batch(batch)
                batch = {}
        if batch:
            self._scan_batch(batch)

    def create_screening(self, record: Record, review: Review) -> Screening:
        """Return the frames that are scanned so far. A frame's status is the last to be written."""
        status = self._status.copy()
        scores = np.where(status == EXAMINED, self._scores, np.float32(np.nan))
        view_count = 1 + sum((column != NO_VIEW).any() for column in self._view_status.T[1:])
        views = None
        if view_count > 1:
            views = ViewScores(
                self._view_scores[:, :view_count].copy(), self._view_status[:, :view_count].copy()
            )
        # A span that ended at an unscanned frame is too short, so the last result recomputes it.
        cache = self._partial_span_cache if NOT_SCANNED in status else {}
        names, descriptors = self._study.footage.names, FrameDescriptors(self._descriptors, cache)
        return Screening(scores, status, names, record, review, self._study, descriptors, views)

    def _scan_batch(self, batch: dict[int, list[Frame]]) -> None:
        views = [view for frame_views in batch.values() for view in frame_views]
        scores, codes, descriptors = self._score_views(views)
        if len(views) == len(batch):
            indices = list(batch)
            self._view_scores[indices, 0], self._view_status[indices, 0] = scores, codes
            self._scores[indices], self._descriptors[indices] = scores, descriptors
            self._status[indices] = codes
            return
        edges = itertools.accumulate(map(len, batch.values()), initial=0)
        for index, (start, stop) in zip(batch, itertools.pairwise(edges), strict=True):
            self._view_scores[index, : stop - start] = view_scores = scores[start:stop]
            self._view_status[index, : stop - start] = codes[start:stop]
            best_view = int(np.nan_to_num(view_scores, nan=-np.inf).argmax())
            self._descriptors[index] = combine_view_descriptors(descriptors[start:stop], best_view)
            self._scores[index] = view_scores[best_view]
            self._status[index] = codes[start:stop].min()

    def _score_views(self, views: list[Frame]) -> tuple[Array, Array, Array]:
        """Return the score, the status and the descriptor of each of `views`."""
        codes = _assess_quality(views)
        if isinstance(self._study.footage, CameraFrames):
            codes[[not view.pixels[::8, ::8].any() for view in views]] = UNREADABLE
        scores = np.full(len(views), np.nan, np.float32)
        if valid_views := list(itertools.compress(views, codes == EXAMINED)):
            scores[codes == EXAMINED] = self._method.score_frames(valid_views)
        scores[~np.isfinite(scores)] = np.nan
        codes[(codes == EXAMINED) & np.isnan(scores)] = NOT_SCORED
        return scores, codes, compute_descriptors(views) * (codes == EXAMINED)[:, None]


def choose_method(name: str, model: Model | FilePath | None, options: dict[str, Any]) -> Method:
    validated_options = validate_options(
        DETECTORS.load(name).function, options, f'The method "{name}"'
    )
    if name == "default":
        validated_options["model"] = (
            load(model) if isinstance(model, str | PathLike) else model or load_default_model()
        )
    elif model is not None:
        raise HemoError(f'The method "{name}" takes no model; use the default method with it.')
    return Method(name, validated_options)


def describe_method(method: Method) -> tuple[dict[str, Any], dict[str, Any], dict[str, Any]]:
    """Return the entries that `method` adds to a record's inputs, options and recipe."""
    options = {"method": method.name, **method.options}
    if (model := options.pop("model", None)) is None:
        return {}, options, {}
    model_description = {"sha256": compute_model_digest(model.state), "summary": model.summary}
    return {"model": model_description}, options, {"model": model.state}


def split_into_chunks(study: Study) -> list[range]:
    """Split `study` into frame ranges that start at a keyframe where one is close enough."""
    entries, edges = study.footage.entry_points or (), [0]
    length = min(_CHUNK_FRAMES, max(8, len(study) // (2 * get_thread_count())))
    while edges[-1] < len(study):
        edge = edges[-1] + length
        next_entries = entries[bisect_left(entries, edge) :][:1]
        is_near = next_entries and next_entries[0] <= edge + 2 * _CHUNK_FRAMES
        edges.append(
            min(
                len(study), next_entries[0] if is_near else edge + 2 * _CHUNK_FRAMES * bool(entries)
            )
        )
    return [range(*pair) for pair in itertools.pairwise(edges)]


def _assess_quality(frames: list[Frame]) -> Array:
    size = (SIDE // 2,) * 2
    thumbnails = [
        cv2.resize(frame.pixels, size, interpolation=cv2.INTER_NEAREST) for frame in frames
    ]
    pixels = np.array(thumbnails, np.int16)
    red, green, blue = np.moveaxis(pixels, 3, 0)
    lit = np.array([frame.field.small_mask[::2, ::2] for frame in frames])
    lit &= np.maximum(np.maximum(red, green), blue) > 24
    coloured = lit & (np.abs(red - green) + np.abs(green - blue) > 6)
    n_lit, n_coloured = lit.sum(axis=(1, 2)), coloured.sum(axis=(1, 2))
    conditions = [n_lit < 16, n_coloured < 0.02 * n_lit, find_corrupt_frames(frames)]
    return np.select(conditions, [TOO_DARK, GREY, UNREADABLE], EXAMINED)
