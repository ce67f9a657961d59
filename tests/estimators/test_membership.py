"""Noise, exemplars and soft membership."""

import tracemalloc

import numpy as np
import pytest
import scipy.sparse
from sklearn.metrics import f1_score
from sklearn.neighbors import kneighbors_graph

from gpuclust import MDLSC, NCNNSC, LimitError, MChameleon, SpectralClustering
from tests.helpers import TRIANGLE, blobs, every_estimator, lattice, same_partition

with_noise = pytest.mark.parametrize("estimator", [SpectralClustering, MDLSC, MChameleon])


def discs_in_noise(n, share):
    """Three even discs in a box of even noise, and which rows are the noise."""
    points = np.random.default_rng(0).uniform((-4, -4), (14, 13), (12 * n, 2))
    inside = np.linalg.norm(points[:, None] - TRIANGLE, axis=2).min(axis=1) < 3.2
    n_noise = int(share * n)
    X = np.vstack([points[~inside][:n_noise], points[inside][: n - n_noise]])
    return X, np.arange(n) < n_noise


@with_noise
@pytest.mark.parametrize("share", [0.02, 0.1, 0.2])
def test_an_even_background_is_noise(estimator, share):
    X, noise = discs_in_noise(4000, share)
    labels = estimator(3, noise="label").fit_predict(X)
    assert f1_score(noise, labels < 0) > 0.88
    assert same_partition(labels[labels >= 0], estimator(3).fit_predict(X)[labels >= 0])
    assert (np.diff(np.bincount(labels[labels >= 0])) <= 0).all()


def test_uneven_noise_is_found_beside_even_clusters():
    X, noise = discs_in_noise(5000, 0.04)
    rng = np.random.default_rng(1)
    streak = np.column_stack([rng.uniform(-4, 14, 350), rng.normal(4.5, 0.6, 350)])
    labels = SpectralClustering(3, noise="label").fit_predict(np.vstack([X, streak]))
    assert (labels[:5000][noise] < 0).mean() > 0.8 and (labels[:5000][~noise] < 0).mean() < 0.01


def test_both_backends_find_the_same_noise_and_exemplars(cuda_device):
    X = discs_in_noise(1500, 0.15)[0]
    cpu, cuda = (MChameleon(3, noise="label", device=d).fit(X) for d in ("cpu", cuda_device))
    assert (cpu.labels_ < 0).sum() > 35
    assert ((cpu.labels_ < 0) == (cuda.labels_ < 0)).mean() > 0.99
    np.testing.assert_array_equal(cuda.exemplars_, cpu.exemplars_)
    np.testing.assert_allclose(cuda.predict_proba(X[::9]), cpu.predict_proba(X[::9]), atol=1e-6)


@pytest.mark.parametrize("columns", [1, 2, 3, 10, 100])
@pytest.mark.parametrize("size", [40, 150, 1200])
def test_clean_blobs_of_any_density_have_little_noise(columns, size):
    centres = np.outer([0, 60, 120], np.eye(columns)[0])
    X, truth = blobs(centres, size, 1.0)
    X = centres[truth] + (X - centres[truth]) * np.array([0.3, 1, 3])[truth, None]
    assert (SpectralClustering(3, noise="label").fit_predict(X) < 0).mean() < 0.02


@pytest.mark.parametrize("columns", [2, 50])
def test_scattered_rows_are_noise_but_not_when_much_repeated(columns):
    X = blobs(20 * np.eye(columns)[:2], 300, 1.0)[0]
    X = np.vstack([np.random.default_rng(0).uniform(-60, -30, (6, columns)), X])
    model = MChameleon(2, noise="label").fit(X)
    assert (model.labels_[:6] == -1).all() and (model.probabilities_[:6] == 0).all()
    assert (model.predict(X[:6] + 0.01) == -1).all() and (model.labels_for(1)[:6] == -1).all()
    if columns == 2:
        weights = np.where(np.arange(len(X)) == 0, 1e5, 1)
        assert model.fit(X, sample_weight=weights).labels_[0] >= 0


@pytest.mark.parametrize("spread", [0.17, 0.22, 0.28])
def test_the_gaps_between_touching_blobs_are_no_background(spread):
    X = blobs(lattice(4, 4), 600, spread)[0]
    assert (MChameleon(16, noise="label").fit_predict(X) < 0).mean() < 0.02


def test_the_edges_of_a_lattice_are_no_noise():
    labels = SpectralClustering(1, noise="label").fit_predict(lattice(30, 30))
    assert set(np.flatnonzero(labels < 0)) <= {0, 29, 870, 899}


