from dataclasses import replace

import cv2
import numpy as np
import pytest
from sklearn.metrics import recall_score, roc_auc_score

import napari_hemo as hemo
from napari_hemo.capsule import fitting
from napari_hemo.capsule.adaptation import select_threshold
from napari_hemo.capsule.dataset_sources import as_labelled_frames
from napari_hemo.capsule.features import compute_cell_features
from napari_hemo.capsule.model import load_default_model
from napari_hemo.core.progress import ignore_progress


def test_gradients_equal_finite_differences(capsule_table):
    frames = as_labelled_frames(capsule_table).downsample_frames(ignore_progress)[np.arange(8)]
    features = compute_cell_features(frames.pixels, frames.inside)
    batch = fitting.Batch(features, ~frames.bleeding, frames.masks[:, ::2, ::2].reshape(8, -1))
    network, cells = replace(load_default_model().network, redness_weight=0), np.arange(0, 784, 7)
    values = fitting.list_parameters(network)

    def compute_logits(first_weights, second_weights, first_biases, second_biases):
        inputs = features.values[..., : len(first_weights)].astype(float)
        logits = np.maximum(inputs @ first_weights + first_biases, 0) @ second_weights
        return np.where(features.is_usable, logits[..., 0] + second_biases, -6)

    def compute_log_loss(logits, targets):
        return np.mean(np.logaddexp(0, logits) - targets * logits)

    def compute_loss(*parameters):
        evidence, segmentation = compute_logits(*parameters[:4]), compute_logits(*parameters[4:])
        ranked, targets = np.sort(evidence), batch.cell_targets[:, cells]
        scores = 0.7 * ranked[:, -3:].mean(axis=1) + 0.3 * ranked[:, -16:].mean(axis=1)
        return (
            compute_log_loss(scores + network.frame_bias, batch.frame_targets)
            + 2 * compute_log_loss(evidence[:, cells], targets)
            + compute_log_loss(segmentation[:, cells], targets)
        )

    for index, gradient in enumerate(fitting.compute_gradients(network, batch, cells, 2)):
        step = 1e-6 * np.random.default_rng(0).standard_normal(gradient.shape)
        upper, lower = (
            compute_loss(*values[:index], values[index] + sign * step, *values[index + 1 :])
            for sign in (1, -1)
        )
        assert (upper - lower) / 2 == pytest.approx(np.sum(gradient * step), rel=0.01)


@pytest.mark.parametrize("seed", range(5))
def test_threshold_flags_no_more_normal_frames_than_the_bundled_model(seed):
    rng, bleeding = np.random.default_rng(seed), np.arange(200) < 80
    scores, bundled_scores = rng.normal(2 * bleeding + [[20 * (seed - 2)], [-2]])
    threshold = select_threshold(scores, bundled_scores, bleeding)
    assert (scores[~bleeding] > threshold).sum() <= (bundled_scores[~bleeding] > 0).sum()


def test_threshold_stays_at_zero_if_that_separates_the_classes():
    scores = np.array([-5, -4, 0.5, 1])
    assert select_threshold(scores, scores, scores > 0) == 0


@pytest.mark.slow
def test_train_validates_both_models_and_saves_a_usable_one(capsule_table, study, tmp_path):
    model = hemo.capsule.load(hemo.capsule.train(capsule_table, steps=80).save(tmp_path / "m"))
    frames, metrics = model.tables["frames"], model.validation.set_index("figure")
    assert frames.groupby("group")["fold"].nunique().eq(1).all()
    assert metrics.loc["auc", "value"] == roc_auc_score(frames["bleeding"], frames["score"]) > 0.95
    assert metrics.loc["dice", "low"] < metrics.loc["dice", "value"] < metrics.loc["dice", "high"]
    bundled = hemo.capsule.evaluate(capsule_table)
    np.testing.assert_allclose(metrics["bundled_value"], bundled.figures["value"])
    np.testing.assert_allclose(frames["bundled_score"], bundled.frames["score"], rtol=1e-6)
    assert "The bundled model on the same frames: AUC 1.00" in model.summary
    assert hemo.capsule.scan(study, model=tmp_path / "m").frames["bleeding"][20:30].all()
    with pytest.raises(hemo.HemoError, match="fitted to 24 of these frames"):
        hemo.capsule.evaluate(capsule_table, model=model)


def create_frames_with_artefact(seed):
    """Return 6 normal frames with a spot that resembles blood, and 3 bleeding frames."""
    source = hemo.simulate.capsule_study(99, side=96, bleeds=[range(60, 99)], seed=seed).footage
    frames = [next(source.read(index, index + 1)) for index in range(0, 90, 10)]
    for frame in frames[:6]:
        cv2.circle(frame, (40 + seed, 50), 6, (190, 70, 110), -1)
    return frames


@pytest.mark.slow
def test_adaptation_removes_a_local_false_positive_and_retains_sensitivity():
    frames = [frame for seed in range(4) for frame in create_frames_with_artefact(seed)]
    labels, groups = [False] * 6 + [True] * 3, np.repeat(range(4), 9)
    model = hemo.capsule.train(frames, labels=labels * 4, groups=groups, steps=300)
    test_frames = create_frames_with_artefact(9)
    assert (hemo.capsule.scan(test_frames).scores > 0).all()
    assert (hemo.capsule.scan(test_frames, model=model).scores > 0).tolist() == labels
    specificity = model.validation.set_index("figure").loc["specificity"]
    assert specificity["value"] > specificity["bundled_value"]


def test_frames_without_groups_are_not_validated(study):
    indices = [0, 10, 22, 25]
    masks = [study.footage.blood(index) > 0.3 for index in indices]
    model = hemo.capsule.train([study.frame(index) for index in indices], masks, steps=10)
    assert model.validation is None
    assert "Not validated" in model.summary
    with pytest.raises(hemo.HemoError, match="no bleeding frames"):
        hemo.capsule.train([study.frame(0)], labels=["normal"])


def test_training_frames_of_the_bundled_model_are_reported(data):
    files = [
        file
        for name in ("bleeding", "normal")
        for file in sorted((data / "capsule" / name).iterdir())[:4]
    ]
    arguments = {"labels": [True] * 4 + [False] * 4, "groups": [0, 1] * 4}
    summary = hemo.capsule.train(files, steps=10, **arguments).summary
    assert "fitted to 8 of these frames" in summary


@pytest.mark.parametrize("method", ["default", "paper"])
def test_pixel_metrics_equal_scikit_learn_within_the_field_of_view(study, method):
    indices = [22, 70, 101, 5]
    frames = [study.frame(index) for index in indices]
    masks = [study.footage.blood(index) > 0.05 for index in indices]
    screening = hemo.capsule.scan(frames, method=method)
    inside = np.hypot(*np.indices((160, 160)) - 79.5) < 78.7
    predicted = np.concatenate([screening.mask(index)[inside] == 1 for index in range(3)])
    truth = np.concatenate([mask[inside] for mask in masks[:3]])
    metrics = hemo.capsule.evaluate(frames, masks, method=method).figures.set_index("figure")
    actual = metrics.loc[["pixel_specificity", "pixel_sensitivity"], "value"]
    np.testing.assert_allclose(actual, recall_score(truth, predicted, average=None), atol=0.005)
