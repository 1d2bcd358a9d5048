"""A job with its own result type, which saves, reopens on a drop, reruns and reports."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import numpy as np

import napari_hemo as hemo
from napari_hemo import results

JOB = "lab brightness"


@dataclass(frozen=True, repr=False)
class Brightness(results.Result):
    record: results.Record
    image: np.ndarray
    cube: hemo.Cube | None = None

    @property
    def summary(self) -> str:
        return f"The mean brightness is {np.nanmean(self.image):.3g}."

    def get_outputs(self) -> results.Outputs:
        return results.Outputs(images={"brightness": self.image})


@results.job
def measure_brightness(
    cube: hemo.Cube,
    *,
    percentile: Annotated[float, hemo.Option("Taken over the bands.", "", 0, 100)] = 50.0,
) -> Brightness:
    image = np.percentile(cube.read(), percentile, axis=2).astype(np.float32)
    return Brightness(results.create_record(JOB, cube), image, cube)


def load_brightness(directory: Path) -> Brightness:
    record = results.read_record(directory, JOB)
    return Brightness(record, results.read_image(directory, "brightness"))


def replay_brightness(saved: Brightness, progress: Any) -> Brightness:
    cube = results.reopen_source(saved.record)
    return measure_brightness(cube, percentile=saved.record.options["percentile"])


BRIGHTNESS = results.ResultType(
    "Brightness",
    load_brightness,
    replay=replay_brightness,
    report=lambda result: results.ReportContent(method="A percentile of each spectrum."),
    layers=lambda result: [(result.image, {"name": f"{result.record.name} brightness"}, "image")],
    widget="Measure brightness",
    plugin="hemo-lab-example",
)
