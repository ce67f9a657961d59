"""The approximate search, and the choice between it and the exact one."""

import pickle

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from gpuclust import SpectralClustering, nearest_neighbors
from gpuclust.backends import cpu
from gpuclust.neighbors import approximate, overlap, search
from gpuclust.neighbors.vertices import make_vertices
from tests.references.neighbors import assert_nearest, recall, squared_distances

APPROXIMATE = {"search": "approximate", "return_recall": True}


def embeddings(n, d=40, groups=20, seed=0):
    """Groups with eight directions of their own, and noise in all columns."""
    rng = np.random.default_rng(seed)
    labels, spans = rng.integers(groups, size=n), rng.standard_normal((groups, 9, d))
    weights = np.column_stack([np.full(n, 1.5), 0.4 * rng.standard_normal((n, 8))])
    rows = np.einsum("ij,ijk->ik", weights, spans[labels]) + 0.7 * rng.standard_normal((n, d))
    return rows.astype(np.float32), labels


def sampled_truth(X, queries=None, step=7):
    truth = cdist((X if queries is None else queries)[::step], X, "sqeuclidean")
    if queries is None:
        truth[np.arange(len(truth)), np.arange(0, len(X), step)] = np.inf
    return truth


@pytest.fixture
def small(monkeypatch):
    """Small jobs take the paths of large ones."""
    monkeypatch.setattr(search, "FEW_ROWS", 50)
    monkeypatch.setattr(search, "CHEAP_TERMS", 0)
    monkeypatch.setattr(search, "CHEAP_PAIRS", 0)
    monkeypatch.setattr(approximate, "FEW_QUERIES", 50)
    monkeypatch.setattr(overlap, "ONE_LEVEL", 20)


@pytest.mark.parametrize("with_queries", [False, True])
@pytest.mark.parametrize("k, dtype", [(1, "f4"), (10, "f8"), (60, "f4")])
def test_recall_is_reached_and_reported(device, small, monkeypatch, with_queries, k, dtype):
    n = 5000
    if device == "cuda":
        n, k = 260, min(k, 12)
        monkeypatch.setattr(overlap, "CELL_SIZE", 8)
    X = embeddings(2 * n, groups=5)[0].astype(dtype)
    X, queries = X[:n], X[n:] if with_queries else None
    distances, indices, reported = nearest_neighbors(
        X, k, queries=queries, device=device, **APPROXIMATE
    )
    truth = sampled_truth(X, queries, 3)
    assert 0.95 <= reported <= 1
    assert reported < 1 or device == "cuda"
    assert recall(indices[::3], truth) == pytest.approx(reported, abs=0.03)
    listed = np.full_like(truth, np.inf)
    np.put_along_axis(listed, indices[::3], np.take_along_axis(truth, indices[::3], 1), 1)
    assert_nearest(distances[::3] ** 2, indices[::3], listed)


@pytest.mark.parametrize("mode", ["approximate", "auto"])
def test_lists_do_not_depend_on_row_order_or_threads(small, mode):
    X, shuffle = embeddings(6000)[0], np.random.default_rng(1).permutation(6000)
    distances, indices = nearest_neighbors(X, 8, search=mode, device="cpu", n_jobs=1)
    again = nearest_neighbors(X[shuffle], 8, search=mode, device="cpu")
    np.testing.assert_array_equal(again[0], distances[shuffle])
    np.testing.assert_array_equal(shuffle[again[1]], indices[shuffle])


@pytest.mark.parametrize(
    "kind", ["far_groups", "outlier", "scales", "copies", "binary", "noise", "tiny"]
)
def test_awkward_rows_keep_the_recall(kind):
    rng, X = np.random.default_rng(0), embeddings(3000, 24)[0].astype(np.float64)
    X = {
        "far_groups": X + 1e4 * rng.standard_normal((3, 24))[rng.integers(3, size=3000)],
        "outlier": X * np.where(np.arange(3000) == 7, 1e60, 1)[:, None],
        "scales": X * 10 ** rng.uniform(-14, 0, (3000, 1)),
        "copies": X[rng.integers(40, size=3000)],
        "binary": X > 0,
        "noise": rng.standard_normal(X.shape),
        "tiny": 1e-30 * X,
    }[kind].astype(np.float64)
    _, indices, reported = nearest_neighbors(X, 6, device="cpu", **APPROXIMATE)
    found = recall(indices[::7], sampled_truth(X))
    assert found >= 0.94 and reported == pytest.approx(found, abs=0.03)


