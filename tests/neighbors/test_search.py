"""Cells and the search primitives against brute force."""

import numpy as np
import pytest
import scipy.sparse
from sklearn.preprocessing import normalize

from gpuclust import LimitError
from gpuclust.backends import cpu, select_backend
from gpuclust.backends.cpu import halves
from gpuclust.neighbors.cells import build_cells
from gpuclust.neighbors.sampling import spread_sample
from gpuclust.neighbors.search import find_neighbors
from tests.references.neighbors import assert_nearest, nearest, squared_distances

KINDS = ["blobs", "ties", "copies", "off_centre", "outlier", "scales"]
EXACT_KINDS = ["ties", "copies"]  # their sums have no rounding, so the tie rule is checked in full


def awkward(kind, n, d, dtype=np.float64, seed=0):
    """Points whose largest magnitude is about 1."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, d))
    if kind == "blobs":
        X += 4 * rng.standard_normal((6, d))[rng.integers(6, size=n)]
    elif kind == "ties":
        X = np.round(X)
    elif kind == "copies":
        X = np.round(64 * X) * (rng.random((n, 1)) < 0.3)
    elif kind == "off_centre":
        X += rng.choice([-1, 1], (n, 1)) * (1e3 if dtype == np.float32 else 1e9)
    elif kind == "outlier":
        X[n // 2] *= 1e25 if dtype == np.float32 else 1e100
    elif kind == "scales":
        X *= 10 ** rng.uniform(-14, 0, (n, 1))
    return np.ldexp(X, -np.frexp(abs(X).max())[1]).astype(dtype)


@pytest.fixture(autouse=True)
def small_cells(monkeypatch, request):
    on_device = "device" in request.fixturenames
    backend = select_backend(request.getfixturevalue("device") if on_device else "cpu")
    monkeypatch.setattr(backend, "cell_size", 24)


@pytest.fixture
def n(backend):
    return 900 if backend.name == "cpu" else 130


def check_search(backend, X, k, queries=None, groups=None, query_groups=None, exact=False):
    cells = build_cells(backend, backend.to_device(X))
    order = backend.to_host(cells.order)
    groups = None if groups is None else groups[order]
    extras = [None if a is None else backend.to_device(a) for a in (queries, groups, query_groups)]
    squared, indices = map(backend.to_host, backend.search(cells, k, *extras))
    assert (squared.dtype, indices.dtype, squared.shape[1]) == (np.float64, np.int32, k)
    truth = squared_distances(X[order], queries, groups, query_groups)
    assert_nearest(squared, indices, truth, order)
    if exact:
        np.testing.assert_array_equal(indices, nearest(truth, k, order)[1])


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("d, dtype", [(2, "f8"), (3, "f4"), (19, "f8"), (32, "f4")])
def test_lists_equal_brute_force(backend, n, kind, d, dtype):
    check_search(backend, awkward(kind, n, d, np.dtype(dtype)), 15, exact=kind in EXACT_KINDS)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "d, dtype, k", [(9, "f8", 1), (32, "f4", 15), (19, "f8", 70), (8, "f4", 950)]
)
def test_filtering_each_pair_once_equals_brute_force(monkeypatch, kind, d, dtype, k):
    monkeypatch.setattr(halves, "pays", lambda *_: True)
    check_search(cpu, awkward(kind, 900, d, np.dtype(dtype)), k, exact=kind in EXACT_KINDS)


@pytest.mark.parametrize("once", [False, True])
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_measured_clearances_lose_no_neighbour(monkeypatch, kind, dtype, once):
    """They are measured for large blocks of queries, in data of few true dimensions."""
    monkeypatch.setattr(cpu, "cell_size", 150)
    monkeypatch.setattr(halves, "pays", lambda *_: once)
    X = np.tile(awkward(kind, 2000, 4, np.dtype(dtype)), 2)
    check_search(cpu, X, 30, exact=kind in EXACT_KINDS)


@pytest.mark.parametrize("d", [1, 7, 8, 300])
def test_widths(backend, n, d):
    check_search(backend, awkward("blobs", n // 2, d, np.float32), 4)


@pytest.mark.parametrize("d", [2, 20])
@pytest.mark.parametrize("size, k", [(1, 1), (2, 1), (9, 8), (17, 20), (70, 1), (70, 69)])
def test_few_points(backend, size, k, d):
    check_search(backend, awkward("ties", size, d, np.float32), k, exact=True)


@pytest.mark.parametrize("d", [2, 20])
@pytest.mark.parametrize("k", [257, 1024, 1100])
def test_long_lists(backend, k, d):
    X = awkward("ties" if d > 2 else "copies", 1200, d, np.float32)
    check_search(backend, X, k, X[:5], exact=True)


@pytest.mark.parametrize("kind", ["blobs", "copies", "outlier"])
@pytest.mark.parametrize("d", [2, 20])
def test_queries_near_and_far(backend, n, kind, d):
    X = awkward(kind, n, d, np.float32)
    factors = np.resize([1, 1.01, -3, 1e6, 1e15], (41, 1))
    check_search(backend, X, 6, (X[:41] * factors).astype(np.float32))


@pytest.mark.parametrize("kind", ["blobs", "copies"])
@pytest.mark.parametrize("d", [2, 20])
def test_queries_see_only_other_groups(backend, n, kind, d):
    X = awkward(kind, n, d, np.float32)
    groups = np.digitize(X[:, 0], np.quantile(X[:, 0], [0.1, 0.6])).astype(np.int32)
    check_search(backend, X, 3, X[::2].copy(), groups, groups[::2].copy(), exact=kind == "copies")
    lonely = (np.arange(n) < 2).astype(np.int32)  # group 0 sees fewer than k points
    check_search(backend, X, 3, X[:20], lonely, lonely[:20])


@pytest.mark.parametrize("kind", ["ties", "copies", "off_centre", "scales"])
def test_sparse_rows(backend, n, kind):
    dense = awkward(kind, n // 2, 30)
    dense[:, 3:] *= np.random.default_rng(1).random((n // 2, 27)) < 0.2
    X, groups = scipy.sparse.csr_matrix(dense), np.arange(n // 2, dtype=np.int32) % 3
    check_search(backend, X, 7, exact=kind in EXACT_KINDS)
    check_search(backend, X, 2, X[:20] * 1.5, groups, groups[:20])
    check_search(backend, X[:5], 7)


@pytest.mark.parametrize("kind", ["unit", "counts", "signed"])
def test_documents_whose_frequent_words_are_skipped(backend, kind):
    """Enough rows for several windows, with lengths from none to twenty words."""
    rng, n, d = np.random.default_rng(0), 13_000 if backend.name == "cpu" else 6500, 3000
    rows = np.repeat(np.arange(n), rng.integers(21, size=n))
    words = (d ** rng.random(len(rows))).astype(int) - 1
    own = rng.random(len(rows)) < 0.5
    words[own] = (words[own] + 100 * (rows[own] % 29 + 1)) % d
    X = scipy.sparse.csr_matrix((np.ones(len(rows)), (rows, words)), (n, d))
    if kind != "counts":
        X.data *= np.log(n / np.bincount(X.indices)[X.indices])
        X.data *= rng.choice([-1, 1], X.nnz) if kind == "signed" else 1
        X = normalize(X[X.getnnz(axis=1) > 0])
    asked = X[: 150 if backend.name == "cpu" else 6]
    found = backend.search(build_cells(backend, backend.to_device(X)), 8, backend.to_device(asked))
    repeat = np.zeros(X.shape[0], int)
    truth = np.array([(X - row[repeat]).power(2).sum(axis=1).A1 for row in asked])
    assert_nearest(*map(backend.to_host, found), truth)


@pytest.mark.parametrize("kind, k", [("blobs", 9), ("copies", 9), ("outlier", 9), ("ties", 1100)])
def test_lists_by_row(kind, k):
    X = awkward(kind, 1200, 2, np.float32)
    assert_nearest(*cpu.search_by_row(build_cells(cpu, X), k), squared_distances(X))


def test_a_skipped_column_still_counts(backend):
    """The first and the last row share a rare column with the query. The common one decides."""
    X = np.zeros((4200, 800))
    X[:, 0], X[np.arange(4200), 2 + np.arange(4200) % 798] = 0.01, 0.7
    X[0, :2], X[-1, :2] = [0.001, 0.7], [0.3, 0.7]
    query = scipy.sparse.csr_matrix(([0.3, 0.95], [0, 1], [0, 2]), (1, 800))
    check_search(backend, scipy.sparse.csr_matrix(normalize(X)), 1, query)


@pytest.mark.parametrize("d", [3, 20])
def test_a_pair_has_the_same_bits_from_both_sides_and_in_any_batch(backend, n, d):
    cells = build_cells(backend, backend.to_device(awkward("blobs", n, d, np.float32)))
    squared, indices = map(backend.to_host, backend.search(cells, 8))
    matrix = np.zeros((n, n))
    np.put_along_axis(matrix, indices, squared, axis=1)
    mutual = (matrix > 0) & (matrix.T > 0)
    assert mutual.any()
    np.testing.assert_array_equal(matrix[mutual], matrix.T[mutual])
    alone = backend.to_host(backend.search(cells, 9, cells.points[7:8]).squared)
    np.testing.assert_array_equal(alone[0, 1:], squared[7])


@pytest.mark.parametrize("d", [2, 20])
def test_no_queries(backend, d):
    cells = build_cells(backend, backend.to_device(awkward("blobs", 30, d, np.float32)))
    assert backend.search(cells, 3, cells.points[:0]).indices.shape == (0, 3)


@pytest.mark.parametrize("kind", ["blobs", "copies"])
@pytest.mark.parametrize("d", [2, 20])
def test_cells_hold_every_point_once(backend, n, kind, d):
    X = awkward(kind, n, d, np.float32)
    cells = build_cells(backend, backend.to_device(X))
    order, starts = backend.to_host(cells.order), backend.to_host(cells.starts)
    np.testing.assert_array_equal(np.sort(order), np.arange(n))
    np.testing.assert_array_equal(backend.to_host(cells.points), X[order])
    assert starts[0] == 0 and starts[-1] == n and (np.diff(starts) > 0).all()
    if d > backend.few_columns:
        labels = backend.to_host(backend.nearest_centre(cells.points, cells.centres)[0])
        np.testing.assert_array_equal(labels, np.repeat(range(len(starts) - 1), np.diff(starts)))


@pytest.mark.parametrize("size", [1, 2, 10, 144, 1000])
def test_a_spread_sample_has_no_repeats(backend, size):
    sample = backend.to_host(spread_sample(backend, size, 2 * size))
    np.testing.assert_array_equal(np.sort(sample), np.arange(size))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("d, m", [(1, 1), (2, 7), (33, 18)])
def test_nearest_centre_takes_the_first_among_equals(backend, dtype, d, m):
    X, centres = awkward("ties", 75, d, dtype), awkward("ties", m, d, dtype, seed=1)
    found = backend.nearest_centre(backend.to_device(X), backend.to_device(centres))
    truth = squared_distances(centres, X)
    np.testing.assert_array_equal(backend.to_host(found[0]), truth.argmin(axis=1))
    np.testing.assert_array_equal(backend.to_host(found[1]), truth.min(axis=1))


def test_lists_beyond_memory_are_refused(backend):
    cells = build_cells(backend, backend.to_device(awkward("blobs", 30, 2)))
    with pytest.raises(LimitError, match=r"GB.*Lower n_neighbors"):
        find_neighbors(backend, cells, 10**12)


def test_near_cells_get_near_numbers_in_wide_rows(monkeypatch):
    monkeypatch.setattr(cpu, "cell_size", 8)
    rng = np.random.default_rng(0)
    centres = build_cells(cpu, rng.random((1600, 2)) @ rng.normal(size=(2, 200)) / 8).centres
    steps = [np.diff(rows, axis=0) for rows in (centres, rng.permutation(centres))]
    assert len(centres) > 128 and np.abs(steps[0]).mean() < 0.4 * np.abs(steps[1]).mean()
