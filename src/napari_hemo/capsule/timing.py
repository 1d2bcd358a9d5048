"""Frame times, landmarks and transit times."""

from collections.abc import Mapping
from datetime import timedelta

import numpy as np

from napari_hemo.capsule.review import decode_array, encode_array
from napari_hemo.core.spectrum import Array

LANDMARKS = GASTRIC, DUODENAL, CAECAL = "first gastric", "first duodenal", "first caecal"
TRANSIT_LANDMARKS = {"gastric": (GASTRIC, DUODENAL), "small bowel": (DUODENAL, CAECAL)}


def normalise_landmark_name(name: str) -> str:
    """Return the entry of `LANDMARKS` that `name` spells, or otherwise `name`.

    >>> normalise_landmark_name("First Cecal")
    'first caecal'
    """
    spelling = " ".join(name.lower().split()).replace(" cecal", " caecal")
    return spelling if spelling in LANDMARKS else name


def format_duration(seconds: float) -> str:
    """Return `seconds` as h:mm:ss, rounded to the nearest second.

    >>> format_duration(3725.2)
    '1:02:05'
    """
    minutes, remainder = divmod(round(float(seconds)), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{remainder:02}"


def encode_times(times_s: Array) -> str:
    """Return times as text, through their differences in milliseconds, which compress well."""
    return encode_array(np.diff(np.round(1000 * times_s), prepend=0).astype("<i8"))


def decode_times(text: str) -> Array:
    return np.cumsum(decode_array(text)) / 1000


def compute_transit_times(landmarks: Mapping[str, int], times_s: Array) -> dict[str, timedelta]:
    """Return the transit time of each organ whose two landmarks are set and in order."""
    return {
        organ: timedelta(seconds=round(times_s[landmarks[end]] - times_s[landmarks[start]]))
        for organ, (start, end) in TRANSIT_LANDMARKS.items()
        if start in landmarks and landmarks[start] <= landmarks.get(end, -1) < len(times_s)
    }


def describe_transit(landmarks: Mapping[str, int], times_s: Array | None) -> list[str]:
    """Return a sentence for each organ that has both landmarks."""
    durations = {} if times_s is None else compute_transit_times(landmarks, times_s)
    sentences = []
    for organ, (start, end) in TRANSIT_LANDMARKS.items():
        if organ in durations:
            value = format_duration(durations[organ].total_seconds())
        elif start not in landmarks or end not in landmarks:
            continue
        elif landmarks[start] > landmarks[end]:
            value = f"unknown, because the {end} frame is marked before the {start} frame"
        else:
            value = "unknown without timestamps or a capture rate"
        sentences.append(f"{organ.capitalize()} transit time: {value}.")
    return sentences


def compute_landmark_positions(
    frames: Array, landmarks: Mapping[str, int], times_s: Array | None
) -> dict[str, Array]:
    """Return the landmarks around each of `frames`, and its position between them.

    The position is a percentage of the time between them, or without `times_s` of the frames.
    """
    ordered = sorted(landmarks, key=landmarks.__getitem__)
    names, landmark_frames = np.array(["", *ordered, ""]), [landmarks[name] for name in ordered]
    previous = np.searchsorted(landmark_frames, frames, "right")
    positions, bounds = (
        values if times_s is None else times_s.take(values, mode="clip")
        for values in (frames, np.array(landmark_frames))
    )
    bounds = np.r_[np.nan, bounds, np.nan]
    with np.errstate(invalid="ignore"):
        percent = 100 * ((positions - bounds[previous]) / np.diff(bounds)[previous])
    return {"after": names[previous], "before": names[previous + 1], "position_percent": percent}