def test_rows_of_unequal_lengths_crowd_no_cell():
    X = embeddings(6000)[0] * np.random.default_rng(0).lognormal(0, 0.7, (6000, 1))
    tree = overlap.fit_tree(cpu, X)
    homes = overlap.nearest_cells(cpu, tree.levels, tree.encode(cpu, X), 4)
    assert np.bincount(homes.ravel())[homes].mean() < 2 * 4 * overlap.CELL_SIZE


def test_auto_is_exact_on_few_rows():
    X = embeddings(6000)[0]
    assert nearest_neighbors(X, 5, search="auto", device="cpu", return_recall=True)[2] == 1


def test_auto_is_exact_where_cells_prune(backend, small, monkeypatch):
    monkeypatch.setattr(search, "CHEAP_PAIRS", 800)
    rng = np.random.default_rng(0)
    flat, noise = rng.random((1500, 2)) @ rng.random((2, 20)), rng.standard_normal((1500, 20))
    for rows, chosen in [(flat, "exact"), (noise, "auto")]:
        assert (
            make_vertices(backend, backend.to_device(rows), "euclidean", None, "auto").search
            == chosen
        )


def test_auto_aims_higher_than_approximate(small, monkeypatch):
    """Each of many small clusters lacks a centre, and suffers most from missed neighbours."""
    monkeypatch.setattr(overlap, "ONE_LEVEL", 1000)
    X = embeddings(5000, groups=150)[0]
    indices = nearest_neighbors(X, 15, search="auto", device="cpu")[1]
    assert 0.98 < recall(indices[::3], sampled_truth(X, step=3)) < 1


def test_auto_finds_the_neighbours_that_stand_out_and_spares_the_rest(small):
    rng, groups = np.random.default_rng(0), np.arange(30_000) // 10
    X = rng.standard_normal((3000, 128))[groups] + 0.8 * rng.standard_normal((30_000, 128))
    options = {"metric": "cosine", "device": "cpu", "search": "auto", "return_recall": True}
    _, indices, reported = nearest_neighbors(X.astype(np.float32), 15, **options)
    assert (groups[indices] == groups[:, None]).sum(axis=1).mean() > 0.99 * 9
    assert reported < 0.95


@pytest.mark.parametrize("query_groups", [[0], [0, 1, 2]])
def test_queries_see_only_other_groups(device, small, query_groups):
    from gpuclust.backends import select_backend

    backend, n = select_backend(device), 3000 if device == "cpu" else 200
    rows = backend.to_device(embeddings(n)[0])
    vertices = make_vertices(backend, rows, "euclidean", None, "approximate")
    groups, asking = np.arange(n, dtype=np.int32) % 3, np.resize(np.int32(query_groups), n // 2)
    found = vertices.nearest(
        vertices.points[: n // 2], 4, backend.to_device(groups), backend.to_device(asking)
    )
    points, indices = backend.to_host(vertices.points), backend.to_host(found.indices)
    assert (groups[indices] != asking[:, None]).all()
    assert recall(indices, squared_distances(points, points[: n // 2], groups, asking)) > 0.93


def test_exact_lists_in_overlapping_cells():
    vertices = make_vertices(cpu, np.round(embeddings(1200)[0]), "euclidean", None, "approximate")
    assert_nearest(*vertices.neighbors(5)[0], squared_distances(vertices.points), vertices.rank)


def test_predict_does_not_depend_on_the_batch_or_on_a_pickle(small):
    X, classes = embeddings(6000, groups=4)
    model = SpectralClustering(4, search="auto", device="cpu", random_state=0).fit(X[:4000])
    assert 0.9 < model.recall_ < 1
    np.testing.assert_array_equal(model.predict(X[:4000]), model.labels_)
    vertices, stored = model.get_fit().model.vertices, pickle.loads(pickle.dumps(model))
    nearest = vertices.locate(X[4000:])
    np.testing.assert_array_equal(stored.get_fit().model.vertices.locate(X[4000:4009]), nearest[:9])
    truth = vertices.of_row[cdist(X[4000:], X[:4000]).argmin(axis=1)]
    assert (nearest == truth).mean() > 0.97
    assert len(set(zip(stored.predict(X[4000:]), classes[4000:], strict=True))) == 4


def test_lists_repeat_when_blocks_contend_for_them(request, cuda_device, small):
    """Only a real GPU runs blocks at once."""
    X = embeddings(200_000 if request.node.get_closest_marker("gpu") else 200)[0]
    first, again = (nearest_neighbors(X, 15, device=cuda_device, **APPROXIMATE) for _ in range(2))
    np.testing.assert_array_equal(first[1], again[1])
    step = len(X) // 200
    assert recall(first[1][::step], sampled_truth(X, step=step)) > 0.93
