"""Passes over the edges of a graph."""

import cupy

from gpuclust.backends.base import Array, Graph
from gpuclust.backends.cuda.grids import per_csr_row, per_thread
from gpuclust.backends.cuda.launch import launch


def components(graph: Graph) -> Array:
    n = graph.n_vertices
    parents, roots = cupy.empty(n, cupy.int32), cupy.empty(n, cupy.int32)
    for kernel in ("start_trees", "unite_trees"):
        launch("components", kernel, *per_csr_row(graph.indptr), graph.indices, parents)
    launch("components", "find_roots", *per_thread(n), parents, roots, n)
    return roots


def _reduce_rows(kernel: str, dtype: type, real: object, indptr: Array, *args: Array) -> Array:
    out = cupy.empty(len(indptr) - 1, dtype)
    launch("row_reductions", kernel, *per_csr_row(indptr), *args, out, defines={"REAL": real})
    return out


def row_sums(indptr: Array, values: Array) -> Array:
    return _reduce_rows("row_sums", cupy.float64, values.dtype, indptr, values)


def row_argmax(indptr: Array, values: Array) -> Array:
    return _reduce_rows("row_argmax", cupy.int64, values.dtype, indptr, values)


def inner_weights(graph: Graph, labels: Array) -> Array:
    return _reduce_rows("inner_weights", cupy.float64, graph.weights.dtype, *graph, labels)


def is_symmetric(graph: Graph) -> bool:
    skews, bits = cupy.empty(graph.n_vertices, cupy.int64), graph.weights.view(cupy.uint32)
    launch("symmetry", "row_skews", *per_csr_row(graph.indptr), graph.indices, bits, skews)
    return int(skews.sum()) == 0
