"""`nearest_neighbors` and `pairwise_distances` as users call them."""

import numpy as np
import pytest
from scipy.sparse import csr_matrix
from scipy.spatial.distance import cdist

from gpuclust import LimitError, nearest_neighbors, pairwise_distances
from gpuclust.neighbors import queries as queries_module
from tests.helpers import ALGEBRAIC_METRICS
from tests.references.neighbors import assert_nearest, nearest, recall, squared_distances


def table(n, d, seed=0):
    rng, mixing = np.random.default_rng(seed), np.random.default_rng(9).standard_normal((d, d))
    return rng.standard_normal((n, d)) @ mixing * np.arange(1, d + 1) + 3


def by_definition(X, Y, metric):
    if metric == "cosine":
        return cdist(*(A / np.linalg.norm(A, axis=1, keepdims=True) for A in (X, Y)))
    per_deviation = np.diag(1 / X.std(axis=0))
    form = {
        "euclidean": np.eye(X.shape[1]),
        "standardized": per_deviation**2,
        "mahalanobis": np.linalg.inv(np.cov(X.T, ddof=0)),
        "weighted_mahalanobis": per_deviation @ np.corrcoef(X.T) @ per_deviation,
    }[metric]
    return cdist(X, Y, "mahalanobis", VI=form)


@pytest.mark.parametrize("metric", ALGEBRAIC_METRICS)
def test_metrics_follow_their_definitions(device, metric):
    X, Y = table(60, 3), table(11, 3, seed=1)
    options = {"metric": metric, "device": device}
    across, within = by_definition(X, Y, metric), by_definition(X, X, metric)
    np.testing.assert_allclose(pairwise_distances(X, Y, **options), across, rtol=1e-9)
    matrix = pairwise_distances(X, **options)
    np.testing.assert_allclose(matrix, within, rtol=1e-9)
    np.testing.assert_array_equal(matrix, matrix.T)
    assert_nearest(*nearest_neighbors(X, 4, queries=Y, **options), across.T, rtol=1e-9)
    np.fill_diagonal(within, np.inf)
    assert_nearest(*nearest_neighbors(X, 4, **options), within, rtol=1e-9)


@pytest.mark.parametrize("form, d", [(np.asarray, 2), (np.asarray, 20), (csr_matrix, 20)])
def test_many_copies_go_by_row_number_and_are_not_all_searched(device, monkeypatch, form, d):
    rng = np.random.default_rng(0)
    X = (rng.integers(-3, 4, (400, d)) * (rng.random((400, 1)) < 0.15)).astype(np.float32)
    sizes, build = [], queries_module.build_cells
    monkeypatch.setattr(
        queries_module,
        "build_cells",
        lambda b, rows, **options: sizes.append(rows.shape[0]) or build(b, rows, **options),
    )
    for queries in (None, X[:30] + 1):
        given = None if queries is None else form(queries)
        distances, indices = nearest_neighbors(form(X), 5, queries=given, device=device)
        squared, expected = nearest(squared_distances(X, queries), 5)
        np.testing.assert_array_equal(indices, expected)
        np.testing.assert_array_equal(distances, np.sqrt(squared))
    assert max(sizes) < 100


@pytest.mark.parametrize("scale", [1e-20, 1.0, 1e20])
def test_float32_far_from_the_origin(device, scale):
    rng = np.random.default_rng(0)
    X = ((rng.standard_normal((120, 32)) + rng.choice([-1e3, 1e3], (120, 1))) * scale).astype("f4")
    X.flags.writeable = False
    assert_nearest(*nearest_neighbors(X, 6, device=device), np.sqrt(squared_distances(X)))


def test_queries_are_never_narrowed(device):
    X = (table(40, 2) * 1e-20).astype(np.float32)
    for queries in (X[:5].astype(np.float64) * (1 + 1e-10), np.full((1, 2), 1e30, np.float32)):
        found = nearest_neighbors(X, 2, queries=queries, device=device)
        assert_nearest(*found, np.sqrt(squared_distances(X, queries)))


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_sparse_and_dense_rows_mix(device, metric):
    """One search fills 256 columns of a sparse matrix of distances."""
    X, Y = np.maximum(table(8, 20), 0), np.maximum(table(270, 20, seed=1), 0)
    expected, options = by_definition(X, Y, metric), {"metric": metric, "device": device}
    for left, right in [(csr_matrix(X), csr_matrix(Y)), (csr_matrix(X), Y), (X, csr_matrix(Y))]:
        np.testing.assert_allclose(pairwise_distances(left, right, **options), expected, rtol=1e-12)
        assert_nearest(*nearest_neighbors(left, 3, queries=right, **options), expected.T)


def test_recall_is_returned_on_request():
    rng = np.random.default_rng(0)
    X = np.tile(rng.standard_normal((8000, 5)), 4) + 0.2 * rng.standard_normal((8000, 20))
    assert nearest_neighbors(X[:50], 3, device="cpu", return_recall=True)[2] == 1
    options = {"device": "cpu", "search": "approximate", "return_recall": True}
    _, indices, reported = nearest_neighbors(X, 10, **options)
    truth = squared_distances(X, X[:200], np.arange(8000), np.arange(200))
    assert 0.95 <= reported < 1
    assert recall(indices[:200], truth) == pytest.approx(reported, abs=0.025)


@pytest.mark.parametrize(
    "options, message",
    [
        ({"n_neighbors": 0}, "n_neighbors must be an integer"),
        ({"n_neighbors": 10}, "only 10 rows, and a row is not its own"),
        ({"n_neighbors": 11, "queries": [[0, 0]]}, "only 10 rows"),
        ({"queries": [[0, 0, 0]]}, "queries has 3 columns, but X has 2"),
        ({"queries": [[0, np.nan]]}, "queries holds NaN in row 0, column 1"),
        ({"queries": [[0, 1e300]]}, "overflow"),
        ({"search": "quick"}, "search must be one of"),
        ({"metric": "manhattan"}, "metric must be one of"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        nearest_neighbors(table(10, 2), **{"n_neighbors": 2, "device": "cpu", **options})


def test_results_beyond_memory_are_refused():
    X = np.zeros((2_000_000, 1), np.float32)
    with pytest.raises(LimitError, match=r"2,000,000 x 2,000,000.*GB"):
        pairwise_distances(X, device="cpu")
    with pytest.raises(LimitError, match=r"GB.*Lower n_neighbors"):
        nearest_neighbors(X, np.int32(1_000_000), device="cpu")
