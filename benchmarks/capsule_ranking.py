"""Event ranking with and without re-ranking, on simulated studies of 50,000 frames.

Usage: python benchmarks/capsule_ranking.py DATA MODEL_DIRECTORY CACHE_DIRECTORY

MODEL_DIRECTORY holds the fold models from scripts/fit_capsule_model.py. A study is assembled from
short clips of the frames that its model was not fitted to. Each clip is scanned once.
"""

import sys
import time
from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from pathlib import Path

import cv2
import numpy as np
import pandas as pd

import napari_hemo as hemo
from napari_hemo.capsule.descriptors import FrameDescriptors
from napari_hemo.capsule.model import decode_model
from napari_hemo.capsule.views import create_views
from napari_hemo.io.frames import read_frame_file
from napari_hemo.io.masks import read_mask
from napari_hemo.results.models import read_model

FRAME_COUNT, MEAN_SCENE_LENGTH = 50_000, 10
BLEED_COUNT, MAX_BLEED_LENGTH = 10, 5
STUDIES_PER_FOLD, TOP_COUNT = 4, 100
SIDE, CLIP_LENGTH, CLIPS_PER_NORMAL_FRAME = 224, 3, 4
# "whole" inserts bleeding frames. They are mostly from other capsules than the normal frames, which
# favours re-ranking, so "composited" pastes only their masked blood onto the study's own frames.
BLEED_KINDS = ("whole", "composited")
# The thresholds, each with the number of verdicts after which the simulated reader stops.
VERDICT_LIMITS = {0.0: FRAME_COUNT, -1.75: TOP_COUNT}


def read_resized(path: Path) -> np.ndarray:
    return cv2.resize(read_frame_file(path), (SIDE, SIDE), interpolation=cv2.INTER_AREA)


