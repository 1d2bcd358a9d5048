"""The effect of adapting a capsule model to 240 frames, on other frames that it was not fitted to.

Usage: python benchmarks/capsule_adaptation.py DATA FOLD_MODELS

Each fold's model stands in for the bundled one. It is adapted to frames from half of that fold's
groups, and tested on the other half and on the Kvasir study that it was fitted without.
"""

import sys
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd

import napari_hemo as hemo
from napari_hemo.capsule.dataset_sources import as_labelled_frames
from napari_hemo.capsule.model import decode_model
from napari_hemo.evaluation.splits import assign_grouped_folds
from napari_hemo.results.models import read_model

TRAINING_FRAME_COUNT = 240


def main(data_directory: Path, model_directory: Path) -> None:
    dataset, rows = as_labelled_frames(data_directory / "capsule"), []
    files, studies = np.array(dataset.frames), sorted((data_directory / "capsule_kvasir").iterdir())
    for index, fold in enumerate(np.unique(dataset.folds)):
        initial = decode_model(read_model(model_directory / f"fold_{fold}.npz"))
        members = np.flatnonzero(dataset.folds == fold)
        halves = assign_grouped_folds(dataset.groups[members], 2, dataset.bleeding[members])
        training = np.random.default_rng(0).permutation(members[halves == 0])[:TRAINING_FRAME_COUNT]
        test = members[halves == 1]
        with patch("napari_hemo.capsule.training.load_default_model", return_value=initial):
            adapted = hemo.capsule.train(
                files[training], labels=dataset.bleeding[training], groups=dataset.groups[training]
            )
        for name, model in {"initial": initial, "adapted": adapted}.items():
            flagged = hemo.capsule.scan(list(files[test]), model=model).scores > 0
            kvasir = hemo.capsule.scan(studies[index % len(studies)], model=model)
            bleeding = dataset.bleeding[test]
            counts = {
                "missed": np.sum(bleeding & ~flagged),
                "bleeding": bleeding.sum(),
                "false_positives": np.sum(flagged & ~bleeding),
                "normal": np.sum(~bleeding),
                "kvasir_flagged": np.sum(kvasir.scores > 0),
                "kvasir": np.isfinite(kvasir.scores).sum(),
            }
            rows.append({"model": name, "fold": fold} | counts)
    table = pd.DataFrame(rows).set_index(["model", "fold"]).sort_index()
    print(table.to_string(), table.groupby("model").sum().to_string(), sep="\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
