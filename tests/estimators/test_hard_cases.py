"""Small inputs on which clustering libraries commonly go wrong."""

import numpy as np
import pytest
import scipy.sparse
from sklearn.datasets import make_circles, make_moons
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score as ari

from gpuclust import MDLSC, NCNNSC, MChameleon, SpectralClustering
from tests.helpers import (
    ALGEBRAIC_METRICS,
    ESTIMATORS,
    blobs,
    every_estimator,
    lattice,
    same_partition,
)

choosing = pytest.mark.parametrize("estimator", ESTIMATORS[:4], ids=lambda e: e.__name__)


@every_estimator
def test_units_do_not_matter(estimator, device):
    X, y = blobs()
    for factor in (1e-20, 100, 1e20):
        assert same_partition(estimator(3, device=device).fit_predict(X * factor), y)


@every_estimator
def test_a_timestamp_column_does_not_matter(estimator, device):
    X, y = blobs([np.zeros(32), np.full(32, 2.0)], 500 if device == "cpu" else 60, 1.0)
    X[:, 3] += 1.7e9
    assert same_partition(estimator(2, device=device).fit_predict(X), y)


@every_estimator
def test_repeated_rows_keep_their_labels(estimator, device):
    X, _ = make_moons(200, noise=0.05, random_state=0)
    model = estimator(2, device=device)
    expected = np.repeat(model.fit_predict(X), 15)
    np.testing.assert_array_equal(model.fit_predict(np.repeat(X, 15, axis=0)), expected)


@every_estimator
def test_one_much_repeated_row_hides_no_cluster(estimator, device):
    X, y = blobs()
    labels = estimator(3, device=device).fit_predict(np.vstack([X, np.tile(X[0], (5000, 1))]))
    assert same_partition(labels[: len(X)], y)


@every_estimator
def test_equal_rows_are_one_cluster(estimator, device):
    with pytest.warns(ConvergenceWarning, match="only 1 distinct row"):
        model = estimator(3, device=device).fit(np.ones((60, 2)))
    assert model.n_clusters_ == 1
    assert not model.labels_.any()


@every_estimator
def test_an_island_does_not_take_a_cluster(estimator, device):
    large = 500 if device == "cpu" else 200
    X, y = blobs([(0, 0), (5, 0), (30, 30)], [large, large, 12], 1.0)
    labels = estimator(2, device=device).fit_predict(X)
    assert ari(y[y < 2], labels[y < 2]) > 0.85
    assert len(set(labels[y == 2])) == 1


