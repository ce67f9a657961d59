"""From neighbour lists to a graph."""

from functools import partial

import cupy

from gpuclust.backends.base import LEAST_DAMPING, Array, Graph, Neighbors
from gpuclust.backends.cuda.grids import per_lane, per_thread
from gpuclust.backends.cuda.launch import launch
from gpuclust.backends.cuda.vectors import offsets_of

# As in symmetrize.cu and neighbor_lists.cu
LIST_LANES = 16
SORT_THREADS = 128

LONGEST_SCANNED_LIST = 48
"""Longer lists are sorted, so that finding an entry's reverse takes log k steps and not k."""


def reverse_counts(indices: Array, k: int) -> tuple[Array, Array]:
    n, stride = indices.shape
    counts, first_columns = cupy.zeros(n, cupy.int32), cupy.full(n, k, cupy.int32)
    shape = per_lane(n, k)
    launch("neighbor_lists", "reverse_counts", *shape, indices, counts, first_columns, n, k, stride)
    return counts, first_columns


def keep_neighbors(neighbors: Neighbors, kept: Array, numbers: Array, k: int) -> Neighbors:
    n, stride = len(kept), neighbors.indices.shape[1]
    out = Neighbors(cupy.empty((n, k)), cupy.empty((n, k), cupy.int32))
    args = (*neighbors, kept, numbers, *out, n, k, stride)
    launch("neighbor_lists", "keep_neighbors", *per_thread(n * LIST_LANES), *args)
    return out


def gaussian_weights(
    neighbors: Neighbors, k: int, reach: Array, factor: Array, floor: float, power: float = 0.0
) -> Array:
    n, stride = neighbors.indices.shape
    weights = cupy.empty((n, k), cupy.float32)
    args = (
        *neighbors,
        reach,
        factor,
        weights,
        n,
        k,
        stride,
        float(floor),
        float(power),
        LEAST_DAMPING,
    )
    launch("neighbor_lists", "gaussian_weights", *per_lane(n, k), *args)
    return weights


def symmetrize(indices: Array, weights: Array, one_way: float) -> Graph:
    n, k = weights.shape
    run = partial(launch, "symmetrize", defines={"REAL": weights.dtype})
    sort_row_ends = partial(run, "sort_row_ends", *per_thread(n, SORT_THREADS))
    is_long = k > LONGEST_SCANNED_LIST
    if is_long:
        indices, weights = indices[:, :k].copy(), weights.copy()
        sort_row_ends(cupy.arange(n + 1, dtype=cupy.int64) * k, None, indices, weights, n)

    kept, arrivals = cupy.empty(n, cupy.int32), cupy.zeros(n, cupy.int32)
    lists = (indices, weights, n, k, indices.shape[1], is_long, float(one_way), kept, arrivals)
    pair_entries = partial(run, "pair_entries", *per_thread(n * LIST_LANES), *lists)
    pair_entries(None, None, None)
    indptr = offsets_of(kept + arrivals)
    n_edges = int(indptr[-1])
    graph = Graph(indptr, cupy.empty(n_edges, cupy.int32), cupy.empty(n_edges, weights.dtype))
    pair_entries(*graph)
    sort_row_ends(indptr, kept, graph.indices, graph.weights, n)
    return graph
