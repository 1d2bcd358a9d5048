"""Capsule scanning against decoding alone and a plain per-frame rule, on H.264 of real frames.

Usage: python benchmarks/capsule.py DATA SCRATCH_FOLDER [--large]
"""

import sys
from itertools import cycle, islice
from pathlib import Path

import baselines
import cv2
from harness import measure_command, measure_median_seconds

import napari_hemo as hemo
from napari_hemo.io.frames import read_frame_file
from napari_hemo.io.video import write_video


def create_video(data: Path, directory: Path, side: int, count: int) -> Path:
    path = directory / f"capsule_{side}_{count}.mp4"
    if not path.exists():
        stills = [*sorted(data.glob("capsule/normal/*")), *sorted(data.glob("capsule/bleeding/*"))]
        frames = [
            cv2.resize(read_frame_file(still), (side, side))
            for still in stills[:: 1 + 2000 // count]
        ]
        preset = "ultrafast" if count > 10_000 else "medium"
        write_video(path, islice(cycle(frames), count), preset=preset)
    return path


def main(data: Path, directory: Path, large: bool) -> None:
    for side, count in ((336, 2400), (576, 1200), (256, 200)):
        path = create_video(data, directory, side, count)
        jobs = {
            "decoding": lambda path=path: sum(1 for _ in baselines.frames(path)),
            "plain rule": lambda path=path: baselines.capsule(path),
            "paper": lambda path=path: hemo.capsule.scan(path, method="paper").events,
            "default": lambda path=path: hemo.capsule.scan(path).events,
        }
        seconds = measure_median_seconds(jobs, 3)
        for job, taken in seconds.items():
            ratios = seconds["plain rule"] / taken, taken / seconds["decoding"]
            speed = f"{side} px, {count} frames  {job:<11}{count / taken:6.0f} a second"
            print(
                "{}  {:5.1f}x the plain rule's speed  {:5.2f}x decoding's time".format(
                    speed, *ratios
                )
            )
    if large:
        path = create_video(data, directory, 336, 57_600)
        measured = measure_command("capsule", "scan", path, "--out", directory, "--overwrite")
        print("57,600 frames by the command: {:.1f} s, {:.0f} MB resident".format(*measured))


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), "--large" in sys.argv)
