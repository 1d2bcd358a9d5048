"""A reader's manual work on a study, its three-way merge, and its saved form."""

import base64
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

import numpy as np

from napari_hemo.core.errors import HemoError
from napari_hemo.core.spectrum import Array
from napari_hemo.results.schema import saved_as

Verdict = Literal["accepted", "rejected", "unreviewed"]
VERDICTS: tuple[Verdict, ...] = ("unreviewed", "rejected", "accepted")
UNREVIEWED, REJECTED, ACCEPTED = range(len(VERDICTS))
# Suggestions only: a finding type is free text.
FINDING_TYPES = (
    *("active bleeding", "fresh blood", "clot", "altered blood", "angiectasia", "red spot"),
    *("erythema", "erosion", "ulcer", "polyp or mass", "varix"),
)
# Versions 1 and 2 have only verdicts and landmarks, and do not split runs of flagged frames.
REVIEW_VERSION = 3

_FRAME_MAPPINGS = ("findings", "comments", "masks")
_MAPPINGS = ("landmarks", *_FRAME_MAPPINGS, "study_fields")


class Judgement(NamedTuple):
    """A verdict on frames `first` to `last`, given with the frame `seen` in view."""

    first: int
    last: int
    verdict: Verdict
    seen: int


@saved_as(
    "review",
    verdicts="verdicts",
    landmarks="landmarks",
    findings="findings",
    comments="comments",
    masks="masks",
    study="study_fields",
)
@dataclass(frozen=True)
class Review:
    """Everything is stored by frame, so it persists when the threshold or the method changes.

    `masks` holds the output of `encode_array`. `study_fields` may hold the "conclusion" and the
    encoded "timestamps".
    """

    verdicts: tuple[Judgement, ...] = ()
    landmarks: dict[str, int] = field(default_factory=dict)
    findings: dict[int, str] = field(default_factory=dict)
    comments: dict[int, str] = field(default_factory=dict)
    masks: dict[int, str] = field(default_factory=dict)
    study_fields: dict[str, str] = field(default_factory=dict)

    def with_judgement(self, judgement: Judgement) -> "Review":
        """Return a copy with `judgement` in place of those that lie within its frames."""
        retained = (
            other
            for other in self.verdicts
            if not judgement.first <= other.first <= other.last <= judgement.last
        )
        return replace(self, verdicts=(*retained, judgement))

    def with_entry(self, mapping_name: str, key: int | str, value: Any) -> "Review":
        """Return a copy with `key` set in one mapping, or removed if `value` is None or empty."""
        entries = getattr(self, mapping_name) | {key: value}
        if value is None or value == "":
            del entries[key]
        return replace(self, **{mapping_name: entries})

    def apply_changes(self, before: "Review", after: "Review") -> "Review":
        """Return this review with the changes that led from `before` to `after`.

        This is a three-way merge. Those changes win a conflict, except between two comments or
        two conclusions, which are both retained.
        """
        if self == before:
            return after
        old, new = set(before.verdicts), set(after.verdicts)
        added = [verdict for verdict in after.verdicts if verdict not in old]
        dropped = (old - new) | set(added)
        verdicts = (*(verdict for verdict in self.verdicts if verdict not in dropped), *added)
        mappings = {
            name: _merge_mapping(name, *(getattr(side, name) for side in (self, before, after)))
            for name in _MAPPINGS
        }
        return Review(verdicts, **mappings)


def _merge_mapping(
    name: str, current: Mapping[Any, Any], before: Mapping[Any, Any], after: Mapping[Any, Any]
) -> dict[Any, Any]:
    merged = dict(current)
    for key in {**before, **after}:
        if (old := before.get(key)) == (new := after.get(key)):
            continue
        if name == "comments" or (name, key) == ("study_fields", "conclusion"):
            new = _merge_text(current.get(key, ""), old or "", new or "") or None
        merged[key] = new
    return {key: value for key, value in merged.items() if value is not None}


def _merge_text(current: str, before: str, after: str) -> str:
    if current == after:
        return current
    # A text that was merged earlier is whole lines of `current`.
    remainder = f"\n{current}\n".replace(f"\n{before}\n", "\n", 1) if before else current
    return "\n".join(part for part in (remainder.strip(), after) if part)


def decode_review(options: Mapping[str, Any]) -> Review:
    """Return the review in a record's `options`. Keys that an earlier version lacks are empty."""
    if options.get("review_version", 1) > REVIEW_VERSION:
        raise NewerReviewError("The review was saved by a newer napari-hemo; upgrade to open it.")
    saved = options["review"]
    by_frame = {
        name: {int(frame): str(text) for frame, text in saved.get(name, {}).items()}
        for name in _FRAME_MAPPINGS
    }
    return Review(
        tuple(Judgement(*fields) for fields in saved["verdicts"]),
        {name: int(frame) for name, frame in saved["landmarks"].items()},
        study_fields=dict(saved.get("study", {})),
        **by_frame,
    )


class NewerReviewError(HemoError):
    """A review whose version is above `REVIEW_VERSION`. It is intact, and must not be replaced."""


def encode_array(values: Array) -> str:
    """Return an integer array as compact text: its type, its shape and its deflated bytes."""
    content = base64.b64encode(zlib.compress(values.tobytes())).decode()
    return " ".join([values.dtype.str, *map(str, values.shape), content])


def decode_array(text: str) -> Array:
    dtype, *shape, content = text.split()
    try:
        values = np.frombuffer(zlib.decompress(base64.b64decode(content)), dtype)
    except zlib.error as error:
        raise ValueError(f"an array is not valid zlib data: {error}") from error
    return values.reshape([int(length) for length in shape])
