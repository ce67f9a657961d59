"""Making a graph coarser: choosing aggregates, and merging vertices by label."""

import threading
from typing import Any

import numpy as np

from gpuclust.backends.base import Array, Contraction, Graph
from gpuclust.backends.cpu import simd
from gpuclust.backends.cpu.graphs import CHUNK_VERTICES, prefetch_row
from gpuclust.backends.cpu.pool import run_chunks
from gpuclust.backends.cpu.simd import offset, pointer
from gpuclust.jit import kernel

_AHEAD = 8  # members from the row that is read to the one that is prefetched


@kernel
def _pick_roots(
    start: int,
    stop: int,
    indptr: Array,
    indices: Array,
    weights: Array,
    alone: Array,
    strength: float,
    strong: Array,
    is_root: Array,
) -> None:
    """Greedy within the chunk, blind to the other chunks, so that threads cannot disagree."""
    for i in range(start, stop):
        greatest, to_root = 0.0, -1.0
        for e in range(np.uint64(indptr[i]), np.uint64(indptr[i + 1])):
            j = indices[e]
            greatest = max(greatest, weights[e])
            seen = np.uint32(j if (j >= start) & (j < i) else i)
            to_root = max(to_root, weights[e] * is_root[seen])
        strong[i] = strength * greatest
        is_root[i] = alone[i] or to_root <= 0 or to_root < strong[i]


@kernel
def _thin_roots(
    indptr: Array, indices: Array, weights: Array, alone: Array, strong: Array, is_root: Array
) -> None:
    """Drop roots that have a strong edge to a root in an earlier chunk."""
    for i in range(CHUNK_VERTICES, len(is_root)):
        if is_root[i] and not alone[i]:
            for e in range(np.uint64(indptr[i]), np.uint64(indptr[i + 1])):
                j = np.uint32(indices[e])
                if (j < i) & is_root[j] & (weights[e] >= strong[i]):
                    is_root[i] = False


@kernel
def _join_heaviest(
    start: int,
    stop: int,
    indptr: Array,
    indices: Array,
    weights: Array,
    strong: Array,
    stays: Array,
    accepts: Array,
    roots: Array,
    out: Array,
) -> None:
    """Each vertex that does not stay takes the root of its heaviest accepting strong neighbour."""
    for i in range(start, stop):
        best, greatest = i, 0.0
        if not stays[i]:
            for e in range(np.uint64(indptr[i]), np.uint64(indptr[i + 1])):
                weight = weights[e] * accepts[np.uint32(indices[e])]
                best = indices[e] if weight > greatest else best
                greatest = max(greatest, weight)
        out[i] = roots[best if greatest >= strong[i] else i]


def aggregate(graph: Graph, alone: Array, strength: float) -> Array:
    n = graph.n_vertices
    strong, is_root = np.empty(n), np.zeros(n, bool)
    run_chunks(_pick_roots, n, CHUNK_VERTICES, *graph, alone, float(strength), strong, is_root)
    if n > CHUNK_VERTICES:
        _thin_roots(*graph, alone, strong, is_root)
    own, roots = np.arange(n, dtype=np.int32), np.empty(n, np.int32)
    run_chunks(_join_heaviest, n, CHUNK_VERTICES, *graph, strong, is_root, is_root, own, roots)
    joined = (np.bincount(roots, minlength=n) > 1) | (roots != own)
    stays, final = joined | alone, own
    run_chunks(_join_heaviest, n, CHUNK_VERTICES, *graph, strong, stays, joined, roots, final)
    return final


@kernel
def _list_members(labels: Array, indptr: Array, starts: Array, work: Array, members: Array) -> None:
    """Counting sort by label; ``work`` becomes the running count of each group's edges."""
    simd.keep_loops_rolled()
    groups, rows = pointer(labels), pointer(indptr)
    cursors, edges = offset(pointer(starts), 2), offset(pointer(work), 1)
    for i in range(labels.size):
        if groups[i] >= 0:
            cursors[groups[i]] += 1
            edges[groups[i]] += rows[i + 1] - rows[i]
    for group in range(work.size - 1):
        cursors[group] += cursors[group - 1]
        edges[group] += edges[group - 1]
    for i in range(labels.size):
        if groups[i] >= 0:
            pointer(members)[cursors[groups[i] - 1]] = i
            cursors[groups[i] - 1] += 1


