"""The shortcuts that the CPU takes only on large graphs change no result."""

import numpy as np
import pytest
from scipy import sparse

from gpuclust.backends import cpu
from gpuclust.backends.cpu import coarsen, moves
from tests.backends.helpers import graph_of, matrix_of, random_graph


@pytest.fixture(autouse=True)
def session():
    with cpu.session():
        yield


def communities(n, rng, weighted):
    """Blocks of 50 vertices, with a quarter of the edges crossing, and two hubs."""
    i = np.append(rng.integers(n, size=5 * n), np.repeat([0, n // 2], 300))
    inside = (rng.random(len(i)) < 0.75) & (np.arange(len(i)) < 5 * n)
    j = np.where(inside, i // 50 * 50 + rng.integers(50, size=len(i)), rng.integers(n, size=len(i)))
    weights = rng.uniform(0.1, 1, len(i)) if weighted else np.ones(len(i))
    half = sparse.csr_matrix((weights * (i != j), (i, j)), (n, n))
    return graph_of(half + half.T, np.float32)


@pytest.mark.parametrize("seed", range(12))
def test_dropping_settled_turns_changes_no_move(monkeypatch, seed):
    rng, n = np.random.default_rng(seed), 3000
    graph = communities(n, rng, weighted=seed % 2)
    noisy = np.where(rng.random(n) < 0.1, rng.integers(60, size=n), np.arange(n) // 50)
    labels = (noisy if seed % 3 else np.arange(n)).astype(np.int32)
    volumes = np.diff(graph.indptr)
    penalty = [0, 0.5, 15][seed // 4] / volumes.sum()
    fences = labels % 2 if seed % 5 == 0 else None
    awake = rng.random(n) < 0.7 if seed % 4 == 3 else None
    arguments = graph, labels, int(labels.max()) + 1, volumes, penalty, 12, fences, awake
    kept, drop = [], moves._drop_settled
    monkeypatch.setattr(moves, "_drop_settled", lambda *a: kept.append(drop(*a)) or kept[-1])
    expected = cpu.move_vertices(*arguments)
    assert not kept
    monkeypatch.setattr(moves, "_CHUNK_EDGES", (1000, 2000))
    np.testing.assert_array_equal(cpu.move_vertices(*arguments), expected)
    assert kept


def test_chunks_of_a_contraction_may_finish_in_any_order(monkeypatch):
    def backwards(task, n, chunk):
        assert n > 2 * chunk
        for start in reversed(range(0, n, chunk)):
            task(start, min(start + chunk, n))

    n, n_groups = 30_000, 5000
    graph = random_graph(n, np.float64, degree=20)
    labels = np.random.default_rng(0).integers(n_groups, size=n, dtype=np.int32)
    in_order = cpu.contract(graph, labels, n_groups)
    monkeypatch.setattr(coarsen, "run_chunks", backwards)
    found = cpu.contract(graph, labels, n_groups)
    np.testing.assert_equal(found, in_order)
    members = sparse.csr_matrix((np.ones(n), (np.arange(n), labels)))
    whole = matrix_of(found.graph) + sparse.diags(found.inner_weights)
    assert abs(whole - members.T @ matrix_of(graph) @ members).max() < 1e-12