def test_noise_leaves_no_cluster_under_the_least_size():
    X = np.vstack([blobs([(0, 0), (20, 0)], [200, 60])[0], [[20, 14], [20, -14]]])
    assert (MChameleon(2, noise="label").fit_predict(X)[-2:] == -1).all()
    labels = MChameleon(2, noise="label", min_cluster_size=62).fit_predict(X)
    assert (labels == 1).sum() == 62


@pytest.mark.parametrize("estimator", [SpectralClustering, MChameleon])
def test_a_lone_vertex_is_noise(estimator):
    listed = kneighbors_graph(blobs(sizes=80)[0], 10)
    graph = scipy.sparse.block_diag([listed + listed.T, [[0]]], "csr")
    labels = estimator(3, affinity="precomputed", noise="label").fit_predict(graph)
    assert np.flatnonzero(labels < 0).tolist() == [240]


@every_estimator
def test_exemplars_are_central_rows_in_any_order(estimator):
    X, truth = blobs(sizes=[300, 200, 100], spread=1.0)
    model = estimator(3).fit(X)
    offsets = np.linalg.norm(X - np.array(TRIANGLE)[truth], axis=1)
    for cluster, rows in enumerate(model.exemplars_):
        assert len(set(rows)) == 5 and (model.labels_[rows] == cluster).all()
        assert offsets[rows].mean() < np.median(offsets)
    backwards = estimator(3).fit(X[::-1]).exemplars_
    np.testing.assert_array_equal(len(X) - 1 - np.array(backwards), model.exemplars_)


def test_a_row_of_weight_zero_is_no_exemplar_and_has_no_edges(device):
    X = blobs()[0]
    weights = np.repeat([0, 1], len(X))
    model = SpectralClustering(3, device=device).fit(
        np.vstack([X + 1e-3, X]), sample_weight=weights
    )
    assert np.min(model.exemplars_) >= len(X)
    assert model.affinity_matrix_[: len(X)].nnz == 0


def test_a_small_cluster_has_as_many_exemplars_as_distinct_rows():
    model = SpectralClustering(2).fit([[0], [0], [1], [2], [50], [50], [51]])
    assert [sorted(rows) for rows in model.exemplars_] == [[0, 2, 3], [4, 6]]


@pytest.mark.parametrize("sparse", [False, True])
def test_shares_are_the_weighted_votes_of_the_nearest_rows(device, sparse):
    X, new = blobs(spread=3)[0], blobs(sizes=300, spread=3, seed=1)[0]
    given = scipy.sparse.csr_matrix if sparse else np.asarray
    model = SpectralClustering(3, device=device).fit(given(X))
    squared = ((new[:, None] - X) ** 2).sum(axis=2)
    weights = np.maximum(np.sort(squared, axis=1)[:, 9:10] - squared, 0)
    votes = weights @ np.eye(3)[model.labels_] / weights.sum(axis=1, keepdims=True)
    shares, labels = model.predict_proba(given(new)), model.predict(given(new))
    agreed = votes.argmax(axis=1) == labels
    np.testing.assert_allclose(shares[agreed], votes[agreed], atol=1e-3)
    np.testing.assert_array_equal(shares.argmax(axis=1), labels)
    np.testing.assert_allclose(shares.sum(axis=1), 1, rtol=1e-6)
    assert not agreed.all() and shares[~agreed].max() < 0.51


@pytest.mark.parametrize("estimator", [NCNNSC, MChameleon])
def test_noise_has_shares_in_the_clusters_nearest_to_it(estimator):
    X = discs_in_noise(1500, 0.1)[0]
    model = estimator(3, noise="label").fit(X)
    shares, kept = model.predict_proba(X), model.labels_ >= 0
    nearest = ((X[:, None] - X[kept]) ** 2).sum(axis=2).argmin(axis=1)
    assert not kept.all()
    np.testing.assert_array_equal(shares.argmax(axis=1), model.labels_[kept][nearest])
    np.testing.assert_allclose(shares.sum(axis=1), 1, rtol=1e-6)


def test_shares_take_little_more_memory_than_their_result(monkeypatch):
    X = blobs(10 * np.array(lattice(20, 20)), 20)[0]
    model = MChameleon(400).fit(X)
    model.predict_proba(X[:9])
    tracemalloc.start()
    shares = model.predict_proba(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.5 * shares.nbytes
    monkeypatch.setattr("gpuclust.backends.cpu.free_memory", lambda: shares.nbytes // 2)
    with pytest.raises(LimitError, match="fewer rows at a time"):
        model.predict_proba(X)