@kernel
def _merge_rows(
    start: int,
    stop: int,
    indptr: Array,
    indices: Array,
    weights: Array,
    counts: Array,
    labels: Array,
    starts: Array,
    members: Array,
    totals: Array,
    sizes: Array,
    inner: Array,
    to: Array,
    sums: Array,
) -> int:
    """``totals`` (weight, count) is all zeros between groups; its row 0 takes dropped vertices."""
    simd.keep_loops_rolled()
    rows, ends, by, listed = pointer(indptr), pointer(indices), pointer(weights), pointer(members)
    held, found, out = offset(pointer(totals), 2), pointer(to), pointer(sums)
    filled, last = 0, pointer(starts)[stop] - 1
    for group in range(start, stop):
        first = end = filled
        for m in range(pointer(starts)[group], pointer(starts)[group + 1]):
            simd.prefetch(rows, listed[min(m + 2 * _AHEAD, last)])
            prefetch_row(ends, by, rows[listed[min(m + _AHEAD, last)]])
            for e in range(rows[listed[m]], rows[listed[m] + 1]):
                other = found[end] = pointer(labels)[ends[e]]
                end += held[2 * other] == 0
                held[2 * other] += by[e]
                held[2 * other + 1] += pointer(counts)[e] if counts.size else 1.0
        pointer(inner)[group] = held[2 * group]
        pointer(inner)[inner.shape[1] + group] = held[2 * group + 1]
        for e in range(first, end):
            other = found[filled] = found[e]
            out[filled], out[to.size + filled] = held[2 * other], held[2 * other + 1]
            filled += (other >= 0) & (other != group) & (held[2 * other] != 0)
            held[2 * other] = held[2 * other + 1] = 0.0
        pointer(sizes)[group] = filled - first
    return filled


class _Edges:
    """Columns that chunks join in order as they finish, so that few chunks are held at once."""

    def __init__(self, most: int, dtypes: list[Any]) -> None:
        self._columns = [np.empty(most, dtype) for dtype in dtypes]  # unwritten pages cost nothing
        self._waiting: dict[int, tuple[int, list[Array]]] = {}
        self._lock, self._next_group, self._size = threading.Lock(), 0, 0

    def add(self, start: int, stop: int, parts: list[Array]) -> None:
        with self._lock:
            self._waiting[start] = stop, parts
            while self._next_group in self._waiting:
                self._next_group, parts = self._waiting.pop(self._next_group)
                for column, part in zip(self._columns, parts, strict=True):
                    column[self._size : self._size + len(part)] = part
                self._size += len(parts[0])

    def finish(self) -> list[Array]:
        for column in self._columns:
            column.resize(self._size, refcheck=False)
        return self._columns


def contract(
    graph: Graph, labels: Array, n_groups: int, counts: Array | None = None
) -> Contraction:
    starts, work = np.zeros(n_groups + 2, np.int64), np.zeros(n_groups + 1, np.int64)
    members = np.empty(len(labels), np.int32)
    _list_members(labels, graph.indptr, starts, work, members)
    indptr, inner = np.zeros(n_groups + 1, np.int64), np.empty((2, n_groups))
    fine = (*graph, np.empty(0) if counts is None else counts, labels, starts, members)
    most = int(np.minimum(np.diff(work), n_groups).sum())
    edges = _Edges(most, [np.int32, graph.weights.dtype, np.float64])

    def merge(start: int, stop: int) -> None:
        room = work[stop] - work[start] + 1
        to, sums = np.empty(room, np.int32), np.empty((2, room))
        totals = np.zeros((n_groups + 1, 2))
        size = _merge_rows(start, stop, *fine, totals, indptr[1:], inner, to, sums)
        edges.add(start, stop, [to[:size], *sums[:, :size]])

    n_chunks = min(64, 1 + int(work[-1]) // (1 << 18))
    run_chunks(merge, n_groups, max(1, -(-n_groups // n_chunks)))
    to, weights, merged_counts = edges.finish()
    np.cumsum(indptr, out=indptr)
    return Contraction(Graph(indptr, to, weights), merged_counts, inner[0], inner[1])
