"""The registration of this package's result types. Each hook is imported on first use."""

from napari_hemo.results.registry import ResultType

OUTLINE = ResultType(
    "Stain outline",
    "napari_hemo.stains.outline:load_outline",
    replay="napari_hemo.stains.replay:replay_outline",
    report="napari_hemo.report.stains:describe_outline",
    layers="napari_hemo.plugin.stains.layers:create_outline_layers",
    widget="Stain outline",
)
SERIES = ResultType(
    "Stain outlines through a video",
    "napari_hemo.stains.series:load_series",
    replay="napari_hemo.stains.replay:replay_series",
    report="napari_hemo.report.stains:describe_series",
    layers="napari_hemo.plugin.stains.layers:create_series_layers",
    widget="Stain outline",
    mask_patterns=["mask_*.png"],
)
MODEL = ResultType(
    "Stain classifier",
    "napari_hemo.stains.model:load",
    replay="napari_hemo.stains.replay:replay_model",
    report="napari_hemo.report.stains:describe_model",
    widget="Stain classifier",
    ignored_columns=["ms_per_image"],
)
LABELLING = ResultType(
    "Stain classification",
    "napari_hemo.stains.labelling:load_labelling",
    replay="napari_hemo.stains.replay:replay_labelling",
    report="napari_hemo.report.stains:describe_labelling",
    widget="Stain classifier",
)
