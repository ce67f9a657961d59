"""Sub-clusters from mutual neighbours, and the graphs of the Chameleon papers."""

import numpy as np
import scipy.sparse

from gpuclust.backends import masks
from gpuclust.backends.base import Array, Backend, Graph, Neighbors
from gpuclust.graph.edges import empty_graph
from gpuclust.graph.labels import component_labels, number_kept

_TIED = 1.001  # the ratio of squared distances within which the two nearest count as equal
_STRAND_TIES, _STRAND_SIZE = 4, 30


def host_matrix(backend: Backend, graph: Graph) -> scipy.sparse.csr_array:
    """A graph as a SciPy matrix on the host."""
    parts = tuple(map(backend.to_host, (graph.weights, graph.indices, graph.indptr)))
    return scipy.sparse.csr_array(parts, shape=(graph.n_vertices, graph.n_vertices))


def _mutual(backend: Backend, indices: Array, k: int) -> Array:
    """bool (n, k): whether each of the first k neighbours lists the vertex among its own."""
    xp = backend.xp
    columns = xp.ascontiguousarray(indices[:, :k].T)
    own = xp.arange(len(indices), dtype=np.int32)
    return xp.stack([(xp.take(columns, listed, axis=1) == own).any(axis=0) for listed in columns]).T


def _mutual_lists(backend: Backend, indices: Array, k: int, n_mutual: int) -> Array:
    """Mutual k-NN lists, in which a vertex with no mutual ``n_mutual``-NN keeps its nearest."""
    xp = backend.xp
    kept = _mutual(backend, indices, k)
    close = kept if n_mutual == k else _mutual(backend, indices, n_mutual)
    kept[:, 0] |= ~close.any(axis=1)
    return xp.ascontiguousarray(xp.where(kept, indices[:, :k], np.int32(-1)))


def _linked_groups(backend: Backend, lists: Array) -> tuple[Array, int]:
    """Components of the graph that links each vertex to those on its list; -1 is no link."""
    ones = backend.xp.ones(lists.shape, np.float32)
    return component_labels(backend, backend.symmetrize(lists, ones, 1.0))


def mutual_subclusters(backend: Backend, neighbors: Neighbors, k: int) -> tuple[Array, int]:
    """Components of the mutual k-NN graph, a lone vertex joining its nearest; and their count."""
    if neighbors.indices.shape[1] == 0:
        return backend.xp.zeros(1, np.int32), 1
    return _linked_groups(backend, _mutual_lists(backend, neighbors.indices, k, k))


def dissolve_strands(
    backend: Backend, neighbors: Neighbors, k: int, labels: Array, n_groups: int
) -> tuple[Array, int]:
    """Labels and their count, once long strands of mutual k-NN are single vertices again.

    On a lattice, ties string whole rows into one sub-cluster, which can cross a cluster's border.
    """
    xp, squared = backend.xp, neighbors.squared
    if squared.shape[1] < 2:
        return labels, n_groups
    tied = squared[:, 1] <= _TIED * squared[:, 0]
    ties, sizes = (backend.count_labels(part, n_groups) for part in (labels[tied], labels))
    # With two mutual neighbours each, any large group is a strand.
    kept = ((ties <= _STRAND_TIES) | (2 * ties < sizes)) & ((sizes <= _STRAND_SIZE) | (k > 2))
    if (n_kept := masks.count(kept)) == n_groups:
        return labels, n_groups
    labels = number_kept(backend, kept)[labels]
    loose = xp.flatnonzero(labels < 0)
    labels[loose] = xp.arange(n_kept, n_kept + len(loose), dtype=np.int32)
    return labels, n_kept + len(loose)


def reciprocal_graph(
    backend: Backend, neighbors: Neighbors, k: int, n_mutual: int | None = None
) -> Graph:
    """The k-NN graph with weights 1/d: the union, or with ``n_mutual`` the mutual one.

    The mutual graph keeps the edges by which `mutual_subclusters` attaches lone vertices.
    """
    xp, lists = backend.xp, neighbors.indices
    if lists.shape[1] == 0:
        return empty_graph(backend, len(lists))
    if n_mutual is not None:
        lists = _mutual_lists(backend, lists, k, n_mutual)
    squared = xp.maximum(neighbors.squared[:, :k], 1e-200)  # distinct rows can underflow to 0
    return backend.symmetrize(lists, xp.ascontiguousarray(1 / xp.sqrt(squared)), 1.0)
