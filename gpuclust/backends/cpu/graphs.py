"""Passes over the edges of a graph."""

import numpy as np

from gpuclust.backends.base import Array, Graph
from gpuclust.backends.cpu import simd
from gpuclust.backends.cpu.pool import run_chunks
from gpuclust.jit import inline, kernel

CHUNK_VERTICES = 1 << 15


@inline
def prefetch_row(indices: Array, weights: Array, first: int) -> None:
    """Start to read a short row, given pointers to all edges. A long one streams by itself."""
    simd.prefetch(indices, first)
    simd.prefetch(weights, first)
    simd.prefetch(indices, first + 16)
    simd.prefetch(weights, first + 16)


@kernel
def _unite(
    start: int,
    stop: int,
    indptr: Array,
    indices: Array,
    parent: Array,
    crossing: Array,
    local: bool,
) -> None:
    """Union-find towards the least vertex. A ``local`` pass leaves edges that exit the chunk."""
    least = start if local else 0
    for i in range(start, stop):
        if not (local or crossing[i]):
            continue
        root = i
        while parent[root] != root:
            root = parent[root]
        exits = False
        for e in range(np.uint64(indptr[i]), np.uint64(indptr[i + 1])):
            j = indices[e]
            exits |= j < least
            other = parent[np.uint32(j if (j >= least) & (j < i) else root)]
            if other == root:
                continue
            while parent[other] != other:
                parent[other] = parent[parent[other]]
                other = parent[other]
            parent[j] = min(root, other)
            parent[max(root, other)] = min(root, other)
            root = min(root, other)
        parent[i] = root
        crossing[i] = exits


@kernel
def _flatten(parent: Array) -> None:
    for i in range(len(parent)):
        parent[i] = parent[parent[i]]  # parents come earlier, so theirs is already a root


def components(graph: Graph) -> Array:
    n = graph.n_vertices
    parent, crossing = np.arange(n, dtype=np.int32), np.zeros(n, bool)
    run_chunks(_unite, n, CHUNK_VERTICES, graph.indptr, graph.indices, parent, crossing, True)
    _unite(0, n, graph.indptr, graph.indices, parent, crossing, False)
    _flatten(parent)
    return parent


@kernel
def _sum_rows(start: int, stop: int, indptr: Array, values: Array, out: Array) -> None:
    for i in range(start, stop):
        total = 0.0
        for e in range(np.uint64(indptr[i]), np.uint64(indptr[i + 1])):
            total += values[e]
        out[i] = total


def row_sums(indptr: Array, values: Array) -> Array:
    out = np.empty(len(indptr) - 1)
    run_chunks(_sum_rows, len(out), CHUNK_VERTICES, indptr, values, out)
    return out


@kernel
def _argmax_rows(start: int, stop: int, indptr: Array, values: Array, out: Array) -> None:
    for i in range(start, stop):
        if indptr[i] == indptr[i + 1]:
            out[i] = -1
            continue
        best: Array = np.uint64(indptr[i])
        greatest = values[best]
        for e in range(best, np.uint64(indptr[i + 1])):
            best = e if values[e] > greatest else best
            greatest = max(greatest, values[e])
        out[i] = best


def row_argmax(indptr: Array, values: Array) -> Array:
    out = np.empty(len(indptr) - 1, np.int64)
    run_chunks(_argmax_rows, len(out), CHUNK_VERTICES, indptr, values, out)
    return out


@kernel
def _sum_inner(
    start: int, stop: int, indptr: Array, indices: Array, weights: Array, labels: Array, out: Array
) -> None:
    for i in range(start, stop):
        total = 0.0
        for e in range(np.uint64(indptr[i]), np.uint64(indptr[i + 1])):
            total += weights[e] * (labels[np.uint32(indices[e])] == labels[i])
        out[i] = total


def inner_weights(graph: Graph, labels: Array) -> Array:
    out = np.empty(graph.n_vertices)
    run_chunks(_sum_inner, len(out), CHUNK_VERTICES, *graph, labels, out)
    return out


@inline
def _mix(bits: Array) -> Array:
    """The finaliser of SplitMix64."""
    bits = (bits ^ bits >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ bits >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return bits ^ bits >> np.uint64(31)


@kernel
def _sum_skews(start: int, stop: int, indptr: Array, indices: Array, bits: Array) -> int:
    simd.keep_loops_rolled()
    total: Array = np.uint64(0)  # signed overflow is undefined in Numba
    for i in range(start, stop):
        for e in range(indptr[i], indptr[i + 1]):
            j: Array = np.int64(simd.pointer(indices)[e])
            pair = _mix(np.uint64(min(i, j) << 32 | max(i, j)))
            total += _mix(pair + simd.pointer(bits)[e]) * np.uint64(np.sign(j - i))
    return total


def is_symmetric(graph: Graph) -> bool:
    edges = graph.indptr, graph.indices, graph.weights.view(np.uint32)
    return sum(run_chunks(_sum_skews, graph.n_vertices, CHUNK_VERTICES, *edges)) % 2**64 == 0