def create_clip(frame: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
    """Return `frame` in a random orientation, exposure and white balance, with camera motion."""
    frame = np.ascontiguousarray(np.rot90(frame[:, :: rng.choice([-1, 1])], rng.integers(4)))
    gains = rng.uniform(0.85, 1.1) * rng.uniform(0.97, 1.03, 3)
    levels = 255 * gains * np.linspace(0, 1, 256)[:, None] ** rng.uniform(0.9, 1.1)
    frame = cv2.LUT(frame, levels.clip(0, 255).astype(np.uint8)[None])
    centre = (SIDE / 2,) * 2
    motions = (cv2.getRotationMatrix2D(centre, 2 * n, 1 + 0.02 * n) for n in range(CLIP_LENGTH))
    return [
        cv2.warpAffine(frame, motion, (SIDE, SIDE), borderMode=cv2.BORDER_REPLICATE)
        for motion in motions
    ]


def iterate_sources(data: Path, fold: int, model) -> Iterator[tuple[str, int, np.ndarray]]:
    """Yield the kind, the group and the pixels of each frame that a clip is made from."""
    table, rng = pd.read_csv(data / "capsule/frames.csv"), np.random.default_rng(fold)
    table = table[table["fold"] == fold]
    paths = [data / "capsule" / name for name in table.query("label == 'normal'")["file"]]
    # A study is used only if none of its frames was fitted.
    for directory in sorted(data.glob("capsule_kvasir/*/")):
        study_paths = sorted(directory.glob("*.jpg"))
        views = (create_views(read_frame_file(path), [])[0] for path in study_paths)
        paths += [] if any(map(model.is_training_frame, views)) else study_paths
    normal_frames = list(map(read_resized, paths))
    yield from (("normal", -1, frame) for frame in normal_frames * CLIPS_PER_NORMAL_FRAME)
    for row in table.query("label == 'bleeding'").itertuples():
        path = data / "capsule" / row.file
        assert not model.is_training_frame(create_views(read_frame_file(path), [])[0])
        frame, background = read_resized(path), normal_frames[rng.integers(len(normal_frames))]
        mask = read_mask(data / "capsule/masks" / f"{path.stem}.png") > 0
        alpha = cv2.GaussianBlur(mask.astype(np.float32), (0, 0), 2)[..., None]
        yield "whole", row.group, frame
        yield "composited", row.group, (alpha * frame + (1 - alpha) * background).astype(np.uint8)


def scan_clips(data: Path, fold: int, model_path: Path, cache_path: Path) -> dict[str, np.ndarray]:
    """Return the kind and group of each clip, and the scan's outputs for each of its frames."""
    if not cache_path.exists():
        model, rng = decode_model(read_model(model_path)), np.random.default_rng(fold)
        kinds, groups, frames = zip(*iterate_sources(data, fold, model), strict=True)
        outputs = []
        for start in range(0, len(frames), 100):
            clips = [create_clip(frame, rng) for frame in frames[start : start + 100]]
            result = hemo.capsule.scan([frame for clip in clips for frame in clip], model=model)
            outputs.append((result.scores, result.status, result.descriptors.values))
        scores, status, descriptors = map(np.concatenate, zip(*outputs, strict=True))
        np.savez(
            cache_path, kind=kinds, group=groups, scores=scores, status=status, values=descriptors
        )
    return dict(np.load(cache_path))


def assemble_study(clips: dict[str, np.ndarray], bleed_kind: str, seed: int, template):
    """Return a screening, and the number of the bleed in each of its frames or 0."""
    rng = np.random.default_rng(seed)

    def loop_clip(clip: int, length: int) -> np.ndarray:
        return clip * CLIP_LENGTH + np.resize([0, 1, 2, 1], length)

    lengths = rng.geometric(1 / MEAN_SCENE_LENGTH, 2 * FRAME_COUNT // MEAN_SCENE_LENGTH)
    scenes = rng.choice(np.flatnonzero(clips["kind"] == "normal"), len(lengths))
    indices = np.concatenate(list(map(loop_clip, scenes, lengths)))[:FRAME_COUNT]
    is_bleed, bleed_ids = clips["kind"] == bleed_kind, np.zeros(FRAME_COUNT, int)
    groups = rng.choice(np.unique(clips["group"][is_bleed]), BLEED_COUNT, replace=False)
    starts = 100 * rng.choice(FRAME_COUNT // 100, BLEED_COUNT, replace=False)
    for bleed_id, (group, start) in enumerate(zip(groups, starts, strict=True), start=1):
        clip = rng.choice(np.flatnonzero(is_bleed & (clips["group"] == group)))
        span = slice(start, start + (length := rng.integers(1, MAX_BLEED_LENGTH + 1)))
        indices[span], bleed_ids[span] = loop_clip(clip, length), bleed_id
    screening = replace(
        template,
        scores=clips["scores"][indices],
        status=clips["status"][indices],
        descriptors=FrameDescriptors(clips["values"][indices]),
        names=[""] * FRAME_COUNT,
        study=None,
    )
    return screening, bleed_ids


def simulate_reader(screening, bleed_ids: np.ndarray) -> tuple[list[int], list[float]]:
    """Return the number of verdicts until each flagged bleed is seen, and each verdict's time."""
    remaining = set(bleed_ids[screening.scores > screening.threshold]) - {0}
    verdict_counts, cpu_times_s, events = [], [], screening.events
    while remaining and len(cpu_times_s) < VERDICT_LIMITS[screening.threshold]:
        # Without re-ranking the order is fixed, so the verdicts need not be given.
        event = events.iloc[0 if screening.options.rerank else len(cpu_times_s)]
        seen = set(bleed_ids[event.first_frame : event.last_frame + 1]) - {0}
        start_time = time.process_time()
        if screening.options.rerank:
            screening = screening.judge(event.peak_frame, "accepted" if seen else "rejected")
            events = screening.events.query("verdict == 'unreviewed'")
        cpu_times_s.append(time.process_time() - start_time)
        verdict_counts += [len(cpu_times_s)] * len(seen & remaining)
        remaining -= seen
    return verdict_counts, cpu_times_s


def main(data: Path, model_directory: Path, cache_directory: Path) -> None:
    cache_directory.mkdir(parents=True, exist_ok=True)
    template, rows = hemo.capsule.scan(hemo.simulate.capsule_study(2)), []
    for fold, model_path in enumerate(sorted(model_directory.glob("fold_?.npz"))):
        clips = scan_clips(data, fold, model_path, cache_directory / model_path.name)
        for kind, seed in product(BLEED_KINDS, range(STUDIES_PER_FOLD)):
            screening, bleed_ids = assemble_study(clips, kind, 100 * fold + seed, template)
            for threshold, rerank in product(VERDICT_LIMITS, (False, True)):
                screening = screening.with_options(threshold=threshold, rerank=rerank)
                counts, times_s = simulate_reader(screening, bleed_ids)
                flagged_bleeds = set(bleed_ids[screening.scores > threshold]) - {0}
                rows.append(
                    {
                        "threshold": threshold,
                        "bleeds": kind,
                        "rerank": rerank,
                        "fold": fold,
                        "events": len(screening.events),
                        "flagged": len(flagged_bleeds) / BLEED_COUNT,
                        "in_top_100": sum(count <= TOP_COUNT for count in counts) / BLEED_COUNT,
                        "verdicts_to_last": max(counts) if threshold == 0 else np.nan,
                        "verdict_cpu_s": max(times_s),
                    }
                )
    table = pd.DataFrame(rows)
    print(table.groupby(["threshold", "bleeds", "fold", "rerank"]).mean().round(3).to_string())
    statistics = dict.fromkeys(("events", "flagged", "in_top_100"), "mean")
    statistics |= {"verdicts_to_last": ["mean", "median"], "verdict_cpu_s": "max"}
    print("Simulated studies:")
    print(table.groupby(["threshold", "bleeds", "rerank"]).agg(statistics).round(3).to_string())


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
