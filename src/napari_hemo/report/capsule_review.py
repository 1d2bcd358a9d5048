"""The clinical content of a capsule study's report: conclusion, landmarks and findings."""

from typing import TYPE_CHECKING, Any

import numpy as np

from napari_hemo.capsule.review import ACCEPTED
from napari_hemo.capsule.screening import Screening
from napari_hemo.capsule.timing import TRANSIT_LANDMARKS, describe_transit, format_duration
from napari_hemo.core.spectrum import Array
from napari_hemo.report.figures import GREY, escape_mathtext

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Until the review has a conclusion, unreviewed events fill the grid up to the minimum.
_MIN_IMAGE_COUNT, _MAX_IMAGE_COUNT = 12, 200
_TIMELINE_COLUMNS = 800
_TRANSIT_NAMES = {pair: f"{organ} transit" for organ, pair in TRANSIT_LANDMARKS.items()}
_TIME_SOURCES = {
    "timestamps": "a table of timestamps",
    "capture rate": "a constant capture rate",
    "DICOM": "the DICOM attributes",
}


def list_findings(screening: Screening) -> list[str]:
    """Return the paragraphs that follow the summary."""
    paragraphs = [line for line in screening.conclusion.splitlines() if line.strip()]
    if paragraphs:
        paragraphs[0] = f"Conclusion: {paragraphs[0]}"
    landmarks = sorted(screening.review.landmarks.items(), key=lambda item: item[1])
    if landmarks:
        positions = (f"{name} at {_format_position(screening, frame)}" for name, frame in landmarks)
        paragraphs.append(f"Landmarks: {'; '.join(positions)}.")
    timing = describe_transit(screening.review.landmarks, screening.times_s)
    if screening.times_s is not None and screening.time_source is not None:
        timing.append(
            f"The recording lasts {format_duration(screening.times_s[-1])}. Times are from its "
            f"first frame, and come from {_TIME_SOURCES[screening.time_source]}."
        )
    paragraphs += [" ".join(timing)] if timing else []
    if screening.key_rows > _MAX_IMAGE_COUNT:
        paragraphs.append(f"Only the first {_MAX_IMAGE_COUNT} accepted events have an image.")
    return paragraphs + _list_other_annotations(screening)


def list_event_images(screening: Screening) -> list[tuple[Array, str]]:
    """Return captioned images of the accepted events in frame order, then of the top others."""
    events = screening.events.loc[screening.main_table.index].query("verdict != 'rejected'")
    min_count = 0 if screening.conclusion else _MIN_IMAGE_COUNT
    count = max(min_count, min(_MAX_IMAGE_COUNT, screening.key_rows))
    images = []
    for event in events.head(count).to_dict("records"):
        frames = range(event["first_frame"], event["last_frame"] + 1)
        corrected = [frame for frame in screening.review.masks if frame in frames]
        frame = corrected[-1] if corrected else event["peak_frame"]
        if (image := screening.picture(frame, outline=bool(corrected))) is not None:
            caption = _format_caption(screening, event, frame)
            images.append((image, caption + " The outline is the reader's." * bool(corrected)))
    return images


def _format_caption(screening: Screening, event: dict[str, Any], frame: int) -> str:
    position = _format_position(screening, frame)
    if event.get("position_percent", -1) >= 0:
        interval = event["after"], event["before"]
        segment = _TRANSIT_NAMES.get(interval, "the interval from {} to {}".format(*interval))
        position += f", at {event['position_percent']:.0f}% of {segment}"
    finding = f", {event['finding']}" if event.get("finding") else ""
    caption = f"{event['verdict'].capitalize()}{finding}: {position}."
    comment = event.get("comment", "")
    return f"{caption} {comment}{'.' * comment[-1].isalnum()}" if comment else caption


def _format_position(screening: Screening, frame: int) -> str:
    if screening.times_s is None or frame >= len(screening.times_s):
        return f"frame {frame}"
    return f"{format_duration(screening.times_s[frame])} (frame {frame})"


def _list_other_annotations(screening: Screening) -> list[str]:
    """Return the findings and comments outside accepted events, which may have no image."""
    review, frame_count = screening.review, len(screening.scores)
    return [
        f"Noted at {_format_position(screening, frame)}, which is not an accepted event: "
        + "; ".join(texts[frame] for texts in (review.findings, review.comments) if frame in texts)
        for frame in sorted({*review.findings, *review.comments})
        if frame >= frame_count or screening.verdict_codes[frame] != ACCEPTED
    ]


def draw_timeline(figure: "Figure", screening: Screening) -> None:
    """Draw the highest score in each part of the study, above the study's colour bar."""
    frame_count = len(screening.scores)
    column_count = min(_TIMELINE_COLUMNS, frame_count)
    starts = np.arange(column_count) * frame_count // column_count
    edges, colours = np.append(starts, frame_count), screening.compute_colour_bar(column_count)
    if colours is None:
        axes = bottom_axes = figure.add_subplot()
    else:
        axes, bottom_axes = figure.subplots(2, sharex=True, height_ratios=(8, 1))
        bottom_axes.imshow(colours[None], aspect="auto", extent=(0, frame_count, 0, 1))
        bottom_axes.set_yticks([])
    axes.stairs(np.fmax.reduceat(screening.scores, starts), edges, baseline=None)
    axes.axhline(screening.threshold, color=GREY, lw=1, label="threshold")
    if len(accepted := screening.events.query("verdict == 'accepted'")):
        axes.plot(accepted["peak_frame"] + 0.5, accepted["score"], "ro", ms=4, label="accepted")
    if (has_unexamined := np.maximum.reduceat(screening.status, starts) > 0).any():
        axes.fill_between(
            edges,
            np.append(has_unexamined, False),
            step="post",
            label="not examined",
            color=GREY,
            alpha=0.4,
            lw=0,
            transform=axes.get_xaxis_transform(),
        )
    for name, frame in screening.review.landmarks.items():
        axes.axvline(frame, color="#2ca02c", lw=1, ls="--")
        style: dict[str, Any] = {"rotation": 90, "ha": "left", "va": "top", "fontsize": 8}
        axes.text(
            frame + frame_count / 200,
            0.98,
            escape_mathtext(name),
            transform=axes.get_xaxis_transform(),
            **style,
        )
    axes.set_ylabel("Score")
    bottom_axes.set_xlabel("Frame")
    figure.legend(loc="outside upper right", ncols=3, frameon=False)
