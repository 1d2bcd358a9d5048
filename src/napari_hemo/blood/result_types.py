"""The registration of this package's result types. Each hook is imported on first use."""

from napari_hemo.core.cube import Cube
from napari_hemo.io.envi.reader import ClassMap
from napari_hemo.results.registry import ResultType

DETECTION = ResultType(
    "Blood detection",
    "napari_hemo.blood.result:load",
    replay="napari_hemo.blood.replay:replay_detection",
    report="napari_hemo.report.blood:describe_detection",
    layers="napari_hemo.plugin.blood.layers:create_detection_layers",
    widget="Blood detection",
    replay_attachments="napari_hemo.blood.replay:replay_assessment",
    source_type=(Cube, ClassMap),
)