@every_estimator
def test_near_blobs_join_before_far_ones(estimator, device):
    X, y = blobs([(x + far, x % 7 + far) for far in (0, 300) for x in (0, 20, 40)], 30)
    assert same_partition(estimator(2, device=device).fit_predict(X), y // 3)


@every_estimator
def test_six_points_in_two_triples(estimator, device):
    X = [[0, 0], [0, 1], [1, 0], [20, 20], [20, 21], [21, 20]]
    assert same_partition(estimator(2, device=device).fit_predict(X), [0, 0, 0, 1, 1, 1])


@every_estimator
def test_degenerate_shapes_get_an_answer(estimator, device):
    X, y = blobs([(0,), (20,)], 20)
    assert estimator(1, device=device).fit_predict([[3.0, 4.0]]).tolist() == [0]
    assert same_partition(estimator(2, device=device).fit_predict(X), y)
    assert not estimator(1, device=device).fit_predict(X).any()
    assert sorted(estimator(12, device=device).fit_predict(X[:12])) == list(range(12))
    wide, y = blobs([np.zeros(50), np.full(50, 5.0)], 10)
    assert same_partition(estimator(2, device=device).fit_predict(wide), y)


@pytest.mark.parametrize("metric", [*ALGEBRAIC_METRICS, "mixed"])
def test_constant_and_collinear_columns(metric, device):
    X, y = blobs([(10, 0), (-5, 9), (-5, -9)])
    model = SpectralClustering(3, metric=metric, device=device)
    plain = model.fit_predict(X)
    assert same_partition(plain, y)
    assert same_partition(model.fit_predict(np.column_stack([X, X[:, 0] + X[:, 1]])), y)
    if metric != "cosine":
        constant = np.column_stack([np.full(len(X), 1e300), X])
        np.testing.assert_array_equal(model.fit_predict(constant), plain)


@every_estimator
def test_a_hundred_blobs(estimator):
    X, y = blobs(lattice(10, 10), 80, 0.17)
    assert ari(y, estimator(100).fit_predict(X)) > 0.9


def shapes(name, n, seed):
    if name == "moons":
        return make_moons(n, noise=0.11, random_state=seed)
    return make_circles(n, noise=0.08, factor=0.5, random_state=seed)


@pytest.mark.parametrize("estimator", [SpectralClustering, MDLSC, NCNNSC, MChameleon])
@pytest.mark.parametrize("name", ["moons", "circles"])
def test_noisy_shapes_at_every_size(estimator, name):
    def scores(n, seeds):
        made = (shapes(name, n, seed) for seed in range(seeds))
        return [ari(y, estimator(2).fit_predict(X)) for X, y in made]

    assert np.median(scores(1000, 5)) > 0.95
    assert min(scores(10_000, 3) + scores(100_000, 1)) > 0.95


@choosing
@pytest.mark.parametrize("shape", ["round", "elongated", "column", "cube"])
def test_one_cluster_is_an_answer(estimator, shape):
    def count(seed):
        rng = np.random.default_rng(seed)
        spread = {"round": [1, 1], "elongated": [8, 1], "column": [1]}.get(shape)
        X = rng.normal(0, spread, (800, len(spread))) if spread else rng.random((800, 3))
        return estimator().fit(X).n_clusters_

    assert [count(seed) for seed in range(10)].count(1) >= 9


@choosing
def test_five_clear_blobs_are_five(estimator, device):
    X, y = blobs([(0, 0), (9, 0), (0, 9), (9, 9), (20, 4)], 60, 1.0)
    model = estimator(device=device).fit(X)
    assert ari(y, model.labels_) > 0.99
    scores = model.cluster_count_scores_
    assert model.n_clusters_ == 5 == max(scores, key=scores.get)


@choosing
@pytest.mark.parametrize("spread", [0.05, 0.14])
def test_a_hundred_clusters_are_counted(estimator, spread):
    assert estimator().fit(blobs(lattice(10, 10), 80, spread)[0]).n_clusters_ == 100


def noisy_gaussians(count, columns, shift):
    X, y = np.random.default_rng(1).standard_normal((3000, columns)), np.arange(3000) % count
    X[np.arange(3000), y] += shift
    return X, y


def block_graph(between):
    y = np.arange(3000) % 3
    chances = np.where(y[:, None] == y, 0.03, between)
    return scipy.sparse.csr_array(np.random.default_rng(1).random(chances.shape) < chances), y


def test_noisy_columns_do_not_turn_rows_into_outliers():
    X, y = noisy_gaussians(5, 50, 3.5)
    assert ari(y, SpectralClustering(5).fit_predict(X)) > 0.8


def test_a_poor_dendrogram_does_not_trap_kmeans():
    graph, y = block_graph(0.006)
    assert ari(y, SpectralClustering(3, affinity="precomputed").fit_predict(graph)) > 0.95


def test_the_spectrum_counts_what_merging_misses():
    assert SpectralClustering().fit(noisy_gaussians(3, 200, 4.0)[0]).n_clusters_ == 3
    model = SpectralClustering(affinity="precomputed")
    assert [model.fit(block_graph(between)[0]).n_clusters_ for between in (0.002, 0.03)] == [3, 1]


@every_estimator
def test_a_small_separate_cluster_is_kept(estimator):
    X, y = blobs([(0, 0), (100, 0), (0, 100)], [5000, 200, 50], 1.0)
    assert same_partition(estimator(3).fit_predict(X), y)


@choosing
@pytest.mark.parametrize("n", [100, 200, 500, 2000])
def test_a_uniform_square_is_one_cluster_at_any_size(estimator, n):
    squares = (np.random.default_rng(seed + 50).random((n, 2)) for seed in range(10))
    assert [estimator().fit(X).n_clusters_ for X in squares].count(1) >= 9


@pytest.mark.parametrize("estimator", [SpectralClustering, MChameleon])
def test_hundreds_of_components_are_counted(estimator):
    assert estimator().fit(blobs(lattice(30, 30), 20, 0.01)[0]).n_clusters_ == 900
