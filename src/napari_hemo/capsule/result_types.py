"""The registration of this package's result types. Each hook is imported on first use."""

from napari_hemo.core.study import Study
from napari_hemo.results.registry import ResultType

SCREENING = ResultType(
    "Capsule study",
    "napari_hemo.capsule.screening:load_result",
    replay="napari_hemo.capsule.replay:replay_screening",
    # They follow from the scores and the review, and earlier releases did not save them so.
    ignored_columns=("bleeding", "flagged", "verdict", "label"),
    report="napari_hemo.report.capsule:describe_screening",
    layers="napari_hemo.plugin.capsule.layers:create_screening_layers",
    widget="Capsule review",
    source_type=Study,
    restore="napari_hemo.capsule.review_store:load_stored_screening",
)
MODEL = ResultType(
    "Capsule model",
    "napari_hemo.capsule.model:load",
    replay="napari_hemo.capsule.replay:replay_model",
    report="napari_hemo.report.capsule:describe_model",
    widget="Capsule review",
)
ASSESSMENT = ResultType(
    "Capsule detector evaluation",
    "napari_hemo.capsule.assessment:load_assessment",
    replay="napari_hemo.capsule.replay:replay_assessment",
    report="napari_hemo.report.capsule:describe_assessment",
    widget="Capsule review",
)
