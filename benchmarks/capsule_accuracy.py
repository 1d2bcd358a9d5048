"""The accuracy of the capsule model on held-out folds and held-out Kvasir studies.

Usage: python benchmarks/capsule_accuracy.py DATA FOLD_MODELS [--exports]

scripts/fit_capsule_model.py writes FOLD_MODELS. `--exports` adds other borders, sizes and codecs.
"""

import sys
from itertools import compress
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

import napari_hemo as hemo
from napari_hemo.capsule.assessment import compute_metrics_table, evaluate_frames
from napari_hemo.capsule.dataset_sources import as_labelled_frames
from napari_hemo.capsule.detectors import Method
from napari_hemo.capsule.model import Model, decode_model
from napari_hemo.core.progress import ignore_progress
from napari_hemo.io.frames import read_frame_file
from napari_hemo.io.video import write_video
from napari_hemo.results.models import read_model

Y, X = np.abs(np.indices((224, 224)) - 111.5)


def paint_border(frame: np.ndarray, outside: np.ndarray, colour: int) -> np.ndarray:
    painted = np.where(outside[..., None], np.uint8(colour), frame)
    return cv2.putText(painted, "12:07", (1, 10), cv2.FONT_HERSHEY_PLAIN, 0.7, (255, 40, 40))


TRANSFORMS = {
    "round black border with red text": lambda frame: paint_border(frame, np.hypot(Y, X) > 108, 0),
    "round grey border with red text": lambda frame: paint_border(frame, np.hypot(Y, X) > 108, 128),
    "octagonal border": lambda frame: paint_border(
        frame, (X + Y > 150) | (np.maximum(X, Y) > 106), 0
    ),
    "576 pixels": lambda frame: cv2.resize(frame, (576, 576), interpolation=cv2.INTER_CUBIC),
}


def report_folds(directory: Path, models: dict[str, Model]) -> None:
    dataset = as_labelled_frames(directory)
    methods = [Method("default", {"model": models[f"fold_{fold}"]}) for fold in dataset.folds]
    table = evaluate_frames(dataset, methods, ignore_progress, refuse_training_frames=True)
    print(compute_metrics_table(table).round(3).to_string(index=False))
    print("The paper's rule:", hemo.capsule.evaluate(directory, method="paper").summary)


def report_kvasir(directory: Path, models: dict[str, Model]) -> None:
    for study in sorted(directory.iterdir()):
        frames = hemo.capsule.scan(study, model=models[f"kvasir_{study.name}"]).frames
        flagged = frames["flagged"]
        print(f"Held-out Kvasir study {study.name}: {flagged.sum()} of {flagged.count()} flagged")


def report_exports(directory: Path, models: dict[str, Model]) -> None:
    dataset = as_labelled_frames(directory)
    scores = pd.DataFrame(np.nan, range(len(dataset.frames)), [*TRANSFORMS, "H.264"])
    for fold in np.unique(dataset.folds):
        is_held_out, model = dataset.folds == fold, models[f"fold_{fold}"]
        frames = [read_frame_file(file) for file in compress(dataset.frames, is_held_out)]
        with TemporaryDirectory() as scratch:
            for name in scores:
                if name in TRANSFORMS:
                    source = list(map(TRANSFORMS[name], frames))
                else:
                    source = write_video(Path(scratch) / "fold.mp4", frames)
                scores.loc[is_held_out, name] = hemo.capsule.scan(source, model=model).scores
    for name, column in scores.items():
        auc = roc_auc_score(dataset.bleeding, column.fillna(column.min()))
        print(f"AUC {auc:.4f}, {column.isna().sum()} not examined  {name}")


def main(data_directory: Path, model_directory: Path, options: list[str]) -> None:
    models = {path.stem: decode_model(read_model(path)) for path in model_directory.glob("*.npz")}
    report_folds(data_directory / "capsule", models)
    report_kvasir(data_directory / "capsule_kvasir", models)
    if "--exports" in options:
        report_exports(data_directory / "capsule", models)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:])
