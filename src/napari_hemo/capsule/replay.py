"""Replay of a saved analysis from its record."""

from dataclasses import replace

from napari_hemo.capsule.assessment import Assessment, evaluate
from napari_hemo.capsule.model import Model, decode_model
from napari_hemo.capsule.scanning import scan
from napari_hemo.capsule.screening import Screening
from napari_hemo.capsule.training import train
from napari_hemo.core.progress import Progress
from napari_hemo.results.source_records import (
    get_dataset_path,
    open_recorded_study,
)


def replay_screening(saved: Screening, progress: Progress) -> Screening:
    model = decode_model(state) if (state := saved.recipe.model) else None
    options = dict(saved.record.options)
    review_options = {name: getattr(saved.options, name) for name in ("rerank", "review_version")}
    for name in review_options:
        options.pop(name, None)
    screening = scan(open_recorded_study(saved.record), model=model, progress=progress, **options)
    # A result of an earlier release has no descriptors or DICOM times, and nor has its rerun.
    record = screening.record.with_options(**review_options)
    return replace(
        screening,
        record=record if saved.descriptors else record.with_inputs(frame_times=None),
        review=saved.review,
        descriptors=saved.descriptors and screening.descriptors,
    )


def replay_model(saved: Model, progress: Progress) -> Model:
    return train(get_dataset_path(saved.record), progress=progress, **saved.record.options)


def replay_assessment(saved: Assessment, progress: Progress) -> Assessment:
    model = decode_model(state) if (state := saved.recipe.model) else None
    return evaluate(
        get_dataset_path(saved.record), model=model, progress=progress, **saved.record.options
    )
