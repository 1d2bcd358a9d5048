from itertools import combinations

import numpy as np
import pytest
from sklearn import decomposition
from sklearn.metrics import normalized_mutual_info_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC
from sklearn.utils.estimator_checks import check_estimator

import napari_hemo as hemo
from napari_hemo.io.masks import read_labels
from napari_hemo.learning.reducers import PCA, FoldedPCA, WaLuMI
from napari_hemo.learning.svm import LinearSvm


@pytest.fixture(scope="module")
def spectra():
    return np.random.default_rng(0).standard_normal((900, 24)).cumsum(axis=1) + 50


@pytest.mark.parametrize(
    "estimator", [PCA(), FoldedPCA(), WaLuMI(), WaLuMI(1), LinearSvm()], ids=repr
)
def test_estimator_checks_pass(estimator):
    outcomes = check_estimator(estimator, on_fail=None)
    assert len(outcomes) > 30
    assert [outcome["check_name"] for outcome in outcomes if outcome["status"] == "failed"] == []


def test_pca_equals_scikit_learns(spectra):
    assert np.allclose(PCA(7).fit_transform(spectra), decomposition.PCA(7).fit_transform(spectra))


@pytest.mark.parametrize(("folds", "components_per_fold"), [(1, 5), (4, 2), (8, 3), (5, 2)])
def test_folded_pca_equals_its_definition(spectra, folds, components_per_fold):
    width = -(-24 // folds)
    centred = np.pad(spectra - spectra.mean(axis=0), ((0, 0), (0, folds * width - 24)))
    matrices = [row.reshape(folds, width) for row in centred]
    vectors = np.linalg.svd(sum(a.T @ a for a in matrices))[0][:, :components_per_fold]
    expected = np.array([(a @ vectors).ravel() for a in matrices])
    actual = FoldedPCA(folds * components_per_fold, n_folds=folds).fit_transform(spectra)
    assert np.allclose(actual * np.sign(actual[0] * expected[0]), expected)


@pytest.mark.parametrize("count", [2, 5, 7])
@pytest.mark.slow
def test_walumi_equals_its_definition(spectra, count):
    quantised = [np.digitize(band, np.histogram_bin_edges(band, 32)[1:-1]) for band in spectra.T]
    dissimilarity = np.array(
        [
            [(1 - normalized_mutual_info_score(a, b) ** 0.5) ** 2 for a in quantised]
            for b in quantised
        ]
    )
    clusters, linkage = {band: [band] for band in range(24)}, dissimilarity.copy()
    while len(clusters) > count:
        r, s = min(combinations(clusters, 2), key=lambda pair: linkage[pair])
        n_r, n_s = len(clusters[r]), len(clusters[s])
        for k in set(clusters) - {r, s}:
            n_k = len(clusters[k])
            merged = (n_r + n_k) * linkage[k, r] + (n_s + n_k) * linkage[k, s] - n_k * linkage[r, s]
            linkage[k, r] = linkage[r, k] = merged / (n_r + n_s + n_k)
        clusters[r] = sorted(clusters[r] + clusters.pop(s))
    expected = sorted(
        max(
            members,
            key=lambda i, members=members: sum(
                1 / (1e-12 + dissimilarity[i, j] ** 2) for j in members if j != i
            ),
        )
        for members in clusters.values()
    )
    assert np.array_equal(WaLuMI(count).fit_transform(spectra), spectra[:, expected])


@pytest.mark.parametrize("reducer_class", [PCA, FoldedPCA, WaLuMI])
def test_fitting_from_disk_equals_fitting_in_memory(spectra, tmp_path, reducer_class):
    values = spectra.astype(np.float32).reshape(2, 15, 30, 24)
    values[0, 0, 0, 3] = np.nan
    files = [
        hemo.write_cube(tmp_path / f"{n}.hdr", hemo.Cube(cube_data))[0]
        for n, cube_data in enumerate(values)
    ]
    streamed = reducer_class(6).fit_cubes(map(hemo.open_cube, files))
    whole = reducer_class(6).fit(values.reshape(-1, 24)[1:])
    assert np.allclose(streamed.transform(spectra), whole.transform(spectra), atol=0.01)


@pytest.mark.parametrize("rows", [300, 60_000])
def test_the_svm_finds_liblinears_weights(rows):
    rng = np.random.default_rng(0)
    features = rng.standard_normal((rows, 6))
    labels = features @ np.arange(6) + 4 * rng.standard_normal(rows) > 2
    actual, expected = LinearSvm().fit(features, labels), LinearSVC(tol=1e-8).fit(features, labels)
    assert np.allclose(actual.coef_, expected.coef_, atol=2e-3)
    assert np.allclose(actual.intercept_, expected.intercept_, atol=2e-3)


@pytest.mark.parametrize("reducer", [PCA(20), FoldedPCA(24, n_folds=12), WaLuMI(20)], ids=repr)
def test_salinas_accuracy_is_within_one_point_of_scikit_learn(data, reducer):
    directory = data / "classes/salinas_a"
    truth, pixels = (
        read_labels(directory / "truth.png"),
        hemo.open_cube(directory / "salinas_a.hdr").read(),
    )
    labels, features = truth[truth > 0], reducer.fit_transform(pixels[truth > 0])
    train = np.nonzero(truth)[0] // 6 % 2 == 0
    actual, expected = (
        make_pipeline(StandardScaler(), svm)
        .fit(features[train], labels[train])
        .score(features[~train], labels[~train])
        for svm in (LinearSvm(), LinearSVC())
    )
    assert actual > 0.95
    assert abs(actual - expected) < 0.01
