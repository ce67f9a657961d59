"""The shortcuts that the CPU takes only on large graphs change no result."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest
from llvmlite import binding
from scipy import sparse

from gpuclust.backends import cpu
from gpuclust.backends.cpu import coarsen
from tests.backends.helpers import graph_of, matrix_of, random_graph

CLIQUE = 600  # vertices; past 2^18 edges, a step has several chunks and skips settled vertices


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


def moved_from_singletons(n=500):
    graph = communities(n, np.random.default_rng(0), weighted=True)
    labels, volumes = np.arange(n, dtype=np.int32), np.diff(graph.indptr)
    return cpu.move_vertices(graph, labels, n, volumes, 1 / volumes.sum(), 3).tolist()


@pytest.mark.parametrize("seed", range(12))
def test_moves_do_not_change_when_a_separate_clique_makes_the_graph_large(seed):
    rng, n = np.random.default_rng(seed), 3000
    graph = communities(n, rng, weighted=seed % 2)
    noisy = np.where(rng.random(n) < 0.1, rng.integers(60, size=n), np.arange(n) // 50)
    labels = (noisy if seed % 3 else np.arange(n)).astype(np.int32)
    volumes = np.diff(graph.indptr)
    penalty = [0, 0.5, 15][seed // 4] / volumes.sum()
    fences = labels % 2 if seed % 5 == 0 else None
    awake = rng.random(n) < 0.7 if seed % 4 == 3 else None
    expected = cpu.move_vertices(graph, labels, n, volumes, penalty, 12, fences, awake)

    def padded(values, fill):
        return None if values is None else np.pad(values, (0, CLIQUE), constant_values=fill)

    large = graph_of(sparse.block_diag([matrix_of(graph), 1 - np.eye(CLIQUE)], "csr"), np.float32)
    rest = padded(volumes, 1), penalty, 12, padded(fences, 0), padded(awake, False)
    found = cpu.move_vertices(large, padded(labels, n), n + 1, *rest)
    np.testing.assert_array_equal(found, padded(expected, n))


@pytest.mark.skipif(not binding.get_host_cpu_features().get("avx2"), reason="needs AVX2")
@pytest.mark.parametrize("features", ["+sse2", "+avx2,+fma"])
def test_processors_with_shorter_vectors_make_the_same_moves(tmp_path, features):
    code = "from tests.backends.test_cpu_graphs import *; print(moved_from_singletons())"
    target = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": features}
    environment = os.environ | target | {"NUMBA_CACHE_DIR": str(tmp_path)}
    found = subprocess.check_output([sys.executable, "-c", code], env=environment)
    assert json.loads(found) == moved_from_singletons()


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
