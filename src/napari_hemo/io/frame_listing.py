"""Listing the frames in a directory, and describing the files that are missing or left out."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from math import gcd
from pathlib import Path

from napari_hemo.core.errors import HemoError
from napari_hemo.io.dicom import (
    DicomPosition,
    count_dicom_frames,
    get_dicom_position,
    read_dicom_attributes,
)
from napari_hemo.io.formats import (
    DICOM,
    TIFF,
    Format,
    get_format_by_suffix,
    guess_format,
    list_files,
)
from napari_hemo.io.images import tiff
from napari_hemo.io.images.decoder import (
    wrap_decoding_error,
)

_MAX_LISTED = 5
_FRAME_NUMBER = re.compile(r"(.*?)([0-9]+)([^0-9]*)")


@dataclass(frozen=True)
class FrameListing:
    """A directory's single `frames` in order, and the videos and unsupported files beside them.

    `positions` has an entry for each frame that is a DICOM file.
    """

    frames: list[Path]
    others: list[Path]
    positions: dict[Path, DicomPosition]

    @property
    def has_instance_numbers(self) -> bool:
        numbered_count = sum(
            position.instance_number is not None for position in self.positions.values()
        )
        return numbered_count == len(self.frames)


def list_frame_files(directory: Path) -> FrameListing:
    listing = FrameListing([], [], {})
    for path in list_files(directory):
        file_format = guess_format(path)
        if file_format is None or "frames" not in file_format.contents:
            continue
        is_frame, position = inspect_frame_file(path, file_format)
        (listing.frames if is_frame else listing.others).append(path)
        if is_frame and position:
            listing.positions[path] = position
    # DICOM files are often named by their UIDs, which have no order.
    if listing.has_instance_numbers:
        listing.frames.sort(key=lambda path: listing.positions[path].sort_key)
    return listing


def inspect_frame_file(path: Path, file_format: Format) -> tuple[bool, DicomPosition | None]:
    """Return whether a file is one frame, and its position if it is DICOM.

    A damaged image keeps its index in the study, where it is reported as unreadable.
    """
    if file_format is DICOM:
        with suppress(HemoError), wrap_decoding_error(path):
            dataset = read_dicom_attributes(path)
            return count_dicom_frames(dataset) == 1, get_dicom_position(dataset)
        return False, None
    if file_format is TIFF:
        with suppress(HemoError), wrap_decoding_error(path):
            return len(tiff.read_page_table(path).pages) == 1, None
    return file_format.can_read("image"), None


def describe_numbering(listing: FrameListing) -> Iterator[str]:
    keys = {position.sort_key for position in listing.positions.values()}
    if listing.has_instance_numbers and len(keys) == len(listing.frames):
        gaps, source = _find_gaps(sorted(keys)), "instance"
    else:
        gaps, source = find_numbering_gaps(listing.frames), "file"
    if len(listing.positions) > 1 and not listing.has_instance_numbers:
        yield "Not every frame has a DICOM instance number, so they are in file name order."
    if gaps:
        missing_count = sum(map(len, gaps))
        spans = [f"{gap[0]}-{gap[-1]}" if len(gap) > 1 else f"{gap[0]}" for gap in gaps]
        yield (
            f"Skipped: {missing_count:,} missing frame{'s' * (missing_count > 1)}, from gaps in "
            f"the {source} numbers ({join_first(spans)})."
        )


def describe_other_files(paths: Sequence[Path]) -> Iterator[str]:
    """Count files by known suffix. A name, or an unknown suffix, may identify a patient."""
    counts = Counter(
        path.suffix.lower() if get_format_by_suffix(path) else "other" for path in paths
    )
    parts = [
        f"{count:,} {suffix} file{'s' * (count > 1)}" for suffix, count in sorted(counts.items())
    ]
    if parts:
        yield f"Not part of these frames: {', '.join(parts)}."


def find_numbering_gaps(paths: Sequence[Path]) -> list[range]:
    """Return the numbers that are missing from each sequence of numbered files.

    >>> find_numbering_gaps([Path(f"frame_{number}.png") for number in (0, 5, 20, 25)])
    [range(10, 20, 5)]
    """
    matches = (_FRAME_NUMBER.fullmatch(path.stem.casefold()) for path in paths)
    return _find_gaps(((match[1], match[3]), int(match[2][-15:])) for match in matches if match)


def _find_gaps(entries: Iterable[tuple[Hashable, int]]) -> list[range]:
    """Return the numbers that are missing from each sequence, given (sequence, number) pairs."""
    sequences = defaultdict(set)
    for sequence, number in entries:
        sequences[sequence].add(number)
    gaps = []
    for numbers in sequences.values():
        pairs = list(pairwise(sorted(numbers)))
        step = gcd(*(after - before for before, after in pairs))
        gaps += [range(before + step, after, step) for before, after in pairs]
    return [gap for gap in gaps if gap]


def join_first(items: Sequence[str]) -> str:
    remainder = len(items) - _MAX_LISTED
    return ", ".join(items[:_MAX_LISTED]) + (f" and {remainder:,} more" if remainder > 0 else "")
