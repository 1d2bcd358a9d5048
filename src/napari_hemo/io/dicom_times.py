"""The capture times of DICOM frames. Only elapsed times leave this module's callers, no dates."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC
from typing import Any

import numpy as np

from napari_hemo.core.spectrum import Array

# Capsules with a constant rate take at most 6 frames a second, so a shorter constant interval is
# the playback rate of an export.
_MIN_CONSTANT_INTERVAL_MS = 100
_MALFORMED_VALUE_ERRORS = (AttributeError, LookupError, OverflowError, TypeError, ValueError)


def get_frame_times(dataset: Any, frame_count: int, *, is_video: bool) -> Array | None:
    """Return seconds from the first frame, or None if `dataset` has no valid capture times.

    The sources are Frame Acquisition DateTime, Frame Time Vector and Frame Time (PS3.3, C.7.6.5
    and C.7.6.16.2.2). A constant interval in an MPEG stream is its playback rate.
    """
    with suppress(*_MALFORMED_VALUE_ERRORS):
        times_s = [
            _parse_datetime(group.FrameContentSequence[0].FrameAcquisitionDateTime)
            for group in dataset.PerFrameFunctionalGroupsSequence
        ]
        if len(times_s) == frame_count:
            return convert_to_elapsed_times(times_s)
    with suppress(*_MALFORMED_VALUE_ERRORS):
        # The vector holds the increment before each frame, so its first value is 0.
        vector = dataset.get("FrameTimeVector") or [dataset.FrameTime] * frame_count
        intervals_ms = np.array(vector, float)[1:]
        is_playback_rate = np.ptp(intervals_ms) <= 1 and (
            is_video or intervals_ms[0] < _MIN_CONSTANT_INTERVAL_MS
        )
        if len(vector) == frame_count and not is_playback_rate:
            return convert_to_elapsed_times([0, *np.cumsum(intervals_ms) / 1000])
    return None


def get_acquisition_time(dataset: Any) -> float | None:
    """Return the POSIX time at which the single frame of `dataset` was acquired."""
    with suppress(*_MALFORMED_VALUE_ERRORS):
        return _parse_datetime(
            dataset.get("AcquisitionDateTime") or dataset.AcquisitionDate + dataset.AcquisitionTime
        )
    return None


def convert_to_elapsed_times(times_s: Sequence[float | None]) -> Array | None:
    """Return `times_s` from 0, or None if any is missing, any decreases or all are equal."""
    values = np.array(times_s, float)
    is_valid = np.isfinite(values).all() and (np.diff(values) >= 0).all() and values[-1] > values[0]
    return values - values[0] if is_valid else None


def _parse_datetime(text: str) -> float:
    from pydicom.valuerep import DT

    time = DT(text)
    offset = time.utcoffset()
    return time.replace(tzinfo=UTC).timestamp() - (offset.total_seconds() if offset else 0)
