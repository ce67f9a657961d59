"""Seeded fits over shapes, sizes and parameters, each held to the promises of docs/api.md."""

import pickle
import warnings

import numpy as np
import pytest
import scipy.sparse
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import pairwise_distances

from gpuclust import MDLSC, NCNNSC, Chameleon, MChameleon, SpectralClustering
from tests.estimators.stored.write import attributes
from tests.helpers import ESTIMATORS

COMMON = {
    "resolution": [0.01, 0.5, 2, 100],
    "metric": ["standardized", "cosine", "mahalanobis", "weighted_mahalanobis", "mixed"],
    "n_neighbors": [2, 3, 6, 40, 500],
    "min_cluster_size": [1, 2, 7, 30, 1000],
    "search": ["exact", "approximate"],
    "random_state": [1, 2**31],
}
PRECOMPUTED = ["precomputed", "precomputed_nearest_neighbors"]
EIGEN = {
    "noise": ["label"],
    "laplacian": ["random_walk", "unnormalized"],
    "n_components": [1, 3, 8, 50],
    "eigen_solver": ["multilevel", "eigsh", "dense"],
    "assign_labels": ["kmeans"],
}
GRAPHS = {
    "affinity": ["nearest_neighbors", "radius", "rbf", *PRECOMPUTED],
    "weights": ["distance", "gaussian"],
    "symmetrize": ["union", "mutual"],
}
OWN = {
    SpectralClustering: EIGEN | GRAPHS,
    MDLSC: EIGEN | GRAPHS,
    NCNNSC: EIGEN
    | {"alpha": [0, 3], "noise_rule": ["global"], "max_sup": [1, None], "affinity": ["gaussian"]},
    MChameleon: {
        "noise": ["label"],
        "n_mutual": [1],
        "affinity": ["mutual", "union", *PRECOMPUTED],
        "similarity": ["relative"],
        "cut": ["mc"],
        "max_subclusters": [2, 20, None],
        "refine_steps": [0, 3],
    },
    Chameleon: {"n_partitions": [1, 5, 1000], "alpha": [0, 5]},
}


def pick(rng, values):
    return values[rng.integers(len(values))]


