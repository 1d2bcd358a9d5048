"""The ranked events of a scored study, and the edits that a reader can make to its review."""

from dataclasses import dataclass, replace
from datetime import timedelta
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from napari_hemo.capsule.events import measure_events, split_flagged_frames
from napari_hemo.capsule.ranking import compute_priorities
from napari_hemo.capsule.review import (
    ACCEPTED,
    REVIEW_VERSION,
    UNREVIEWED,
    VERDICTS,
    Judgement,
    Review,
    Verdict,
    encode_array,
)
from napari_hemo.capsule.schemas import DisplayOptions
from napari_hemo.capsule.scored_study import EXAMINED, ScoredStudy
from napari_hemo.capsule.timing import (
    compute_landmark_positions,
    compute_transit_times,
    encode_times,
    normalise_landmark_name,
)
from napari_hemo.core.errors import HemoError
from napari_hemo.core.options import get_parameters, validate_options
from napari_hemo.core.paths import FilePath
from napari_hemo.core.spectrum import Array
from napari_hemo.io.timestamps import read_timestamps, validate_timestamps

if TYPE_CHECKING:
    import pandas as pd

_MAX_UNDO_STEPS = 200


@dataclass(frozen=True, eq=False, repr=False)
class ReviewedStudy(ScoredStudy):
    """Each edit returns a new object. `history` holds the review before and after each edit."""

    history: tuple[tuple[Review, Review], ...] = ()

    @cached_property
    def frames(self) -> "pd.DataFrame":
        """A row for each frame. `flagged` is the detector's answer, and `label` the final one."""
        import pandas as pd

        table = pd.DataFrame(self.get_frame_columns())
        return table.astype({"bleeding": "boolean", "flagged": "boolean"})

    @cached_property
    def events(self) -> "pd.DataFrame":
        """A row for each event by rank: those with a verdict, and then the likeliest others."""
        import pandas as pd

        columns = dict(self._event_columns)
        peaks = columns["peak_frame"]
        if self.times_s is not None:
            columns["time_s"] = self.times_s[peaks]
        if self.views is not None:
            columns["view"] = 1 + np.nan_to_num(self.views.scores[peaks], nan=-np.inf).argmax(1)
        if self.review.findings or self.review.comments:
            columns["finding"] = self._collect_texts(self.review.findings)
            columns["comment"] = self._collect_texts(self.review.comments)
        if self.review.landmarks:
            columns |= compute_landmark_positions(peaks, self.review.landmarks, self.times_s)
        order = self._rank_events()
        ranked = {name: values[order] for name, values in columns.items()}
        return pd.DataFrame({"rank": np.arange(len(order)) + 1} | ranked)

    @property
    def summary(self) -> str:
        event_count, examined_count = len(self.events), np.count_nonzero(self.status == EXAMINED)
        parts = ["Simulated."] if self.inputs.simulated else []
        events_text = _format_count(event_count, "event") if event_count else "Nothing flagged"
        parts.append(f"{events_text} in {_format_count(examined_count, 'examined frame')}.")
        if event_count and self._is_current_version:
            flagged_count = np.count_nonzero(self.scores > self.threshold)
            parts.append(f"{_format_count(flagged_count, 'frame')} flagged.")
        if self.review.verdicts:
            verdicts = self._event_columns["verdict"]
            counts = (f"{(verdicts == verdict).sum():,} {verdict}" for verdict in VERDICTS[::-1])
            parts.append(f"{', '.join(counts)}.")
        return " ".join([*parts, *self._describe_coverage(), *self.record.caveats])

    @property
    def conclusion(self) -> str:
        """The reader's conclusion, which is empty until `with_conclusion` sets it."""
        return self.review.study_fields.get("conclusion", "")

    @property
    def transit_times(self) -> dict[str, timedelta]:
        """The "gastric" and "small bowel" transit times, where landmarks and times give them."""
        if self.times_s is None:
            return {}
        return compute_transit_times(self.review.landmarks, self.times_s)

    def get_event_frames(self, frame: int) -> range:
        """Return the frames of the event that holds `frame`, or only `frame` if it is in none."""
        self._check_frame_index(frame)
        first, last = (self._event_columns[name] for name in ("first_frame", "last_frame"))
        row = np.searchsorted(last, frame)
        is_inside = row < len(first) and first[row] <= frame
        return range(first[row], last[row] + 1) if is_inside else range(frame, frame + 1)

    def get_finding(self, frame: int) -> tuple[str, str]:
        """Return the finding type and the comment of the event that holds `frame`."""
        frames = self.get_event_frames(frame)
        return _join_texts(self.review.findings, frames), _join_texts(self.review.comments, frames)

    def with_options(self, **options: float | bool | None) -> Self:
        """Return a copy with the same scores and another `threshold`, `capture_rate`, `rerank`."""
        if others := options.keys() - get_parameters(DisplayOptions).keys():
            raise HemoError(f"{min(others)} changes the scores; scan the study again.")
        validate_options(DisplayOptions, options, "scan")
        if options.get("threshold", 0) is None:
            options["threshold"] = self._method.detector.threshold
        return replace(self, record=self.record.with_options(**options))

    def judge(self, frame: int, verdict: Verdict, *, shown: Any = None) -> Self:
        """Give a verdict on the event that holds `frame`, or on that frame if it is in none.

        `shown` is the collection of frames that the reader has seen. The verdict then covers only
        those that are contiguous with `frame`, and the rest of the event stays as it was.
        """
        if verdict not in VERDICTS:
            raise HemoError(f"verdict must be one of {', '.join(VERDICTS)}, got {verdict!r}.")
        current = self.upgrade()
        frames = current.get_event_frames(frame)
        hidden = set() if shown is None else set(frames).difference(shown)
        first = max((index + 1 for index in hidden if index < frame), default=frames[0])
        last = min((index - 1 for index in hidden if index > frame), default=frames[-1])
        if verdict == "accepted":
            first, last = self._join_accepted_neighbours(int(frame), first, last)
        judgement = Judgement(first, last, verdict, int(frame))
        return current._with_review(self.review.with_judgement(judgement))

    def undo(self) -> Self:
        """Return a copy without the latest edit. The history is not saved."""
        if not self.history:
            raise HemoError("There is no edit to undo.")
        before, after = self.history[-1]
        review = self.review.apply_changes(after, before)
        return replace(self, review=review, history=self.history[:-1])

    def with_finding(
        self, frame: int, finding: str | None = None, comment: str | None = None
    ) -> Self:
        """Set the `finding` type or the `comment` of the event that holds `frame`.

        An empty string removes one. Neither changes the verdict.
        """
        frames, review = self.get_event_frames(frame), self.review
        # The peak stays in the event when a higher threshold shortens it.
        peak = frames[np.nan_to_num(self.scores[frames], nan=-np.inf).argmax()]
        for name, text in (("findings", finding), ("comments", comment)):
            if text is not None:
                for index in getattr(review, name).keys() & frames:
                    review = review.with_entry(name, index, None)
                review = review.with_entry(name, peak, _check_text(name[:-1], text))
        return self._with_review(review)

    def with_conclusion(self, conclusion: str) -> Self:
        """Set the conclusion that the report states."""
        text = _check_text("conclusion", conclusion)
        return self._with_review(self.review.with_entry("study_fields", "conclusion", text))

    def with_landmark(self, name: str, frame: int | None) -> Self:
        """Put the landmark `name` at `frame`, or remove it if `frame` is None."""
        if frame is not None:
            self._check_frame_index(frame)
            frame = int(frame)
        name = _check_text("name", name)
        review = self.review.with_entry("landmarks", normalise_landmark_name(name), frame)
        if name != normalise_landmark_name(name):
            # An earlier release saved the name as it was typed.
            review = review.with_entry("landmarks", name, None)
        return self._with_review(review)

    def with_mask(self, frame: int, mask: Array | None) -> Self:
        """Replace the mask of `frame`, where nonzero is bleeding. None restores the detector's."""
        self._check_frame_index(frame)
        encoded = None
        if mask is not None:
            pixels = self._get_study().frame(frame)
            if pixels is None or np.shape(mask) != pixels.shape[:2]:
                expected = "a readable frame" if pixels is None else pixels.shape[:2]
                raise HemoError(f"mask must have the shape of {expected}, got {np.shape(mask)}.")
            encoded = encode_array((np.asarray(mask) != 0).astype(np.uint8))
        return self._with_review(self.review.with_entry("masks", int(frame), encoded))

    def with_timestamps(self, timestamps: FilePath | Array | None) -> Self:
        """Set each frame's time from a table or a sequence of seconds. None removes the times."""
        encoded = None
        if isinstance(timestamps, str | PathLike):
            encoded = encode_times(read_timestamps(Path(timestamps), self.names))
        elif timestamps is not None:
            if (values := np.asarray(timestamps)).dtype.kind not in "iuf":
                raise HemoError(f"timestamps must be seconds or a path, got {values.dtype} values.")
            times_s = validate_timestamps(values.astype(float), len(self.scores), "timestamps")
            encoded = encode_times(times_s)
        return self._with_review(self.review.with_entry("study_fields", "timestamps", encoded))

    def upgrade(self) -> Self:
        """Return a result of an earlier release with its events split. Every edit does this."""
        if self._is_current_version:
            return self
        return replace(self, record=self.record.with_options(review_version=REVIEW_VERSION))

    @property
    def _is_current_version(self) -> bool:
        return self.options.review_version == REVIEW_VERSION

    def _join_accepted_neighbours(self, frame: int, first: int, last: int) -> tuple[int, int]:
        """Extend a span over the accepted events that adjoin it and show the scene of `frame`."""
        if self.descriptors is None:
            return first, last
        scene_first, scene_last = self.descriptors.find_scene_span(frame)
        for neighbour in (first - 1, last + 1):
            if scene_first <= neighbour <= scene_last and self.verdict_codes[neighbour] == ACCEPTED:
                frames = self.get_event_frames(neighbour)
                if scene_first <= frames[0] and frames[-1] <= scene_last:
                    first, last = min(first, frames[0]), max(last, frames[-1])
        return first, last

    def _with_review(self, review: Review) -> Self:
        if review == self.review:
            return self
        history = (*self.history, (self.review, review))[-_MAX_UNDO_STEPS:]
        return replace(self.upgrade(), review=review, history=history)

    @cached_property
    def _event_columns(self) -> dict[str, Array]:
        codes, judgement_ids = self._resolved_verdicts
        event_ids = codes
        if self._is_current_version:
            event_ids = split_flagged_frames(
                self.scores, self.threshold, judgement_ids, self.descriptors
            )
        return measure_events(self.scores, self.threshold, codes, event_ids)

    def _rank_events(self) -> Array:
        peaks, scores = self._event_columns["peak_frame"], self._event_columns["score"]
        codes, judgement_ids = (values[peaks] for values in self._resolved_verdicts)
        if self.descriptors is None or not self.options.rerank or not codes.any():
            return np.argsort(-scores, kind="stable")
        features = self.descriptors.get_colour_features(peaks)
        # A frame that was accepted without being examined has no descriptor to compare with.
        reference_codes = np.where(np.isnan(scores) & (codes == ACCEPTED), UNREVIEWED, codes)
        priorities = compute_priorities(scores - self.threshold, features, reference_codes)
        return np.lexsort((-priorities, judgement_ids, codes == UNREVIEWED))

    def _collect_texts(self, texts: dict[int, str]) -> Array:
        first, last = (self._event_columns[name] for name in ("first_frame", "last_frame"))
        column = np.full(len(first), "", object)
        for row in set(np.searchsorted(last, list(texts)).tolist()) - {len(last)}:
            column[row] = _join_texts(texts, range(first[row], last[row] + 1))
        return column


def _join_texts(texts: dict[int, str], frames: range) -> str:
    """Join the distinct texts on `frames`. There are several if events have merged."""
    return "; ".join(dict.fromkeys(texts[frame] for frame in sorted(texts) if frame in frames))


def _check_text(name: str, text: str) -> str:
    if not isinstance(text, str):
        raise HemoError(f"{name} must be a string, got {text!r}.")
    return text.strip()


def _format_count(count: int | np.integer[Any], noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
