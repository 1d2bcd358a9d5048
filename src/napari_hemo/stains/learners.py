"""A common fit and score interface for every stain classifier."""

from dataclasses import dataclass
from importlib.util import find_spec
from itertools import product
from typing import Any

import numpy as np

from napari_hemo.core.errors import HemoError
from napari_hemo.core.spectrum import Array
from napari_hemo.evaluation.splits import assign_grouped_folds
from napari_hemo.learning.methods import CLASSIFIERS, Choice, get_search_grid
from napari_hemo.learning.stages import Stage, fit_classifier, run
from napari_hemo.results.schema import (
    saved_as,
)
from napari_hemo.stains.dataset import Samples
from napari_hemo.stains.feature_extraction import View
from napari_hemo.stains.settings import TrainingSettings

CONTROL, BACKBONE = "control", "resnet18"
CLASSICAL = ("rbf-svm", "knn", "forest", "tree", "mlp", "qda", "logistic")
NETWORKS = ("cnn-1", "cnn-2", "depthwise", "cnn-5", "convlstm", "cnn-convlstm")
_SETS = {"classical": CLASSICAL, "networks": NETWORKS, "all": (*CLASSICAL, *NETWORKS, BACKBONE)}
_HEADS = {CONTROL: "forest", BACKBONE: "logistic"}


@saved_as("stain_classifier", name="name", settings="settings", stages="stages", weights="weights")
@dataclass(frozen=True, eq=False)
class FittedClassifier:
    """A classical model has `stages`, and a network has `weights`."""

    name: str
    settings: dict[str, Any]
    stages: list[Stage]
    weights: dict[str, Array]

    def compute_scores(self, views: dict[str, Array]) -> Array:
        """Return the decision scores, with a column per class."""
        if self.name in NETWORKS:
            from napari_hemo.stains.network_training import score_clips

            return score_clips(self.name, self.weights, self.settings["classes"], views["clips"])
        scores = run(self.stages, views[get_model_view(self.name)])
        return np.hstack([-scores, scores]) / 2 if scores.shape[1] == 1 else scores


def get_model_view(name: str) -> View:
    if name in NETWORKS:
        return "clips"
    return "control" if name == CONTROL else "embedding" if name == BACKBONE else "features"


def list_model_names() -> list[str]:
    return [*CLASSIFIERS.names(), *NETWORKS, BACKBONE, *_SETS]


def parse_model_names(models: Any) -> list[str]:
    """Parse a list or comma-separated string of model names, and expand set names."""
    entries = models.split(",") if isinstance(models, str) else models
    names = [
        name
        for entry in entries
        if entry.strip()
        for name in _SETS.get(entry.strip(), [entry.strip()])
    ]
    valid_names = list_model_names()
    for name in names or [""]:
        if name not in valid_names:
            raise HemoError(f'There is no model "{name}"; use {", ".join(valid_names)}.')
        check_installed(name)
    return list(dict.fromkeys(names))


def check_installed(name: str) -> None:
    required_modules = ["torch"] * (name in (*NETWORKS, BACKBONE))
    required_modules += ["huggingface_hub", "safetensors"] * (name == BACKBONE)
    if not all(map(find_spec, required_modules)):
        raise HemoError(f'"{name}" needs PyTorch; install it with: pip install "napari-hemo[deep]"')


@dataclass(frozen=True)
class Trainer(TrainingSettings):
    def fit(
        self, samples: Samples, settings: dict[str, Any] | None = None, watch: Any = None
    ) -> FittedClassifier:
        """Fit to `samples`, by grid search if `settings` is None. `watch` runs after each epoch."""
        if self.name in NETWORKS:
            from napari_hemo.stains.network_training import fit_network

            sizes = {"classes": int(samples.labels.max()) + 1}
            on_epoch_end = watch and (
                lambda weights: watch(FittedClassifier(self.name, sizes, [], weights))
            )
            weights = fit_network(self, samples.views["clips"], samples.labels, on_epoch_end)
            return FittedClassifier(self.name, sizes, [], weights)
        settings = self._search_hyperparameters(samples) if settings is None else settings
        rows = samples.views[get_model_view(self.name)].astype(np.float32)
        choice = Choice(_HEADS.get(self.name, self.name), settings)
        return FittedClassifier(
            self.name, settings, fit_classifier(choice, rows, samples.labels), {}
        )

    def _search_hyperparameters(self, samples: Samples) -> dict[str, Any]:
        """Return the best hyperparameters by grouped cross-validation within `samples`."""
        grid = {} if self.name == CONTROL else get_search_grid(_HEADS.get(self.name, self.name))
        candidates = [dict(zip(grid, values, strict=True)) for values in product(*grid.values())]
        folds = assign_grouped_folds(samples.groups, 3, samples.labels)
        classes = len(set(samples.labels))
        splits = [
            (samples[folds != fold], samples[folds == fold].originals)
            for fold in set(folds)
            if len(set(samples.labels[folds != fold])) == classes
        ]
        if len(candidates) == 1 or not splits:
            return candidates[0]
        truth = np.concatenate([test.labels for _, test in splits])

        def compute_balanced_accuracy(settings: dict[str, Any]) -> float:
            predictions = [
                self.fit(train, settings).compute_scores(test.views).argmax(axis=1)
                for train, test in splits
            ]
            is_correct = np.concatenate(predictions) == truth
            return float(np.mean([is_correct[truth == label].mean() for label in set(truth)]))

        return max(candidates, key=compute_balanced_accuracy)