def draw_rows(rng):
    n, d = pick(rng, [1, 2, 3, 7, 16, 40, 130, 130, 420]), pick(rng, [1, 2, 2, 3, 9, 40])
    groups = rng.integers(pick(rng, [1, 2, 5, 1 + n // 3]), size=n)
    centres = rng.normal(scale=pick(rng, [3, 30, 1e4]), size=(n + 5, d))
    blobs = centres[groups] + rng.normal(size=(n, d))
    shapes = [
        blobs,
        blobs,
        blobs.round(),
        blobs[rng.integers(1 + n // 4, size=n)],
        blobs * (rng.random((n, d)) < 0.3),
        rng.random((n, d)),
        rng.standard_cauchy((n, d)),
        np.outer(np.arange(n), np.ones(d)),
        np.outer(1.1 ** np.arange(n), np.ones(d)),
        rng.integers(3, size=(n, d)) + 1.0,
        np.ones((n, d)),
    ]
    return pick(rng, shapes).astype(pick(rng, [np.float64, np.float32]))


def draw_fit(seed):
    """An estimator with a few parameters changed, its input, and weights or None."""
    rng = np.random.default_rng(seed)
    X, method = draw_rows(rng), pick(rng, ESTIMATORS)
    choices = (COMMON | OWN[method]).items()
    changed = {name: pick(rng, values) for name, values in choices if rng.random() < 0.25}
    count = pick(rng, ["auto"] * 3 + [min(c, len(X)) for c in (1, 2, 3, 9, 45)])
    is_published = hasattr(method, "as_published") and rng.random() < 0.15
    model = (method.as_published if is_published else method)(count, **changed)
    if method is MChameleon:
        model.n_mutual = min(model.n_mutual, model.n_neighbors)
    weights = pick(rng, [None, None, rng.integers(1, 4, len(X)), rng.lognormal(1, 2, len(X)) + 1])
    if changed.get("affinity") in PRECOMPUTED:
        X = pairwise_distances(np.unique(X, axis=0).astype(float))
        if model.affinity == "precomputed":
            X = scipy.sparse.csr_matrix(np.exp(-3 * X / (X.mean() or 1)) * (np.median(X) >= X))
        model.n_clusters = count if count == "auto" else min(count, X.shape[0])
        return model, X, None
    if weights is not None and len(X) > 50:
        weights[::11] = 0
    if model.metric in ("euclidean", "cosine") and rng.random() < 0.15:
        X = scipy.sparse.csr_matrix(X)
    return model, X, weights


def check_labels(model, weights, warned):
    labels, count = model.labels_, model.n_clusters_
    assert labels.dtype == np.int32
    assert set(labels) - ({-1} if model.noise == "label" else set()) == set(range(count))
    if (ignored := model.get_fit().model.vertices.ignored) is not None:  # empty documents too
        weights = weights * ~np.isin(np.arange(len(weights)), ignored)
    sizes = np.bincount(labels[labels >= 0], weights[labels >= 0])
    assert (np.diff(sizes) <= 1e-9 * sizes[0]).all()
    if model.min_cluster_size and count > 1:
        assert sizes.min() >= model.min_cluster_size * (1 - 1e-6)
    if model.n_clusters == "auto":
        assert model.cluster_count_scores_
    else:
        assert not model.cluster_count_scores_
        assert count == model.n_clusters or (count < model.n_clusters and warned)
        if model.min_cluster_size is None and model.noise == "assign":
            assert count == min(model.n_clusters, len(model.get_fit().model.vertices))


def check_attributes(model):
    found, labels = attributes(model), model.labels_
    for name, value in found.items():
        if isinstance(value, np.ndarray) and value.dtype.kind == "f":
            assert np.isfinite(value).all(), name
    levels, strength = found["levels_"], found["probabilities_"]
    assert model.n_clusters_ in levels and levels == sorted(set(levels)) and len(levels) <= 6
    assert ((strength >= 0) & (strength <= 1)).all() and not strength[labels < 0].any()
    assert [set(labels[rows]) for rows in found["exemplars_"]] == [
        {cluster} for cluster in range(model.n_clusters_)
    ]
    assert 0 < model.recall_ <= 1


def check_rows(model, X, weights):
    """Prediction, and another order of the rows."""
    np.testing.assert_array_equal(model.predict(X), model.labels_)
    shares, kept = model.predict_proba(X), model.labels_ >= 0
    np.testing.assert_allclose(shares.sum(axis=1), 1, rtol=1e-5)
    np.testing.assert_array_equal(shares.argmax(axis=1)[kept], model.labels_[kept])
    backwards = clone(model).fit(X[::-1], sample_weight=None if weights is None else weights[::-1])
    np.testing.assert_array_equal(backwards.labels_[::-1], model.labels_)


def check_fit(seed):
    model, X, weights = draw_fit(seed)
    before = pickle.dumps((X, weights))
    with warnings.catch_warnings(record=True, action="error") as caught:
        warnings.simplefilter("always", ConvergenceWarning)
        model.fit(X, sample_weight=weights)
        assert pickle.dumps((X, weights)) == before
        check_labels(model, np.ones(X.shape[0]) if weights is None else weights, bool(caught))
        check_attributes(model)
        if getattr(model, "affinity", None) not in PRECOMPUTED:
            check_rows(model, X, weights)
        other = min(4, X.shape[0]) if model.n_clusters == "auto" else "auto"
        fresh = clone(model).set_params(n_clusters=other).fit(X, sample_weight=weights)
        loaded = pickle.loads(pickle.dumps(model))
        np.testing.assert_array_equal(loaded.labels_for(other), fresh.labels_)


@pytest.mark.parametrize("seed", range(250))
def test_every_fit_ends_and_keeps_its_promises(seed):
    check_fit(seed)
