"""Grouping of flagged frames into events, each of one scene and one level of score."""

from collections.abc import Sequence

import numpy as np

from napari_hemo.capsule.descriptors import MAX_EVENT_RADIUS, FrameDescriptors
from napari_hemo.capsule.review import ACCEPTED, REJECTED, UNREVIEWED, VERDICTS, Judgement
from napari_hemo.core.spectrum import Array

# An event bridges at most this many unflagged frames.
_MAX_GAP_FRAMES = 5
# An event ends where the score has lost this fraction of the peak's excess over the threshold.
_MAX_SCORE_DROP = 0.5


def find_runs(flags: Array, categories: Array | None = None, gap: int = _MAX_GAP_FRAMES) -> Array:
    """Return the first and last index of each run of `flags`, split where `categories` changes.

    >>> find_runs(np.array([1, 0, 1, 0, 0, 0, 0, 0, 0, 1], bool)).tolist()
    [[0, 2], [9, 9]]
    """
    frames = np.flatnonzero(flags)
    breaks = np.diff(frames) > gap + 1
    if categories is not None:
        breaks |= np.diff(categories[frames]) != 0
    edge = np.ones(min(1, len(frames)), bool)
    return np.column_stack([frames[np.r_[edge, breaks]], frames[np.r_[breaks, edge]]])


def resolve_verdicts(judgements: Sequence[Judgement], flagged: Array) -> tuple[Array, Array]:
    """Return each frame's verdict code, and the index of the judgement that gave it, or -1.

    If a rejected event has since split, only the part that was in view stays rejected.
    """
    codes, judgement_ids = np.zeros(len(flagged), np.int8), np.full(len(flagged), -1)
    was_viewed = np.zeros(len(flagged), bool)
    for index, (first, last, verdict, viewed_frame) in enumerate(judgements):
        # An earlier version may have counted more frames in the same file.
        if viewed_frame < len(flagged):
            span = slice(first, last + 1)
            codes[span], judgement_ids[span] = VERDICTS.index(verdict), index
            was_viewed[span], was_viewed[viewed_frame] = False, True
    for first, last in find_runs(flagged & (codes == REJECTED)).tolist():
        if not was_viewed[first : last + 1].any():
            run_codes = codes[first : last + 1]
            run_codes[run_codes == REJECTED] = UNREVIEWED
    return codes, np.where(codes == UNREVIEWED, -1, judgement_ids)


def split_flagged_frames(
    scores: Array, threshold: float, judgement_ids: Array, descriptors: FrameDescriptors | None
) -> Array:
    """Return an event id for each flagged or judged frame. A judged frame keeps its judgement's.

    The highest unassigned frame starts an event, which grows in both directions until the scene
    changes, the score drops, or it meets another event.
    """
    flagged = scores > threshold
    if not len(peaks := np.flatnonzero(flagged & (judgement_ids < 0))):
        return judgement_ids
    # Scores near the threshold fluctuate by about the typical excess.
    min_drop = float(np.median(scores[flagged])) - threshold
    peaks = peaks[np.argsort(-scores[peaks], kind="stable")]
    event_ids, score_list, flag_list = judgement_ids.tolist(), scores.tolist(), flagged.tolist()

    def find_end(peak: int, limit: int, step: int) -> int:
        min_score = score_list[peak] - max(
            min_drop, _MAX_SCORE_DROP * (score_list[peak] - threshold)
        )
        end = peak
        for frame in range(peak + step, limit + step, step):
            is_gap = abs(frame - end) > _MAX_GAP_FRAMES + 1
            if is_gap or event_ids[frame] >= 0 or not score_list[frame] >= min_score:
                break
            end = frame if flag_list[frame] else end
        return end

    for event_id, peak in enumerate(peaks.tolist(), start=int(judgement_ids.max()) + 1):
        if event_ids[peak] >= 0:
            continue
        first = find_end(peak, max(0, peak - MAX_EVENT_RADIUS), -1)
        last = find_end(peak, min(len(scores) - 1, peak + MAX_EVENT_RADIUS), 1)
        if descriptors is not None and first < last:
            scene_first, scene_last = descriptors.find_scene_span(peak)
            first, last = max(first, scene_first), min(last, scene_last)
        event_ids[first : last + 1] = [event_id] * (last + 1 - first)
    return np.array(event_ids)


def measure_events(
    scores: Array, threshold: float, verdict_codes: Array, event_ids: Array
) -> dict[str, Array]:
    """Return the columns of the events in frame order. Accepted frames count at any `threshold`."""
    flags = (scores > threshold) | (verdict_codes == ACCEPTED)
    first, last = find_runs(flags, event_ids).T
    frames = np.flatnonzero(flags)
    rows = np.searchsorted(last, frames)
    order = np.lexsort((-np.nan_to_num(scores[frames], nan=-np.inf), rows))
    peaks = frames[order[np.searchsorted(rows, np.arange(len(first)))]]
    return {
        "peak_frame": peaks,
        "score": scores[peaks],
        "first_frame": first,
        "last_frame": last,
        "n_frames": np.bincount(rows, minlength=len(first)),
        "verdict": np.array(VERDICTS)[verdict_codes[peaks]],
    }
