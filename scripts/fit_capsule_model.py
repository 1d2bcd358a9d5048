"""Fit the bundled capsule model. This requires PyTorch, for augmentation.

Usage: python scripts/fit_capsule_model.py DATA [FOLD_MODELS]

DATA holds `capsule` (WCEBleedGen) and `capsule_kvasir`. With FOLD_MODELS, the bundled model is not
replaced. Instead, that directory receives the validation models: `fold_N.npz` is fitted without
fold N and without one of the Kvasir studies, and `kvasir_NAME.npz` without that study.
"""

import sys
from dataclasses import replace
from itertools import cycle
from pathlib import Path

import numpy as np
from capsule_training.samples import SamplePool, create_sample_pool, read_training_frames

from napari_hemo.capsule.features import FEATURE_COUNT, compute_cell_features
from napari_hemo.capsule.fitting import BATCH_SIZE, Batch, FitOptions, fit_network
from napari_hemo.capsule.model import BUNDLED_MODEL_PATH, Model, hash_frame
from napari_hemo.capsule.network import SEGMENTATION_FEATURE_COUNT, CellNetwork
from napari_hemo.core.progress import ignore_progress
from napari_hemo.learning.dense import DenseNetwork
from napari_hemo.results.models import write_model

SAMPLE_COUNT, HIDDEN_UNIT_COUNT, REDNESS_WEIGHT = 30_000, 32, 0.5
OPTIONS = FitOptions(step_count=1500, learning_rate=0.02, penalty=2e-4, evidence_cell_weight=0.4)
# Both are selected on the held-out scores that benchmarks/capsule_accuracy.py reports.
# The frame threshold is the highest that gives a sensitivity of 0.96 there.
FRAME_THRESHOLD, PIXEL_THRESHOLD = -0.35, -1.5


def create_perceptron(input_count: int, rng: np.random.Generator) -> DenseNetwork:
    shapes = (input_count, HIDDEN_UNIT_COUNT), (HIDDEN_UNIT_COUNT, 1)
    return DenseNetwork(
        [rng.normal(0, shape[0] ** -0.5 / 2, shape).astype(np.float32) for shape in shapes],
        [np.zeros(shape[1], np.float32) for shape in shapes],
    )


def fit_model(pool: SamplePool, hashes: np.ndarray, is_training_frame: np.ndarray) -> Model:
    """Fit a model to the samples in `pool` that derive from training frames."""
    candidates = np.flatnonzero(is_training_frame[pool.source_indices])

    def draw_batch(rng: np.random.Generator) -> Batch:
        rows = rng.choice(candidates, BATCH_SIZE)
        features = compute_cell_features(pool.pixels[rows], pool.inside[rows])
        return Batch(features, pool.bleeding[rows], pool.cell_masks[rows] / np.float32(255))

    rng = np.random.default_rng(0)
    initial = CellNetwork(
        create_perceptron(FEATURE_COUNT, rng), create_perceptron(SEGMENTATION_FEATURE_COUNT, rng)
    )
    network = fit_network(initial, draw_batch, OPTIONS, ignore_progress)
    network = replace(network, redness_weight=REDNESS_WEIGHT, frame_bias=-FRAME_THRESHOLD)
    return Model(network, PIXEL_THRESHOLD, training_hashes=np.unique(hashes[is_training_frame]))


def list_held_out_folds(folds: np.ndarray) -> dict[str, list[str]]:
    """Return the folds that each validation model is fitted without, by the model's name."""
    studies = [name for name in np.unique(folds) if name.startswith("kvasir")]
    pairs = zip(np.setdiff1d(folds, studies), cycle(studies), strict=False)
    return {f"fold_{pair[0]}": list(pair) for pair in pairs} | {name: [name] for name in studies}


def main(data_directory: Path, output_directory: Path | None = None) -> None:
    dataset = read_training_frames(data_directory)
    frames = dataset.downsample_frames(ignore_progress)
    hashes = np.array([hash_frame(pixels) for pixels in frames.pixels])
    pool = create_sample_pool(dataset, frames, SAMPLE_COUNT)
    if output_directory is None:
        write_model(BUNDLED_MODEL_PATH, fit_model(pool, hashes, np.ones(len(hashes), bool)).state)
        return
    output_directory.mkdir(parents=True, exist_ok=True)
    for name, held_out_folds in list_held_out_folds(dataset.folds).items():
        model = fit_model(pool, hashes, ~np.isin(dataset.folds, held_out_folds))
        write_model(output_directory / f"{name}.npz", model.state)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
