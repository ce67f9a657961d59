"""`KNeighborsTransformer` against scikit-learn's."""

import pickle
import pickletools

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from sklearn import neighbors
from sklearn.cluster import DBSCAN
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

from gpuclust import KNeighborsTransformer
from tests.references.neighbors import assert_nearest, recall, squared_distances


def assert_same_graph(found, expected):
    assert found.format == "csr" and found.shape == expected.shape
    np.testing.assert_array_equal(found.indptr, expected.indptr)
    np.testing.assert_array_equal(found.indices, expected.indices)
    np.testing.assert_allclose(found.data, expected.data, atol=1e-7)


def test_estimator_checks():
    check_estimator(KNeighborsTransformer(device="cpu"), on_skip=None)


@pytest.mark.parametrize(
    "mode, metric, d, form",
    [
        ("distance", "euclidean", 3, np.asarray),
        ("connectivity", "cosine", 20, np.asarray),
        ("distance", "cosine", 20, scipy.sparse.csr_matrix),
        ("distance", "haversine", 2, np.asarray),
    ],
)
def test_graphs_are_scikit_learns(device, mode, metric, d, form):
    rows = form(np.random.default_rng(0).uniform(-1, 1, (90, d)))
    X, queries, options = rows[:70], rows[70:], {"mode": mode, "metric": metric, "n_neighbors": 4}
    ours = KNeighborsTransformer(**options, device=device)
    theirs = neighbors.KNeighborsTransformer(**options)
    assert_same_graph(ours.fit_transform(X), theirs.fit_transform(X))
    assert_same_graph(ours.transform(queries), theirs.transform(queries))
    assert_same_graph(ours.kneighbors_graph(None, 2), theirs.kneighbors_graph(None, 2))
    np.testing.assert_allclose(ours.kneighbors(), theirs.kneighbors(), atol=1e-7)
    np.testing.assert_array_equal(ours.get_feature_names_out(), theirs.get_feature_names_out())


@pytest.mark.parametrize("distinct, k", [(1, 3), (4, 30), (40, 2)])
def test_copies_are_neighbours_and_each_row_comes_first(device, distinct, k):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((distinct, 2))[rng.integers(distinct, size=60)]
    model = KNeighborsTransformer(n_neighbors=k, device=device)
    np.testing.assert_array_equal(model.fit_transform(X).indices[:: k + 1], np.arange(60))
    distances, indices = model.kneighbors()
    order = np.lexsort((indices, distances))
    assert_nearest(distances**2, np.take_along_axis(indices, order, 1), squared_distances(X))
    distances, indices = model.kneighbors(X[:9] + 0.1)
    assert_nearest(distances**2, indices, squared_distances(X, X[:9] + 0.1))


def test_approximate_graphs():
    rng = np.random.default_rng(0)
    rows = rng.standard_normal((4200, 10)) @ rng.standard_normal((10, 30))
    X, queries = rows[:4000], rows[4000:]
    model = KNeighborsTransformer(n_neighbors=19, search="approximate", device="cpu")
    for graph, asked in [
        (model.fit_transform(X)[:200], X[:200]),
        (model.transform(queries), queries),
    ]:
        assert 0.95 < recall(graph.indices.reshape(200, 20), squared_distances(X, asked)) < 1


def test_a_pipeline_clusters_as_on_the_rows():
    X = np.random.default_rng(0).random((200, 2))
    steps = KNeighborsTransformer(n_neighbors=20), DBSCAN(0.07, metric="precomputed")
    np.testing.assert_array_equal(make_pipeline(*steps).fit_predict(X), DBSCAN(0.07).fit_predict(X))


def test_a_pickle_names_nothing_internal(device):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"age": rng.random(40), "town": rng.choice(["Ely", "Rye"], 40)})
    model = KNeighborsTransformer(metric="mixed", device=device).fit(frame)
    stored = pickle.dumps(model)
    words = {word for _, word, _ in pickletools.genops(stored) if isinstance(word, str)}
    assert {word for word in words if word.startswith("gpuclust")} == {"gpuclust"}
    assert_same_graph(pickle.loads(stored).transform(frame[:9]), model.transform(frame[:9]))
    assert_same_graph(pickle.loads(stored).kneighbors_graph(), model.kneighbors_graph())


@pytest.mark.parametrize(
    "options, queries, message",
    [
        ({"n_neighbors": 6}, np.ones((1, 6)), "7 neighbours are needed.*n_samples=6"),
        ({"mode": "weights"}, None, "mode must be one of"),
        ({"metric": "cosine"}, np.zeros((1, 6)), "Row 0 is all zeros"),
        ({}, np.full((1, 6), 1e30), "too far to measure"),
        ({}, None, "needs rows"),
    ],
)
def test_errors_name_their_cause(options, queries, message):
    with pytest.raises(ValueError, match=message):
        KNeighborsTransformer(**options).fit(np.eye(6)).transform(queries)
