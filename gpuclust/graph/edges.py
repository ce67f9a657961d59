"""Making a `Graph`, and picking out its edges."""

import numpy as np

from gpuclust.backends.base import Array, Backend, Graph
from gpuclust.graph.labels import number_kept
from gpuclust.neighbors.moments import power_of_two_scale

LEAST_WEIGHT = 1e-30
"""Lighter edges are dropped: the reciprocal of a degree must fit float32."""


def empty_graph(backend: Backend, n: int) -> Graph:
    """n vertices and no edges."""
    xp = backend.xp
    return Graph(xp.zeros(n + 1, np.int64), xp.empty(0, np.int32), xp.empty(0, np.float32))


def weighted_graph(backend: Backend, indices: Array, weights: Array, one_way: float) -> Graph:
    """`Backend.symmetrize`, also for lists of no neighbours."""
    if weights.shape[1] == 0:
        return empty_graph(backend, len(weights))
    return backend.symmetrize(indices, weights, one_way)


def graph_of_dense(backend: Backend, weights: Array) -> Graph:
    """The graph of a symmetric float32 matrix with a zero diagonal."""
    xp = backend.xp
    present = weights > 0
    indptr = xp.concatenate([xp.zeros(1, np.int64), xp.cumsum(present.sum(axis=1))])
    columns = xp.broadcast_to(xp.arange(len(weights), dtype=np.int32), weights.shape)
    return Graph(indptr, columns[present], weights[present])


def edge_sources(backend: Backend, indptr: Array) -> Array:
    """int32 per CSR entry: the row that it is in."""
    xp = backend.xp
    size = int(indptr[-1])
    starts = xp.zeros(size + 1, np.int32)
    xp.add.at(starts, indptr[1:], np.int32(1))
    return xp.cumsum(starts[:size], dtype=np.int32)


def edges_of(backend: Backend, indptr: Array, rows: Array) -> tuple[Array, Array]:
    """The offsets of some CSR rows when laid end to end, and the places of their entries."""
    xp, starts = backend.xp, indptr[rows]
    offsets = xp.concatenate([xp.zeros(1, np.int64), xp.cumsum(indptr[rows + 1] - starts)])
    shifts = (starts - offsets[:-1])[edge_sources(backend, offsets)]
    return offsets, shifts + xp.arange(len(shifts), dtype=np.int64)


def unit_scale(values: Array) -> float:
    """The power of two that brings the greatest of some values, if any, near 1."""
    return float(power_of_two_scale(float(values.max()))) if len(values) else 1.0


def drop_components(backend: Backend, graph: Graph, kept: Array) -> Graph:
    """The graph on the vertices marked in ``kept``, which no edge may leave."""
    xp = backend.xp
    lengths = graph.indptr[1:] - graph.indptr[:-1]
    indptr = xp.concatenate([xp.zeros(1, np.int64), xp.cumsum(lengths[kept])])
    indices, weights = graph.indices, graph.weights
    if int(indptr[-1]) < len(indices):
        staying = kept[indices]
        indices, weights = indices[staying], weights[staying]
    return Graph(indptr, number_kept(backend, kept)[indices], weights)


def without_edges_of(backend: Backend, graph: Graph, kept: Array) -> Graph:
    """``graph`` with no edges at the vertices that are not marked in ``kept``."""
    xp = backend.xp
    staying = kept[graph.indices]
    staying[edges_of(backend, graph.indptr, xp.flatnonzero(~kept))[1]] = False
    indptr = graph.indptr - xp.searchsorted(xp.flatnonzero(~staying), graph.indptr)
    return Graph(indptr, graph.indices[staying], graph.weights[staying])
