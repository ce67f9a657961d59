"""Structure coarser than a neighbour list: rounded, repeated and weighted data."""

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score as ari

from gpuclust import MDLSC, NCNNSC, Chameleon, MChameleon, SpectralClustering
from tests.helpers import blobs, lattice

ESTIMATORS = [SpectralClustering, MDLSC, NCNNSC, MChameleon]
choosing = pytest.mark.parametrize("estimator", ESTIMATORS)


def assert_found(model, y, least=0.97):
    assert model.n_clusters_ == y.max() + 1
    assert ari(y, model.labels_) > least


def ages_and_incomes(n):
    rng, y = np.random.default_rng(0), np.arange(n) % 3
    return np.column_stack(
        [rng.normal(25 + 20 * y, 4).round(), rng.normal(np.array([30, 90, 50])[y], 6)]
    ), y


def repeated(X, y, times, noise=1e-4):
    X = np.repeat(X, times, axis=0)
    return X + np.random.default_rng(1).normal(0, noise, X.shape), np.repeat(y, times)


@choosing
@pytest.mark.parametrize("count", [2, "auto"])
def test_two_blobs_in_one_long_column(estimator, count):
    X, y = blobs([(0,), (8,)], 250_000 if estimator is SpectralClustering else 50_000, 1.0)
    assert_found(estimator(count).fit(X), y, 0.995)


@choosing
@pytest.mark.parametrize("count", [3, "auto"])
def test_a_column_of_whole_years(estimator, count):
    X, y = ages_and_incomes(30_000)
    assert_found(estimator(count).fit(X), y)


@choosing
def test_scan_lines_at_an_angle(estimator):
    X, y = blobs([(0, 0), (8, 0), (3, 8)], 6000, 1.0)
    X[:, 1] = (X[:, 1] * 3).round() / 3
    assert_found(estimator().fit(X @ np.array([[0.8, 0.6], [-0.6, 0.8]])), y)


@choosing
def test_one_rounded_blob_is_one_cluster(estimator):
    X = np.random.default_rng(0).normal(0, 4, (20_000, 2))
    X[:, 0] = X[:, 0].round()
    assert estimator().fit(X).n_clusters_ == 1


def answers(n, seed):
    y = np.arange(n) % 3
    X = np.random.default_rng(seed).normal(1.5 + 1.5 * y[:, None], 0.5, (n, 5))
    return X.round().clip(1, 5), y


@choosing
@pytest.mark.parametrize("n", [5000, 500_000])
def test_answers_from_one_to_five(estimator, n):
    X, y = answers(n, 0)
    assert_found(estimator().fit(X), y, 0.95)


@pytest.mark.parametrize("seed", range(1, 9))
def test_answers_under_a_metric_that_skews_their_lattice(seed):
    X, y = answers(50_000, seed)
    assert_found(MDLSC().fit(X), y, 0.95)


@choosing
@pytest.mark.parametrize("size", [67, 900])
def test_repeated_measurements_are_a_level_under_the_clusters(estimator, size):
    model = estimator().fit((data := repeated(*blobs(sizes=size, spread=1.0), 25))[0])
    assert_found(model, data[1])
    assert size > 67 or 201 in model.levels_


def test_a_grain_on_the_device(cuda_device):
    X, y = repeated(*blobs(sizes=20, spread=0.7), 17)
    assert_found(SpectralClustering(device=cuda_device).fit(X), y)


@choosing
def test_weights_are_density(estimator):
    x, peaks = np.linspace(0, 100, 300), np.array([12, 37, 62, 88])
    weights = 1 + (200 * np.exp(-(((x[:, None] - peaks) / 4) ** 2) / 2)).sum(axis=1).round()
    model = estimator().fit(x[:, None], sample_weight=weights)
    near = np.abs(x[:, None] - peaks).min(axis=1) < 9
    assert model.n_clusters_ == 4
    assert ari(np.abs(x[near, None] - peaks).argmin(axis=1), model.labels_[near]) == 1


@pytest.mark.parametrize("seed", range(16))
def test_clear_clusters_survive_more_rows_rounding_and_repeats(seed):
    rng = np.random.default_rng(seed)
    columns, count = [1, 2, 3, 5, 10, 2, 20, 50][seed % 8], int(rng.integers(2, 5))
    distance = rng.uniform(8, 14) + columns**0.5
    centres = np.cumsum(np.linalg.qr(rng.normal(size=(50, 50)))[0][:count, :columns] ** 2, axis=0)
    centres *= distance / np.linalg.norm(np.diff(centres, axis=0), axis=1).min()
    few, many = (blobs(centres, size, 1.0, seed) for size in (60, 6000))
    chosen = np.arange(columns) == rng.integers(columns)
    chosen |= rng.random(columns) < seed // 8 / 2
    rounded = np.where(chosen, (many[0] * 10 / distance).round() * distance / 10, many[0])
    estimator = ESTIMATORS[seed % 3 and seed % 3 + 1]
    for X, y in few, many, repeated(*few, int(rng.integers(3, 40))), (rounded, many[1]):
        assert_found(model := estimator().fit(X), y)
    rows, inverse, counts = np.unique(rounded, axis=0, return_inverse=True, return_counts=True)
    weighted = estimator().fit_predict(rows, sample_weight=counts)
    np.testing.assert_array_equal(weighted[inverse], model.labels_)


@pytest.mark.parametrize("estimator", [SpectralClustering, NCNNSC])
def test_more_components_than_eigenvectors(estimator):
    X = blobs(100 * np.array(lattice(10, 20)), 20, 1.0)[0]
    for assign_labels in "refined", "kmeans":
        model = estimator(5, n_components=8, assign_labels=assign_labels).fit(X)
        assert model.n_clusters_ == 5 and model.eigenvalues_.tolist() == [0] * 8


@choosing
@pytest.mark.parametrize("count", ["auto", 3, 10])
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_no_cluster_is_under_the_least_size(estimator, count):
    X = blobs(100 * np.array(lattice(2, 5)), 50, 1.0)[0]
    assert np.bincount(estimator(count, min_cluster_size=60).fit_predict(X)).min() >= 60


def test_chameleon_with_the_count_sees_past_rounding_and_repeats():
    for X, y in ages_and_incomes(6000), repeated(*blobs(sizes=67, spread=1.0), 25):
        assert_found(Chameleon(3).fit(X), y)


def test_hundreds_of_separate_blobs_under_noise_cutting():
    X, y = blobs(100 * np.array(lattice(20, 30)), 30, 1.0)
    assert_found(NCNNSC().fit(X), y)


def test_a_thousand_tight_clumps_stay_whole():
    X, clump = repeated(np.random.default_rng(0).normal(size=(1000, 16)), np.arange(1000), 17)
    labels = MChameleon(5).fit_predict(X)
    assert labels.max() == 4 and len(set(zip(clump, labels, strict=True))) == 1000
