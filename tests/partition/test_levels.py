import numpy as np
import pytest
from scipy.sparse.csgraph import connected_components

from gpuclust.partition.levels import coarsen, finest_level, project
from tests.helpers import graph_of, lattice_matrix, path_matrix


def grouped(backend, matrix, n_wanted):
    """Each vertex's group in the last level, and that level's edges on the host."""
    levels = coarsen(finest_level(backend, graph_of(backend, matrix)), None, n_wanted)
    labels = project(levels, np.arange(levels[-1].size, dtype=np.int32))
    return backend.to_host(labels), levels[-1].edges


def random_weights(n, degree):
    rng = np.random.default_rng(0)
    upper = np.triu(rng.random((n, n)) * (rng.random((n, n)) < degree / n), 1)
    return upper + upper.T


def test_levels_keep_the_sums_of_the_fine_edges(backend):
    weights = random_weights(300, 8)
    labels, edges = grouped(backend, weights, 20)
    members = np.eye(edges.graph.n_vertices)[labels]
    indptr, indices, sums = edges.graph
    assert 2 < np.count_nonzero(np.diff(indptr)) <= 20
    for fine, between, inner in [
        (weights, sums, edges.inner_weights),
        (weights > 0, edges.counts, edges.inner_counts),
    ]:
        coarse = np.diag(inner)
        coarse[np.repeat(np.arange(len(coarse)), np.diff(indptr)), indices] = between
        np.testing.assert_allclose(coarse, members.T @ fine @ members, rtol=1e-5)


def test_levels_end_when_only_components_are_left(backend):
    pairs = np.kron(np.eye(50), [[0, 1], [1, 0]])
    labels = grouped(backend, pairs, 4)[0]
    assert 50 <= labels.max() + 1 <= 52
    assert connected_components(pairs * (labels[:, None] == labels))[0] == labels.max() + 1


@pytest.mark.parametrize("matrix", [path_matrix(400), lattice_matrix(20)], ids=["path", "lattice"])
def test_equal_weights_do_not_collapse_into_a_giant(backend, matrix):
    sizes = np.bincount(grouped(backend, matrix, 40)[0])
    assert 10 <= len(sizes) <= 40
    assert sizes.max() <= 100
