"""Making a graph coarser: choosing aggregates, and merging vertices by label."""

import numpy as np

from gpuclust.backends.base import Array, Contraction, Graph
from gpuclust.backends.cpu.graphs import CHUNK_VERTICES
from gpuclust.backends.cpu.pool import run_chunks
from gpuclust.jit import kernel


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
    for i in range(len(labels)):
        if labels[i] >= 0:
            starts[labels[i] + 2] += 1
            work[labels[i] + 1] += indptr[i + 1] - indptr[i]
    for group in range(1, len(work)):
        starts[group + 1] += starts[group]
        work[group] += work[group - 1]
    for i in range(len(labels)):
        if labels[i] >= 0:
            members[starts[labels[i] + 1]] = i
            starts[labels[i] + 1] += 1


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
    filled = np.uint64(0)
    for group in range(start, stop):
        first = end = filled
        for m in range(starts[group], starts[group + 1]):
            i = members[m]
            for e in range(np.uint64(indptr[i]), np.uint64(indptr[i + 1])):
                slot = np.uint32(labels[np.uint32(indices[e])] + 1)
                to[end] = slot
                end += np.uint64(totals[slot, 0] == 0)
                totals[slot, 0] += weights[e]
                totals[slot, 1] += counts[e] if len(counts) else 1.0
        inner[0, group], inner[1, group] = totals[group + 1, 0], totals[group + 1, 1]
        for e in range(first, end):
            slot = np.uint32(to[e])
            to[filled] = np.int32(slot) - 1
            sums[0, filled], sums[1, filled] = totals[slot, 0], totals[slot, 1]
            filled += np.uint64((slot != 0) & (slot != group + 1) & (totals[slot, 0] != 0))
            totals[slot, 0] = totals[slot, 1] = 0.0
        sizes[group] = filled - first
    return np.int64(filled)  # type: ignore[return-value]


def contract(
    graph: Graph, labels: Array, n_groups: int, counts: Array | None = None
) -> Contraction:
    starts, work = np.zeros(n_groups + 2, np.int64), np.zeros(n_groups + 1, np.int64)
    members = np.empty(len(labels), np.int32)
    _list_members(labels, graph.indptr, starts, work, members)
    indptr, inner = np.zeros(n_groups + 1, np.int64), np.empty((2, n_groups))
    fine = (*graph, np.empty(0) if counts is None else counts, labels, starts, members)

    def merge(start: int, stop: int) -> tuple[Array, Array, Array]:
        room = work[stop] - work[start] + 1  # an upper bound; pages never written cost nothing
        to, sums, totals = (
            np.empty(room, np.int32),
            np.empty((2, room)),
            np.zeros((n_groups + 1, 2)),
        )
        size = _merge_rows(start, stop, *fine, totals, indptr[1:], inner, to, sums)
        return to[:size].copy(), sums[0, :size].astype(graph.weights.dtype), sums[1, :size].copy()

    n_chunks = min(64, 1 + int(work[-1]) // (1 << 18))
    parts = run_chunks(merge, n_groups, max(1, -(-n_groups // n_chunks))) or [merge(0, 0)]
    to, weights, merged_counts = (np.concatenate(part) for part in zip(*parts, strict=True))
    np.cumsum(indptr, out=indptr)
    return Contraction(Graph(indptr, to, weights), merged_counts, inner[0], inner[1])
