"""The graph primitives, against SciPy and dense float64 matrices."""

from itertools import pairwise

import numpy as np
import pytest
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from gpuclust.backends.base import Graph
from tests.backends.helpers import (
    assert_close,
    assert_same,
    both_reals,
    call,
    graph_of,
    matrix_of,
    random_graph,
    random_lists,
)

GRAPHS = [(0, ()), (1, ()), (63, ()), (65, ()), (257, ()), (1100, (64, 70))]


def assert_graph(graph, expected, real):
    assert [part.dtype for part in graph] == [np.int64, np.int32, real]
    assert graph.indptr[0] == 0
    assert graph.indptr[-1] == len(graph.indices) == np.count_nonzero(expected)
    error = 32 * np.finfo(real).eps * expected
    assert_close(matrix_of(graph).toarray(), expected, np.float64, error)


@both_reals
@pytest.mark.parametrize("one_way", [0, 0.05, 1])
@pytest.mark.parametrize(
    ("n", "width", "k"),
    [(0, 3, 3), (1, 1, 1), (2, 3, 3), (33, 16, 16), (129, 20, 17), (300, 3, 2), (70, 52, 49)],
)
def test_symmetrize(backend, real, one_way, n, width, k):
    rng = np.random.default_rng(n)
    lists = random_lists(n, width, hub=n // 2)
    lists[rng.random(lists.shape) < 0.1] = -1
    weights = (rng.uniform(0.1, 1, (n, k)) * (rng.random((n, k)) > 0.2)).astype(real)
    listed, directed = np.zeros((n, n), bool), np.zeros((n, n))
    for i, column in np.argwhere(lists[:, :k] >= 0):
        listed[i, lists[i, column]], directed[i, lists[i, column]] = True, weights[i, column]
    expected = (directed + directed.T) * np.where(listed & listed.T, 0.5, one_way)

    graph = call(backend, "symmetrize", lists, weights, one_way)
    assert_graph(graph, expected, real)
    assert (matrix_of(graph) != matrix_of(graph).T).nnz == 0


def shuffled_path(n):
    order = np.random.default_rng(n).permutation(n)
    steps = sparse.csr_matrix((np.ones(n - 1), (order[1:], order[:-1])), (n, n))
    return graph_of(steps + steps.T, np.float32)


@pytest.mark.parametrize(
    "graph",
    [*(random_graph(n, np.float32, 1.5, hubs) for n, hubs in GRAPHS), shuffled_path(600)],
    ids=lambda graph: str(graph.n_vertices),
)
def test_components(backend, graph):
    labels = connected_components(matrix_of(graph))[1]
    least = np.unique(labels, return_index=True)[1]
    assert_same(call(backend, "components", graph), least[labels], np.int32)


@pytest.mark.parametrize(("n", "hubs"), GRAPHS)
@pytest.mark.parametrize(("real", "strength"), [(np.float32, 0.25), (np.float64, 0.9)])
def test_aggregates_follow_strong_edges(backend, real, strength, n, hubs):
    graph = random_graph(n, real, hubs=hubs)
    own = np.arange(n)
    alone = own % 11 == 5
    roots = call(backend, "aggregate", graph, alone, strength)
    assert roots.dtype == np.int32
    assert_same(roots[roots], roots, np.int32)
    assert_same(roots[alone], own[alone], np.int32)

    weights = matrix_of(graph).toarray()
    weights *= weights >= strength * weights.max(axis=1, initial=0)[:, None]
    is_root, shared = roots == own, np.bincount(roots, minlength=n)[roots] > 1
    for i in np.flatnonzero(~is_root):
        assert weights[i, roots == roots[i]].max() > 0
        # It reaches its root directly, by its heaviest edge to one, unless it moved as a lone root.
        if weights[i, roots[i]] < weights[i, is_root & shared].max():
            assert weights[i, roots == roots[i]].max() > weights[i, is_root & shared].max()
    assert np.count_nonzero(~shared & ~alone & weights.any(axis=1)) <= 0.1 * n


def test_aggregates_of_a_lattice_gather_around_independent_roots(backend):
    line = sparse.diags([1.0, 1.0], [-1, 1], (20, 20))
    lattice = sparse.kronsum(line, line).toarray()
    roots = call(backend, "aggregate", graph_of(lattice, np.float32), np.zeros(400, bool), 0.25)
    chosen = np.unique(roots)
    assert 80 <= len(chosen) <= 200
    assert not lattice[np.ix_(chosen, chosen)].any()
    assert np.linalg.matrix_power(lattice + np.eye(400), 2)[roots, np.arange(400)].all()


def assert_contracts(backend, graph, labels, n_groups, counted):
    members = (labels[:, None] == np.arange(n_groups)).astype(float)
    counts = np.ceil(5.0 * graph.weights).astype(float) if counted else np.ones(len(graph.weights))
    weights, edges = (members.T @ (matrix_of(graph, v) @ members) for v in (graph.weights, counts))
    between = 1 - np.eye(n_groups)

    merged = call(backend, "contract", graph, labels, n_groups, counts if counted else None)
    assert_graph(merged.graph, weights * between, graph.weights.dtype)
    assert merged.counts.dtype == np.float64
    assert_same(matrix_of(merged.graph, merged.counts).toarray(), edges * between, np.float64)
    assert_close(merged.inner_weights, weights.diagonal(), np.float64, 1e-13 * weights.diagonal())
    assert_same(merged.inner_counts, edges.diagonal(), np.float64)
    return merged


@pytest.mark.parametrize(("n", "hubs"), GRAPHS)
@pytest.mark.parametrize("n_groups", [1, 3, 90])
@pytest.mark.parametrize(("real", "counted"), [(np.float32, False), (np.float64, True)])
def test_contract(backend, real, counted, n_groups, n, hubs):
    labels = np.random.default_rng(n).integers(-1, n_groups, n).astype(np.int32)
    labels[labels == 7] = 0
    assert_contracts(backend, random_graph(n, real, hubs=hubs), labels, n_groups, counted)


def test_contract_with_every_vertex_dropped(backend):
    assert_contracts(backend, random_graph(9, np.float32), np.full(9, -1, np.int32), 0, False)


def test_cuda_contracts_in_pieces_and_stays_exactly_symmetric(cuda_device, monkeypatch):
    from gpuclust.backends import cuda

    monkeypatch.setattr(cuda.coarsen, "SORTED_EDGES", 100)
    labels = (np.arange(300) % 13).astype(np.int32)
    merged = assert_contracts(cuda, random_graph(300, np.float64, hubs=(13,)), labels, 13, True)
    assert (matrix_of(merged.graph) != matrix_of(merged.graph).T).nnz == 0


@both_reals
@pytest.mark.parametrize(
    "sizes", [[], [0], [1], [3, 0, 4, 5, 33], [2] * 63 + [1024, 1025, 0, 3000, 1]], ids=len
)
def test_row_sums_and_argmax(backend, real, sizes):
    indptr = np.cumsum([0, *sizes], dtype=np.int64)
    rng = np.random.default_rng(0)
    values = rng.uniform(-1, 0, 9).astype(real)[rng.integers(0, 9, indptr[-1])]  # many ties
    rows = [values[begin:end].astype(float) for begin, end in pairwise(indptr)]
    sums = np.array([row.sum() for row in rows])
    assert_close(call(backend, "row_sums", indptr, values), sums, np.float64, -1e-13 * sums)

    values[::7] = -np.inf
    expected = [a + values[a:b].argmax() if b > a else -1 for a, b in pairwise(indptr)]
    assert_same(call(backend, "row_argmax", indptr, values), expected, np.int64)


@both_reals
@pytest.mark.parametrize(("n", "hubs"), GRAPHS)
def test_inner_weights(backend, real, n, hubs):
    graph = random_graph(n, real, hubs=hubs)
    labels = np.random.default_rng(n).integers(0, 3, n).astype(np.int32)
    expected = (matrix_of(graph).toarray() * (labels[:, None] == labels)).sum(axis=1)
    inner = call(backend, "inner_weights", graph, labels)
    assert_close(inner, expected, np.float64, 1e-13 * expected)


@pytest.mark.parametrize(
    ("name", "launches", "syncs"),
    [("symmetrize", 4, 1), ("components", 3, 0), ("aggregate", 13, 0), ("contract", 10, 2)],
)
def test_cuda_graph_primitives_seldom_wait_for_the_device(emulated, name, launches, syncs):
    from gpuclust.backends import cuda

    graph = Graph(*map(cuda.to_device, shuffled_path(1200)))
    lists = cuda.to_device(random_lists(1200, 4, hub=0))
    args = {
        "symmetrize": (lists, cuda.xp.ones(lists.shape, np.float32), 0.5),
        "components": (graph,),
        "aggregate": (graph, cuda.xp.zeros(1200, bool), 0.25),
        "contract": (graph, cuda.xp.arange(1200, dtype=np.int32) // 7, 172),
    }
    emulated.reset()
    getattr(cuda, name)(*args[name])
    assert 0 < emulated.launches <= launches
    assert emulated.syncs <= syncs
    assert emulated.bytes_to_host <= 8 * syncs


@pytest.mark.parametrize(("n", "hubs"), GRAPHS)
def test_is_symmetric(backend, n, hubs):
    even = matrix_of(random_graph(n, np.float32, hubs=hubs)).toarray().astype(np.float32)
    matrices = [even, even + np.eye(n), np.triu(even), np.roll(np.eye(n), 1, axis=0)]
    for i, j in np.argwhere(even)[:: 1 + np.count_nonzero(even) // 3]:
        for value in 0, np.nextafter(even[i, j], np.float32(9)):
            matrices.append(even.copy())
            matrices[-1][i, j] = value
    for matrix in matrices:
        found = call(backend, "is_symmetric", graph_of(matrix, np.float32))
        assert found == np.array_equal(matrix, matrix.T)
